"""One policy for a package that is written again: every real update outranks it, and its control file survives."""

from pathlib import Path

import pytest

import splitter
from tests.support import stored
from tests.support.packages import control_of, edit_control, make_deb
from tests.support.roots import System, base_system
from tests.support.shell import ROOT, run

N = "libmade1"


def repacked(command, version, **options):
    fat = stored.package(Path("fat"), version=version)
    if command == "prune":
        return splitter.prune(fat, "out", gpus="gfx1030", **options).path
    getattr(splitter, command)([fat] * (1 + (command == "merge")), "out", format="tree", loader=False, **options)
    return Path("out", N)


@pytest.mark.fast
@pytest.mark.parametrize("command", ["split", "merge", "prune"])
@pytest.mark.parametrize("version", ["1.0-1", "2:1.0", "1.0-1~exp"])
def test_it_outranks_its_original_and_no_update(command, version):
    new = control_of(repacked(command, version))["Version"]
    run("dpkg", "--compare-versions", new, "gt", version)
    for ending in ("1", "+b1", "+deb13u1", ".1", "build1", "ubuntu0.1"):
        run("dpkg", "--compare-versions", new, "lt", version + ending)
    assert [tree.name for tree in Path("out").glob(f"{N}-*") if "Breaks" in control_of(tree)] == []


@pytest.mark.fast
@pytest.mark.parametrize("command", ["split", "prune"])
def test_a_control_file_keeps_its_bytes(command):
    lines = ["Maintainer: José".encode() + b" M\xfcller <j@example.org>\n", b" \xa9 1999, voil\xc3\xa0\n"]
    fat = stored.package(Path("fat"))
    head = f"Package: {N}\nVersion: 1\nArchitecture: amd64\n".encode()
    (fat / "DEBIAN/control").write_bytes(head + lines[0] + b"Description: x\n" + lines[1])
    if command == "prune":
        splitter.prune(fat, f"out/{N}", gpus="gfx1030")
    else:
        splitter.split(fat, "out", format="tree", loader=False)
        assert lines[0] in Path(f"out/{N}-gfx9/DEBIAN/control").read_bytes()
        assert splitter.verify(fat, "out").findings == ()
    assert all(line in Path(f"out/{N}/DEBIAN/control").read_bytes() for line in lines)


@pytest.mark.fast
@pytest.mark.parametrize("change", [("Provides: ", "Suggests: "), ("Version: 1.0-1arch", "Version: 1.0-2arch")])
def test_verify_holds_a_pruned_package_to_it(change):
    pruned = repacked("prune", "1.0-1")
    assert splitter.verify("fat", pruned, gpus="gfx1030").findings == ()
    edit_control(pruned, *change)
    assert {finding.kind for finding in splitter.verify("fat", pruned, gpus="gfx1030").findings} == {"relation"}


@pytest.mark.fast
def test_a_gpu_can_be_added_to_a_folder_that_has_a_sibling():
    builds = [stored.data_package(Path(gpu), gpus=[gpu]) for gpu in ("gfx900", "gfx1030")]
    headers = stored.data_package(Path("dev"), "data-dev", (), Source="libdata1")
    splitter.split([builds[0], headers], "published", compression="none")
    assert [each.family for each in splitter.merge(["published", builds[1]], "more").packages] == ["gfx1030"]


@pytest.mark.fast
def test_an_empty_suffix_keeps_a_pruned_package_s_version():
    Path("own.toml").write_text('version-suffix = ""\n')
    pruned = repacked("prune", "1.0-1", config="own.toml")
    assert (control_of(pruned)["Version"], "Provides" in control_of(pruned)) == ("1.0-1", False)
    assert splitter.verify("fat", pruned, gpus="gfx1030").findings == ()


@pytest.mark.fast
def test_pruning_twice_and_an_empty_field_change_nothing_more():
    edit_control(stored.package(Path("fat")), "Version:", "Depends:\nVersion:")
    splitter.prune("fat", "once", gpus="gfx900,gfx1030")
    splitter.prune("once", "twice", gpus="gfx1030")
    assert control_of(Path("twice"))["Version"] == "1.0-1archsplit1"
    assert splitter.verify("fat", "twice", gpus="gfx1030").findings == ()


@pytest.mark.fast
@pytest.mark.parametrize("command", ["split", "prune"])
@pytest.mark.parametrize("own", [N, f"{N} (= 0.9)"])
def test_a_package_may_provide_its_own_name_already(command, own):
    fat = stored.package(Path("fat"), Provides=own)
    if command == "prune":
        splitter.prune(fat, f"out/{N}", gpus="gfx1030")
    else:
        splitter.split(fat, "out", format="tree", loader=False)
    assert control_of(Path("out", N))["Provides"].startswith(f"{own}, {N} (= 1.0-1)")


@pytest.fixture(params=["bookworm", "trixie"])
def system(request, tmp_path):
    return System(base_system(request.param, "libamdhip64-5"), tmp_path / "system")


def fat(version):
    return make_deb(stored.package(Path(f"fat {version}").absolute(), {stored.DATA: version.encode()}, version=version))


@pytest.mark.parametrize("command", ["split", "prune"])
def test_it_stays_until_a_real_update_comes(system, command):
    original, headers = (
        fat("1.0-1"),
        make_deb(stored.data_package(Path("dev").absolute(), "made-dev", (), Depends=f"{N} (= 1.0-1)")),
    )
    system.publish(original, headers)
    if command == "prune":
        splitter.prune(original, system.root / "small.deb", gpus="gfx900")
        system.apt("install", "/small.deb")
        system.apt("install", "made-dev")
        system.apt("remove", "made-dev")
    else:
        system.publish(*(package.path for package in splitter.split(original, "out", compression="none").packages))
        system.apt("install", f"{N}-gfx9")
    system.apt("upgrade")
    assert system.versions(N)[N] == "1.0-1archsplit1"
    assert system.run("cat", f"/{stored.DATA}").stdout == "1.0-1"
    system.publish(fat("1.0-1ubuntu0.1"))
    system.run("apt-get", "-y", "upgrade")
    assert system.versions(N)[N] == system.run("cat", f"/{stored.DATA}").stdout == "1.0-1ubuntu0.1"
    system.assert_intact(N)


def test_a_pruned_package_can_be_split_with_its_sibling(system):
    splitter.prune(fat("1.0-1"), "small.deb", gpus="gfx900,gfx1030")
    headers = stored.data_package(Path("dev").absolute(), "made-dev", (), Depends=f"{N} (= 1.0-1)", Source=N)
    given = ["small.deb", make_deb(headers)]
    system.publish(*(package.path for package in splitter.split(given, "out", compression="none").packages))
    assert splitter.verify("small.deb", "out").findings == ()
    system.apt("install", "made-dev")
    assert system.families(N) == {"gfx9", "gfx10"}


@pytest.mark.parametrize(("release", "version"), [("0.1.0", "1.0-1"), ("0.1.0", "1.0-2"), ("0.2.0", "1.0-1")])
def test_packages_of_a_release_give_way(system, release, version):
    """For the same original the new version is the lower one, which takes the changelog's step."""
    run("tar", "-xpf", ROOT / f"tests/released/{release}.tar.xz", "--no-same-owner")
    *_, loader = splitter.split(fat("1"), "for the loader", compression="none").packages
    system.publish(loader.path, *(make_deb(tree) for tree in list(Path("split").absolute().iterdir())))
    system.apt("install", N)
    edit_control(Path("original"), "Version: 1.0-1", f"Version: {version}")
    # Those releases moved this file for its name alone.
    Path("archsplit.toml").write_text('[[data]]\npatterns = ["a_{gpu}.dat"]\n')
    by = "family" if release == "0.1.0" else "target"
    new = [each.path for each in splitter.split("original", system.root / "new", by=by, compression="none").packages]
    if version == "1.0-1":
        system.apt("install", "--allow-downgrades", *(f"/new/{path.name}" for path in new))
    else:
        system.publish(*new)
        system.apt("full-upgrade")
    assert set(system.versions(N).values()) == {f"{version}archsplit1"}
    (data,) = Path("original").rglob("*.dat")
    assert system.run("cat", f"/{data.relative_to('original')}").stdout == data.read_text()
    system.assert_intact(N)
