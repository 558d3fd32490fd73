"""A split package wins wherever its original would have, and nowhere else."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support import stored
from tests.support.distribution import Distribution
from tests.support.packages import deb_named
from tests.support.roots import System, base_system, system_with_tools
from tests.support.shell import archsplit, archsplit_json

N = "libmade1"


def debian(root, suite, **more):
    label = "Debian-Security" if "security" in suite else "Debian"
    return Distribution(root / suite, Origin="Debian", Label=label, Suite=suite, Codename=suite, **more)


def backports(root):
    return debian(root, "trixie-backports", NotAutomatic="yes", ButAutomaticUpgrades="yes")


def ubuntu(root, pocket):
    return Distribution(root / pocket, Origin="Ubuntu", Label="Ubuntu", Suite=pocket, Codename="noble")


def upload(distribution, version, name=N, directory="usr/lib/x86_64-linux-gnu", **fields):
    files = {
        f"{directory}/{name}.so": stored.library(),
        f"{directory}/{name}/rocblas/library/TensileLibrary_a_gfx900.dat": b"9",
    }
    distribution.upload(name, files, version, **fields)


def repo(root, sources, *words, **options):
    lines = [word for source in sources for word in ("--from", source.line)]
    return archsplit_json("repo", *words, "-o", root / "split", "--min-saving", "0", *lines, **options)


def entries(report):
    return report["sources_entry"].splitlines()


def split_versions(report):
    return sorted(f"{row['name']} {row['version']}" for row in report["sources"] if row["split"])


def planned(system, *arguments):
    """What apt would install, by name."""
    plan = system.run("apt-get", "--simulate", *arguments).stdout
    return dict(re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", plan))


@pytest.fixture(params=["bookworm", "trixie"])
def system(request, tmp_path):
    return System(base_system(request.param, "libamdhip64-5"), tmp_path / "system")


@pytest.fixture
def server(tmp_path):
    """The address at which the test's directory is served."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as served:
        threading.Thread(target=served.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def select(system, *gpus):
    system.apt("install", "archsplit-select")
    return system.run("archsplit-select", "--yes", *gpus).stdout


def test_amd_s_layout(system):
    """Nothing there has a Source field, and every dependency is on one exact version."""
    amd = Distribution(system.root / "amd", Origin="repo.radeon.com", Label="repo.radeon.com", Codename="jammy")
    version = "4.4.0.60400-47~22.04"
    for name in ("rocblas", "rocfft"):
        upload(amd, version, name, "opt/rocm-6.4.0/lib")
        amd.upload(f"{name}-dev", {}, version, Depends=f"{name} (= {version})")
    amd.upload("rocm-hip-sdk", Depends=", ".join(f"{name} (= {version})" for name in ("rocblas-dev", "rocfft")))
    system.pin("release o=repo.radeon.com", 600)
    (entry,) = entries(repo(system.root, [amd], "rocm-hip-sdk"))
    system.use(amd.line, entry)
    select(system, "gfx1030")
    system.apt("install", "rocm-hip-sdk")
    assert [system.families(name) for name in ("rocblas", "rocfft")] == [{"gfx1030"}] * 2
    assert [path.name for path in system.root.glob("usr/lib/*/archsplit/*/*.pack")] == ["gfx1030.pack"] * 2

    debug = Distribution(system.root / "debug")
    debug.upload("rocblas-dbgsym", {}, version, Depends=f"rocblas (= {version})")
    system.use(amd.line, entry, debug.line)
    assert planned(system, "install", "rocblas-dbgsym") == {"rocblas-dbgsym": version}
    upload(amd, f"{version}.1", "rocblas", "opt/rocm-6.4.0/lib")
    system.update()
    assert planned(system, "install", "rocblas")["rocblas"] == f"{version}.1"


@pytest.mark.parametrize("style", ["list", "sources"])
def test_selecting_adds_the_suites_that_are_missing_and_repeats_a_pin_by_host(system, style, server):
    stable, vendor = debian(system.root, "trixie"), Distribution(system.root / "vendor", Origin="V", Label="V GPU")
    upload(stable, "1-1")
    upload(vendor, "1-1", "libvendor1")
    sources = [stable, vendor] if style == "list" else [vendor, stable]
    top, _ = entries(repo(system.root, sources, N, "libvendor1"))
    own = system.root / f"etc/apt/sources.list.d/own.{style}"
    own.parent.mkdir()
    stanzas = "# Ours.\n\nTypes: deb\nURIs: copy:/trixie\nSuites: ./\nEnabled: no\n\n"
    stanzas += "Types: deb\nURIs: copy:/split\n# The top.\nsuites: ./\nTrusted: yes\n"
    own.write_text(stanzas if style == "sources" else "\ndeb [trusted=yes] copy:/split ./ # ours\n")
    own.chmod(0o600)
    system.online = True
    system.use(stable.line, f"deb [trusted=yes] {server}/system/vendor ./")
    system.pin("origin 127.0.0.1", 600)
    assert top.endswith("/split ./")

    for _ in range(2):
        select(system, "gfx900")
        system.update()
        assert {"libvendor1-gfx900", f"{N}-gfx900"} < planned(system, "install", N, "libvendor1").keys()
    (added,) = own.parent.glob("archsplit-suites.*")
    assert added.stat().st_mode & 0o77 == 0
    system.assert_intact("archsplit")
    system.pin("origin 127.0.0.1", 700)
    select(system, "gfx900")
    assert "libvendor1-gfx900" in planned(system, "install", "libvendor1")
    system.apt("purge", "archsplit-only-gfx900")
    assert not added.exists()


def test_selecting_adds_no_suite_whose_source_the_machine_lacks_and_pins_no_source(system, server):
    stable, proposed = debian(system.root, "trixie"), debian(system.root, "trixie-proposed-updates")
    security, frozen = debian(system.root, "trixie-security"), debian(system.root / "frozen", "trixie-security")
    upload(stable, "1-1")
    upload(proposed, "1-2")
    frozen.upload("plain", version="1")
    security.upload("plain", version="2")
    top = entries(repo(system.root, [stable, proposed, security], f"{N}/trixie"))[0]
    system.online = True
    system.use(stable.line, security.line, f"deb [trusted=yes] {server}/system/frozen/trixie-security ./", top)
    system.pin("origin 127.0.0.1", 900)
    said = select(system, "gfx900")
    assert "sources: trixie-security/debian-security\n" in said
    assert "pinned: trixie-security/debian-security\n" in said
    assert planned(system, "install", "plain") == {"plain": "1"}


def two_suites(root):
    stable, newer = debian(root, "trixie"), backports(root)
    for name in ("libold", "libnew", "libsame"):
        upload(stable, "1-1", name, Depends="libamdhip64-5")
    stable.upload("app", version="1-1", Depends="libold, libnew, libsame")
    for name in ("libnew", "libsame"):
        upload(newer, "2-1", name, Depends="libamdhip64-5")
    newer.upload("app", version="2-1", Depends="libold, libnew (>= 2), libsame")
    return stable, newer


@pytest.mark.parametrize("words", ["app", "app/trixie-backports", "-t trixie-backports app"])
def test_it_takes_the_versions_that_apt_would(system, words):
    sources = two_suites(system.root)
    lines = [source.line for source in sources]
    system.use(*lines)
    fat = {name: version for name, version in planned(system, "install", *words.split()).items() if name != "app"}
    report = repo(system.root, sources, *words.split())
    assert split_versions(report) == sorted(f"{name} {version}" for name, version in fat.items())
    assert split_versions(archsplit_json("repo", "-o", system.root / "split")) == split_versions(report)

    system.use(*lines, *entries(report))
    # With NAME/SUITE apt gives up as soon as something that it needs has needs of its own.
    split = planned(system, "install", *words.replace("app/", "app -t ").split())
    fat = {name: version for name, version in fat.items() if name != "libsame" or "/" not in words}
    assert {name: split[name] for name in fat} == {name: f"{version}archsplit1.1" for name, version in fat.items()}
    assert planned(system, "install", "app")["libnew"].startswith("1-1")


def test_two_versions_are_published_side_by_side(system):
    sources = two_suites(system.root)
    report = repo(system.root, sources, "app", "app/trixie-backports")
    system.use(*(source.line for source in sources), *entries(report))
    assert planned(system, "install", "app")["libnew"] == "1-1archsplit1.1"
    select(system, "gfx900")
    system.apt("install", "-t", "trixie-backports", "app")
    select(system, "gfx1030")
    assert system.versions("libnew-gfx") == {"libnew-gfx1030": "2-1archsplit1.1"}
    archsplit("check", system.root / "split", "--gpu", "gfx900")
    archsplit("verify", deb_named(sources[1].directory, "libnew"), system.root / "split")
    assert archsplit_json("repo", "-o", system.root / "split", "--check")["up_to_date"]


def test_a_phased_update_stays_phased(system):
    release, updates = ubuntu(system.root, "noble"), ubuntu(system.root, "noble-updates")
    upload(release, "1-1")
    upload(updates, "1-1ubuntu0.1")
    updates.make_index("Phased-Update-Percentage: 0\n")
    system.use(release.line)
    system.apt("install", N)
    report = repo(system.root, [release, updates], N)
    assert split_versions(report) == [f"{N} 1-1", f"{N} 1-1ubuntu0.1"]
    system.use(release.line, updates.line, *entries(report))
    upgrade = ("-oAPT::Machine-ID=0123456789abcdef0123456789abcdef", "-oDir::Bin::ischroot=/bin/false", "full-upgrade")
    assert "ubuntu" not in planned(system, *upgrade).get(N, "")

    updates.make_index()
    archsplit("repo", "-o", system.root / "split", "--check", status=1)
    assert {row["status"] for row in repo(system.root, [release, updates], N)["sources"]} == {"unchanged"}
    system.update()
    assert planned(system, *upgrade)[N] == "1-1ubuntu0.1archsplit1.1"


def test_unattended_upgrades_takes_the_split_security_update_and_no_other(tmp_path):
    system = System(system_with_tools("trixie"), tmp_path / "system")
    sources = stable, security, updates = [debian(system.root, f"trixie{end}") for end in ("", "-security", "-updates")]
    upload(stable, "1-1")
    top = entries(repo(system.root, sources, N))[0]
    system.use(*(source.line for source in sources), top)
    select(system, "gfx1030")
    system.apt("install", N)

    upload(security, "1-1+deb13u1")
    upload(updates, "1-1+deb13u2")
    repo(system.root, sources)
    system.update()
    system.run("unattended-upgrade")
    assert system.versions(N) == dict.fromkeys((N, f"{N}-all", f"{N}-gfx1030"), "1-1+deb13u1archsplit1.1")
    assert planned(system, "upgrade")[N] == "1-1+deb13u2archsplit1.1"


def test_a_relative_that_cannot_be_served_prevents_the_split(tmp_path):
    stable = debian(tmp_path, "trixie")
    upload(stable, "1-1")
    assert split_versions(repo(tmp_path, [stable], N)) == [f"{N} 1-1"]
    stable.upload("plugin", Depends=N, Breaks=f"{N} (>> 1-1)")
    report = repo(tmp_path, [stable], N)
    assert report["warnings"] == [
        f"{N} is not split: plugin conflicts with every {N} after 1-1, and so with a split one"
    ]
    assert N not in Path("split/Packages").read_text()
    assert repo(tmp_path, [stable], "--check")["up_to_date"]


def test_a_suite_keeps_its_line_when_the_sources_change(system):
    stable, next_one = debian(system.root, "trixie", Architectures="all amd64 i386"), debian(system.root, "forky")
    upload(stable, "1-1")
    upload(next_one, "2-1")
    first = entries(repo(system.root, [stable], N))
    system.use(*first)
    second = entries(repo(system.root, [next_one], N))
    assert second[0] == first[0]
    system.use(*second)
    assert planned(system, "install", N)[N] == "2-1archsplit1.1"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("app/sid", "the sources have no suite called sid"),
        ("libold/trixie-backports", "trixie-backports has no such package"),
        ("app/", "is not a package's name"),
        ("app -t sid", "sid"),
    ],
)
def test_a_suite_that_is_not_there(tmp_path, words, message):
    lines = [word for source in two_suites(tmp_path) for word in ("--from", source.line)]
    assert message in archsplit("repo", *words.split(), "-o", "split", *lines, status=2).stderr
    assert not Path("split").exists()
