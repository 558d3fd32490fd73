"""Changing the version of a package that is not Multi-Arch: same, for which dpkg itself takes the families away."""

import shutil

import pytest

from tests.support import stored
from tests.support.packages import control_of, deb_named, make_deb, make_tree
from tests.support.roots import System, base_system
from tests.support.shell import archsplit

N = "libdata1"
SUITES = ["trixie", *(pytest.param(suite, marks=pytest.mark.corpus) for suite in ("bookworm", "sid"))]


@pytest.fixture(params=SUITES)
def system(request, tmp_path):
    runtime = "libamdhip64-6" if request.param == "sid" else "libamdhip64-5"
    system = System(base_system(request.param, runtime), tmp_path / "system")
    system.publish(make_deb(make_tree(tmp_path / "app", {}, "app", Depends=N)))
    return system


def fat(tmp_path, version, gpus=("gfx900", "gfx1030"), **fields):
    return make_deb(stored.data_package(tmp_path / "-".join([version, *gpus]), N, gpus, version=version, **fields))


def split(tmp_path, version, *options, **fields):
    archsplit("split", fat(tmp_path, version, **fields), "-o", f"split-{version}", *options)
    return list(tmp_path.glob(f"split-{version}/*.deb"))


def assert_installed(system, version, families, gpu="gfx1030"):
    assert set(system.versions(N).values()) == {version}
    assert system.families(N) == families
    assert system.run("sh", "-c", f"cat /usr/lib/*/{N}/rocblas/library/*_{gpu}.dat").stdout.endswith(gpu)
    system.assert_intact(N)


@pytest.mark.parametrize(("architecture", "named"), [("amd64", []), ("all", [f"{N}-gfx10"])])
def test_up_down_and_on_to_an_unsplit_version(system, tmp_path, architecture, named):
    families = {"gfx10"} if named else {"gfx9", "gfx10"}
    system.publish(*split(tmp_path, "1", "--version-suffix", "", Architecture=architecture))
    system.apt("install", "app", *named)
    system.publish(*split(tmp_path, "2", "--version-suffix", "", Architecture=architecture))
    system.apt("upgrade")
    assert_installed(system, "2", families)
    system.apt("install", "--allow-downgrades", *(f"{name}=1" for name in system.versions(N)))
    assert_installed(system, "1", families)
    system.publish(fat(tmp_path, "3", Architecture=architecture, Replaces=f"{N}-gfx9 (<< 3), {N}-gfx10 (<< 3)"))
    system.apt("install", f"{N}=3")
    assert_installed(system, "3", set())


def test_from_a_build_s_split_to_a_repack(system, tmp_path):
    system.publish(*split(tmp_path, "1", "--version-suffix", "", Multi_Arch="same"))
    system.apt("install", "app", f"{N}-gfx10")
    system.publish(*split(tmp_path, "2"))
    system.apt("upgrade")
    assert_installed(system, "2archsplit1", {"gfx10"})


def test_a_data_file_moves_to_a_family_of_another_grouping(system, tmp_path):
    system.publish(*split(tmp_path, "1", "--version-suffix", ""))
    system.apt("install", "app", f"{N}-gfx10")
    system.publish(*split(tmp_path, "2", "--version-suffix", "", "--by", "target"))
    # An order that apt may choose: the old family is still there.
    system.shell(f"cd /repository; dpkg --unpack {N}_2_*.deb {N}-gfx1030_2_*.deb")
    system.shell(f"dpkg --configure {N}-gfx1030; dpkg -r {N}-gfx10; dpkg --configure -a")
    assert_installed(system, "2", {"gfx1030"})


def test_up_and_down_from_an_input_that_was_no_package(system, tmp_path):
    tree = stored.data_package(tmp_path / "tree")
    shutil.rmtree(tree / "DEBIAN")
    for version in "121":
        archsplit("split", tree, "-o", "out", "--name", N, "--package-version", version)
        archsplit("verify", tree, "out")
        system.publish(*tmp_path.glob("out/*.deb"))
        system.apt("install", "--allow-downgrades", *(f"{name}={version}archsplit1" for name in (N, f"{N}-gfx10")))
        assert_installed(system, f"{version}archsplit1", {"gfx10"})
        shutil.rmtree("out")


def test_a_pruned_package_does_not_meet_its_own_need_for_code(tmp_path):
    archsplit("prune", fat(tmp_path, "1"), "--gpu", "gfx1030", "-o", "pruned.deb")
    archsplit("split", "pruned.deb", "-o", "out", "--version-suffix", "")
    assert control_of(deb_named(tmp_path / "out", N))["Depends"].endswith(f"{N}-gpu (= 1archsplit1)")
    archsplit("verify", "pruned.deb", "out")


@pytest.mark.parametrize("multi_arch", ["no", "same"])
@pytest.mark.parametrize("named", [[], [f"{N}-all"]])
def test_a_family_that_merge_has_added(system, tmp_path, multi_arch, named):
    families = {"gfx1100", *["gfx9", "gfx10"] * len(named)}
    for version in "12":
        later = fat(tmp_path, version, ["gfx1100"], Multi_Arch=multi_arch)
        system.publish(*split(tmp_path, version, Multi_Arch=multi_arch))
        archsplit("merge", f"split-{version}", later, "-o", f"added-{version}")
        archsplit("check", f"split-{version}", f"added-{version}", "--gpu", "gfx1100")
        system.publish(*tmp_path.glob(f"added-{version}/*.deb"))
        system.apt("install", "app", f"{N}-gfx1100", *named)
        assert_installed(system, f"{version}archsplit1", families, "gfx1100")
    system.apt("install", "--allow-downgrades", *(f"{name}=1archsplit1" for name in system.versions(N)))
    assert_installed(system, "1archsplit1", families, "gfx1100")
    system.publish(fat(tmp_path, "3", ["gfx1100"], Multi_Arch=multi_arch))
    system.apt("install", N)
    system.apt("remove", f"{N}-all", f"{N}-gfx9", f"{N}-gfx10")
    assert_installed(system, "3", set(), "gfx1100")


@pytest.mark.parametrize("options", [[], ["--version-suffix", ""]])
def test_dpkg_still_wants_a_family_of_the_same_version(system, tmp_path, options):
    def install(version, *names, status=0):
        for name in names:
            shutil.copy(deb_named(tmp_path / f"split-{version}", name), system.root / f"tmp/{name}.deb")
        return system.run("dpkg", "-i", *(f"/tmp/{name}.deb" for name in names), status=status)

    for version in "12":
        split(tmp_path, version, *options)
    assert f"{N}-gpu" in install("1", N, status=1).stderr
    install("1", N, f"{N}-gfx10")
    assert f"{N}-gpu" in system.run("dpkg", "-r", f"{N}-gfx10", status=1).stderr
    assert f"{N}-gpu" in install("2", N, status=1).stderr
