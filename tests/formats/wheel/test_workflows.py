"""The other ways in which people install wheels, and the folders that `pip download` really makes."""

import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import build, stored
from tests.support.loading import load
from tests.support.machines import nvidia
from tests.support.packages import digest, make_tree
from tests.support.shell import ROOT, archsplit, archsplit_json, run
from tests.support.wheels import INSTALLERS, TAG, TOOLS, Environment, contents_of, make_wheel, wheel_named

DATA = "made/rocblas/library/TensileLibrary_lazy_{}.dat"
RTX_4090, H100, UNKNOWN = 0x2684, 0x2330, 0x7777


def made(directory="fat", name="made", version="1.0", **options):
    files = {f"{name}/lib.so": stored.library()}
    files |= {DATA.format(gpu): f"{gpu} {version}".encode() for gpu in ("gfx900", "gfx1030") if name == "made"}
    return make_wheel(directory, name, files, version, **options)


def packs(root):
    return sorted(path.stem for path in Path(root).rglob("*.pack"))


def test_a_pinned_list_and_a_list_of_hashes_give_the_gpu_its_code():
    made()
    archsplit("split", "fat", "-o", "out")
    Path("pinned.txt").write_text("made==1.0\n")
    place, uv = ("--no-index", "--find-links", "out/sm_90"), Environment("uv", "uv-hardlink")
    uv.command("sync", *place, "pinned.txt")
    uv.command("compile", *place, "--generate-hashes", "pinned.txt", "-o", "hashes.txt")
    wheel = wheel_named("out/sm_90", "made")
    Path("hashes.txt").write_text(f"made==1.0 --hash=sha256:{digest(wheel)}\n")
    Environment("pip").install(*place, "--require-hashes", "-r", "hashes.txt")
    assert packs(uv.site) == packs("pip") == ["sm90"]


@pytest.mark.parametrize(("place", "needed", "wanted"), [("sm_80", "made[sm_90]", "sm80 sm90"), ("", "made", None)])
def test_one_lock_serves_a_release_for_several_platforms(tmp_path, place, needed, wanted):
    made()
    make_wheel("fat", "made", {"made/lib.dll": b"MZ"}, tag="py3-none-win_amd64")
    archsplit("split", "fat", "-o", "out")
    project = f'[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["{needed}"]\n'
    project += f'[tool.uv]\nno-index = true\nfind-links = ["{tmp_path / "out" / place}"]\n'
    make_tree(tmp_path / "project", {"pyproject.toml": project.encode()}, name=None)
    uv = [TOOLS / "uv", "--offline", "--no-cache", "--directory", "project"]
    for command in (
        ["lock"],
        ["sync", "--locked"],
        *[["sync", "--dry-run", "--python-platform=windows"]] * (not place),
    ):
        run(*uv, *command, "--python", sys.executable, env={"XDG_CONFIG_HOME": "/nonexistent"})
    assert packs("project") == sorted(wanted.split() if wanted else stored.FAMILIES)


@pytest.mark.parametrize("installer", INSTALLERS[:2])
def test_no_stranger_s_wheel_matches(installer):
    made()
    report = archsplit_json("split", "fat", "-o", "out")
    tag = "cp{0}{1}-cp{0}{1}-manylinux_2_28_x86_64".format(*sys.version_info)
    for name in {row["name"] for row in report["packages"]} - {"made"}:
        for version in ("1.0", "9"):
            make_wheel("index", name.replace("-", "_"), {f"stranger/{name}": b""}, version, tag)
    environment = Environment("env", installer).install("-f", "out/sm_90", "-f", "index", "made[all-gpus]")
    assert packs(environment.site) == sorted(stored.FAMILIES)
    assert not (environment.site / "stranger").exists()


def test_only_the_directories_that_are_asked_for_are_made_and_gpus_share_files():
    made()
    report = archsplit_json("split", "fat", "-o", "out", "--gpu", "H100,8.6", "--gpu", "sm_89")
    assert sorted(report["find_links"]) == ["sm_86", "sm_89", "sm_90"]
    assert sorted(path.name for path in Path("out").glob("*/")) == ["sm_86", "sm_89", "sm_90", "variants"]
    assert wheel_named("out/sm_86", "made").resolve() == wheel_named("out/sm_89", "made").resolve()
    assert len(list(Path("out/variants").iterdir())) == 2
    archsplit("verify", "fat", "out")
    assert "does not know" in archsplit("split", "fat", "--dry-run", "--gpu", "sm_130", status=2).stderr
    said = archsplit("split", stored.package(Path("tree")), "--dry-run", "--gpu", "sm_90", status=2).stderr
    assert "--gpu is only for wheels" in said


def test_kernels_that_several_gpus_share_leave_too():
    def cubin(target):
        return build.nvcc(f"{target}.cubin", "-cubin", f"-arch={target}", build.SAMPLES / "cuda/scale.cu")

    make_wheel("fat", "made", {f"made/{target}.cubin": cubin(target) for target in ("sm_90a", "sm_100f", "sm_103a")})
    archsplit("split", "fat", "-o", "out")
    archsplit("verify", "fat", "out")

    def installed(environment):
        environment.assert_sound()
        return sorted(path.stem for path in environment.site.rglob("*.cubin"))

    assert installed(Environment("a", "uv-hardlink").install("-f", "out/sm_90", "made")) == ["sm_90a"]
    both = Environment("b").install("-f", "out/sm_100", "made[sm_103]")
    assert installed(both) == ["sm_100f", "sm_103a"]
    both.uninstall(*both.projects - {"made"})
    assert installed(both) == ["sm_100f"]


def test_an_extra_reaches_what_is_needed_behind_extras_and_markers():
    needs = ['byextra; extra == "cuda"', 'old; python_version < "4"', 'new; python_version >= "4"', "glue[a]"]
    made(name="app", fields=["Provides-Extra: cuda", *(f"Requires-Dist: {need}" for need in needs)])
    needs = ['deep; os_name == "posix" and extra == "a"', 'unasked; extra == "b"']
    glue = ["Provides-Extra: a", "Provides-Extra: b", *(f"Requires-Dist: {need}" for need in needs)]
    make_wheel("fat", "glue", {}, fields=glue)
    made(name="deep", fields=["Requires-Dist: deeper"])
    for name in ("byextra", "old", "new", "unasked", "deeper"):
        made(name=name)
    archsplit("split", "fat", "-o", "out", "--gpu", "sm_90")
    projects = Environment("env").install("-f", "out/sm_90", "app[cuda,sm_80]").projects
    assert projects == {
        "glue",
        *(n + end for n in ("app", "byextra", "old", "deep", "deeper") for end in ("", "-sm80")),
    }


def test_a_real_folder():
    make_wheel("fat", "My.Lib", {"my/lib.so": stored.library(), "My.Lib-1.0.data/scripts/tool": b"#!/bin/sh\n"})
    made(version="2.0"), made(version="3.0")
    made().rename(f"fat/made-1.0-{TAG}-cu12.whl")
    with tarfile.open("fat/dep-1.0.tar.gz", "w:gz") as archive:
        archive.add(make_tree(Path("dep-1.0"), {"PKG-INFO": b"Name: dep\n"}, name=None))
    for output, inputs in (("out", ["fat"]), ("globbed", list(Path("fat").iterdir()))):
        assert archsplit_json("split", *inputs, "-o", output, "--gpu", "sm_90")["warnings"] == []
        assert digest(Path(output, "sm_90/dep-1.0.tar.gz")) == digest(Path("fat/dep-1.0.tar.gz"))
        assert "dep-1.0.tar.gz#sha256=" in Path(output, "sm_90/index.html").read_text()
    archsplit("verify", "fat", "out")
    assert {path.name.endswith("-cu12.whl") for path in Path("out").glob("made*-1.0*")} == {True}
    run(sys.executable, "-m", "installer", "--prefix", "prefix", wheel_named("out/sm_90", "My.Lib"))
    assert Path("prefix/bin/tool").is_file()


def told(environment, *devices, **variables):
    """What the loader says on a machine with those NVIDIA cards."""
    shutil.rmtree("machine", ignore_errors=True)
    files = {path: text for bus, device in enumerate(devices) for path, text in nvidia(bus, device, bus).items()}
    sysfs = make_tree(Path("machine").absolute(), files, name=None) / "sys"
    return load(environment.site / "made/lib.so", env={"ARCHSPLIT_SYSFS": sysfs, **variables}).stderr


def test_the_loader_sees_nvidia_s_gpus():
    made()
    archsplit("split", "fat", "-o", "out")
    environment = Environment("env", "uv-hardlink").install("-f", "out/sm_90", "made")
    hint = "no GPU code for sm_89 is installed; run pip install 'made[sm_89]==1.0'"
    assert hint in told(environment, RTX_4090)
    assert hint in told(environment, H100, RTX_4090)
    assert hint in told(environment, RTX_4090, RTX_4090, CUDA_VISIBLE_DEVICES="1")
    assert told(environment, H100) == told(environment, UNKNOWN) == told(environment) == ""
    assert told(environment, RTX_4090, CUDA_VISIBLE_DEVICES="") == ""
    assert told(environment, H100, RTX_4090, CUDA_VISIBLE_DEVICES="0") == ""
    assert told(environment.install("-f", "out/sm_90", "made[sm_89]"), RTX_4090) == ""


def test_a_wheel_that_is_left_behind_is_named():
    for version in "12":
        archsplit("split", made(version, version=version), "-o", f"out{version}")
    environment = (
        Environment("env").install("-f", "out1/sm_90", "made[sm_89]").install("-f", "out2/sm_90", "-U", "made")
    )
    assert "made-sm80" in environment.command("check", status=1).stdout
    assert "sm_89 is installed, because made-sm80 is left over from made 1; run" in told(environment, RTX_4090)
    assert "made-sm80 is left over" in told(environment)
    assert told(environment, H100) == ""
    assert told(environment.install("-f", "out2/sm_90", "made[sm_89]"), RTX_4090) == ""
    environment.assert_sound()


@pytest.mark.parametrize("installer", ["pip", "pip-23", "uv-hardlink"])
def test_an_environment_of_0_2_0_upgrades(installer):
    run("tar", "-xpf", ROOT / "tests/released/0.2.0-wheels.tar.xz", "--no-same-owner")
    environment = Environment("env", installer).install("-f", "split/gfx1030", "made[gfx900]")
    files = {path: each for path, each in contents_of(wheel_named("original", "made")).items() if "-info/" not in path}
    data = "made/rocblas/a_gfx900.dat"
    del files[f"made-1.0.data/purelib/{data}"]
    Path("archsplit.toml").write_text('[[data]]\npatterns = ["*_{gpu}.dat"]\n')
    archsplit("split", make_wheel("fat", "made", {**files, data: b"new"}, "2.0"), "-o", "out")
    environment.install("-f", "out/gfx1030", "-U", "made[gfx900]")
    environment.command("check")
    environment.uninstall("made-gpus", "made-gfx10")
    environment.assert_sound()
    assert (environment.site / data).read_bytes() == b"new"
    assert packs(environment.site) == ["gfx10", "gfx9"]


def test_a_family_does_not_take_a_real_project_s_name():
    made(fields=["Requires-Dist: Made_SM80"])
    assert "the name of the project made-sm80" in archsplit("split", "fat", "-o", "out", status=2).stderr


def test_a_gpu_s_extra_keeps_the_bound_of_an_optional_dependency():
    made(fields=["Provides-Extra: more", 'Requires-Dist: other<2; extra == "more"'])
    made(name="other")
    archsplit("split", "fat", "-o", "out")
    assert b'other[sm80]<2; extra == "sm_80"' in contents_of(wheel_named("out", "made"))["made-1.0.dist-info/METADATA"]
