"""Installs, upgrades and downgrades, with apt 2.6 and apt 3. After each, dpkg is content and the code loads."""

import os
import shutil

import pytest

from tests.support import build, mirror
from tests.support.loading import hip_picks
from tests.support.packages import deb_named, make_deb, make_tree, snapshot
from tests.support.roots import System, base_system
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, archsplit_json, run

N, ALL = "libsample1", {"gfx9", "gfx10", "gfx11"}
TARGETS = "gfx900 gfx1030 gfx1100"


def library(version, arch="amd64", targets=TARGETS):
    runtime = mirror.with_dependencies("bookworm", "libamdhip64-5") / LIBDIR / "libamdhip64.so.5"
    code = build.hip_object("scale", targets, f"-DTABLE_SIZE={2048 + int(version)}", arch=arch)
    return build.link(code, *[runtime] * (arch == "amd64"), arch=arch)


def unsplit(into, version, arch="amd64", data=True, targets=TARGETS):
    directory = f"usr/lib/{build.TRIPLETS[arch]}"
    files = {
        f"{directory}/libsample.so.1": library(version, arch, targets),
        "DEBIAN/triggers": b"activate-noawait ldconfig\n",
    }
    files |= {
        f"{directory}/rocblas/library/TensileLibrary_a_{gpu}.dat": version.encode() for gpu in targets.split() if data
    }
    files[f"usr/share/doc/{N}/copyright"] = b"Public domain\n"
    return make_deb(
        make_tree(into / f"{version}-{arch}-{data}", files, version=version, Architecture=arch, Multi_Arch="same")
    )


@pytest.fixture(scope="module")
def debs(shared):
    """1 and 5 are unsplit. 2 and 3 are split as in a build; 4 has retired gfx9. The repacks are of 1."""

    def make(into):
        def split(name, deb, *options):
            archsplit("split", deb, "-o", into / name, "--compression", "none", *options)

        for arch in ("amd64", "arm64"):
            (into / f"1-{arch}").mkdir()
            shutil.copy(unsplit(into, "1", arch), into / f"1-{arch}/{N}_1_{arch}.deb")
            for version in "23":
                split(f"{version}-{arch}", unsplit(into, version, arch), "--version-suffix", "")
        split("4-amd64", unsplit(into, "4", targets="gfx1030 gfx1100"), "--version-suffix", "")
        shutil.copy(make_deb(make_tree(into / "retired", {}, f"{N}-gfx9", "4", Multi_Arch="same")), into / "4-amd64")
        split("repack-amd64", into / f"1-amd64/{N}_1_amd64.deb")
        for name, deb in {
            "5": unsplit(into, "5"),
            "app": make_deb(make_tree(into / "application", {}, "app", Depends=N)),
        }.items():
            (into / f"{name}-amd64").mkdir()
            shutil.copy(deb, into / f"{name}-amd64")

    return shared("scenarios", make)


class Scenario(System):
    def __init__(self, suite, root, debs):
        super().__init__(base_system(suite, "libamdhip64-5"), root)
        self.debs, self.suite = debs, suite

    def offer(self, *names, arch="amd64"):
        self.publish(*(deb for name in names for deb in (self.debs / f"{name}-{arch}").glob("*.deb")))

    def expect(self, families, version):
        assert self.families(N) == families
        assert set(self.versions(N).values()) == {version}
        self.assert_intact(N)
        gpu = "gfx1030" if "gfx10" in families or not families else "gfx1100"
        assert (self.root / LIBDIR / f"rocblas/library/TensileLibrary_a_{gpu}.dat").read_text() == version[0]
        targets = "gfx1030 gfx1100" if version == "4" else TARGETS
        assert (
            self.hip_picks("libsample.so.1", gpu).picks
            == hip_picks("5.2", library(version[0], targets=targets), gpu).picks
        )


@pytest.fixture(params=["bookworm", "trixie"])
def system(request, debs, tmp_path):
    scenario = Scenario(request.param, tmp_path / "system", debs)
    scenario.offer("app")
    return scenario


@pytest.mark.parametrize(
    ("request_", "families"),
    [
        (f"{N}-gfx10", {"gfx10"}),
        ("app", ALL),
        ("app --no-install-recommends", ALL),
        (f"app {N}-gfx10", {"gfx10"}),
        (f"{N}-gfx10 app", {"gfx10"}),
        (f"{N}-gfx10 {N}-gfx11", {"gfx10", "gfx11"}),
    ],
)
def test_install_and_upgrade_keep_the_choice(system, request_, families):
    system.offer("2")
    system.apt("install", *request_.split())
    system.expect(families, "2")
    system.offer("3")
    system.apt("upgrade")
    system.expect(families, "3")


def test_a_pack_can_be_installed_alone(system):
    system.offer("2")
    system.apt("install", "--no-install-recommends", f"{N}-gfx10")
    assert system.versions(N) == {f"{N}-gfx10": "2"}


@pytest.mark.parametrize("command", ["upgrade", "full-upgrade"])
@pytest.mark.parametrize(("offered", "version"), [("2", "2"), ("repack", "1archsplit1")])
def test_from_unsplit_and_back(system, command, offered, version):
    system.offer("1")
    system.apt("install", "app")
    before = snapshot(system.root / LIBDIR / "rocblas")
    system.offer(offered)
    system.run("apt-get", "-y", "upgrade")
    system.expect(set(), "1")
    system.apt(command)
    system.expect(ALL, version)
    system.apt("install", "--allow-downgrades", f"{N}=1")
    system.apt("autoremove")
    system.expect(set(), "1")
    assert snapshot(system.root / LIBDIR / "rocblas") == before


def test_narrowing_the_choice(system):
    system.offer("2")
    system.apt("install", "app")
    system.apt("remove", f"{N}-all")
    system.apt("autoremove")
    system.expect(ALL, "2")
    system.apt("install", f"{N}-gfx10", f"{N}-gfx9-", f"{N}-gfx11-")
    for command in ("autoremove", "full-upgrade"):
        system.apt(command)
        system.expect({"gfx10"}, "2")

    # A family that was installed by hand keeps the library after its last user is gone.
    system.apt("autoremove", "app")
    system.expect({"gfx10"}, "2")
    system.apt("install", "app")
    system.apt("remove", f"{N}-gfx10")
    assert system.families(N) - {"gfx10"} == system.families(N) != set()
    system.assert_intact(N)


def test_no_selector_is_among_the_published_packages(debs):
    assert not [
        deb for deb in debs.glob("*-a*64/*.deb") if "archsplit-skip" in run("dpkg-deb", "-f", deb, "Provides").stdout
    ]


def test_two_architectures_upgrade_together(system):
    system.run("dpkg", "--add-architecture", "arm64")
    version = system.versions("libc6")["libc6"]
    system.publish(
        make_deb(make_tree(system.root / "tmp/libc6", {}, "libc6", version, Architecture="arm64", Multi_Arch="same"))
    )
    for step in "123":
        system.offer(step)
        system.offer(step, arch="arm64")
        system.apt(*(["install", N, f"{N}:arm64"] if step == "1" else ["full-upgrade"]))
        assert set(system.versions(N).values()) == {step}
        system.assert_intact(N)
    assert system.families(N) == {*ALL, "all:arm64", *(f"{family}:arm64" for family in ALL)}
    assert system.hip_picks("libsample.so.1", "gfx1030").stderr == ""


def test_a_retired_family_does_not_hold_the_library_back(system):
    system.offer("3")
    system.apt("install", f"{N}-gfx9", f"{N}-gfx10")
    system.offer("4")
    system.apt("full-upgrade")
    system.expect({"gfx9", "gfx10"}, "4")


def test_by_hand_with_dpkg(system):
    def copied(version, *names):
        return [
            f"/tmp/{os.path.basename(shutil.copy(deb_named(system.debs / f'{version}-amd64', n), system.root / 'tmp'))}"
            for n in names
        ]

    system.run("dpkg", "-i", *copied("1", N))
    system.run("dpkg", "-i", *copied("2", "libarchsplit1", N, f"{N}-gfx10"))
    system.expect({"gfx10"}, "2")
    system.apt("install", *copied("3", f"{N}-gfx10", N))
    system.expect({"gfx10"}, "3")
    # Whatever is forced, another version's code is never taken.
    system.run("dpkg", "-i", "--force-all", *copied("2", N))
    mixed = system.hip_picks("libsample.so.1", "gfx1030", status=None)
    assert (mixed.picks, "no GPU code is installed" in mixed.stderr) == ([], True)
    system.run("dpkg", "-i", *copied("3", N))
    system.expect({"gfx10"}, "3")


def test_a_repack_lets_the_next_upload_in(system):
    system.offer("repack")
    system.apt("install", f"{N}-gfx10")
    system.offer("5")
    system.apt("upgrade")
    assert system.versions(N)[N] == "5"
    system.assert_intact(N)
    assert system.hip_picks("libsample.so.1", "gfx1030").picks == hip_picks("5.2", library("5"), "gfx1030").picks


def test_a_family_that_keeps_an_unsplit_version_back_is_named_by_detect(system):
    system.offer("2")
    system.apt("install", f"{N}-gfx10")
    system.offer("5")
    system.apt("upgrade")
    system.expect({"gfx10"}, "2")
    assert [row["kept_back"] for row in archsplit_json("detect", "--root", system.root)["libraries"]] == ["5"]
    system.apt("install", N)
    system.expect(set(), "5")


@pytest.mark.corpus
def test_piuparts(debs, tmp_path):
    system = Scenario("trixie", tmp_path / "system", debs)
    # Unless apt knows the old version, piuparts skips the upgrade and still passes.
    system.publish(*(debs / "1-amd64").iterdir(), deb_named(debs / "2-amd64", "libarchsplit1"))
    run("tar", "-C", system.root, "-czf", "root.tgz", ".")
    for name in ("2", "repack"):
        log = run(
            "piuparts",
            "-b",
            "root.tgz",
            "-d",
            "trixie",
            "--keep-sources-list",
            *(debs / f"{name}-amd64").glob(f"{N}*.deb"),
        ).stdout
        assert "PASS: Installation, upgrade and purging tests" in log


@pytest.mark.parametrize("epoch", [{}, {"SOURCE_DATE_EPOCH": "1700000000"}])
@pytest.mark.parametrize("kind", ["deb", "tree", "library"])
def test_the_output_is_reproducible(tmp_path, kind, epoch):
    files = {
        f"{LIBDIR}/libsample.so.1": build.two("--offload-compress"),
        f"{LIBDIR}/libcu.so.1": build.cuda_library("sm_80 sm_90"),
    }
    files |= {
        f"{LIBDIR}/rocblas/library/TensileLibrary_{name}_gfx900.dat": name.encode() for name in ("B", "a", "é", "a-b")
    }
    results = []
    for place, order, user, script, env in (
        ("one", 1, 0, "umask 022", {"TZ": "UTC", "PYTHONHASHSEED": "1"}),
        ("another place", -1, 1234, "umask 077", {"TZ": "Pacific/Kiritimati", "LC_ALL": "C", "PYTHONHASHSEED": "2"}),
    ):
        tree = make_tree(tmp_path / place / "tree", dict(list(files.items())[::order]))
        run("find", tree, "-exec", "touch", "-d", "@1800000000", "{}", "+")
        source = {"tree": tree, "library": tree / LIBDIR / "libsample.so.1"}.get(kind) or tmp_path / "input.deb"
        if not source.exists():
            shutil.copy(make_deb(tree), source)
        sandbox = [
            "bwrap",
            "--unshare-user",
            "--uid",
            user,
            "--gid",
            user,
            "--dev-bind",
            "/",
            "/",
            "sh",
            "-c",
            f'{script}; "$@"',
            "sh",
        ]
        for output_format in ("deb", "tree"):
            options = [
                "-o",
                f"out/{output_format}",
                "--format",
                output_format,
                "--jobs",
                2 + order,
                *["--no-loader"] * (kind != "deb"),
            ]
            run(*sandbox, *ARCHSPLIT, "split", source, *options, cwd=tmp_path / place, env=env | epoch)
        debs = {path.name: path.read_bytes() for path in (tmp_path / place / "out/deb").iterdir()}
        results.append((debs, snapshot(tmp_path / place / "out/tree")))
    assert results[0] == results[1]
