"""The real HIP runtimes take the same code from a split library as from the fat one."""

import pytest

from tests.support import build, formats, mirror
from tests.support.loading import hip_picks, install, split_trees
from tests.support.shell import LIBDIR, run

NEWER = [pytest.param(runtime, marks=pytest.mark.corpus) for runtime in ("6.4", "7.2")]
GFX90A = "gfx90a:sramecc+:xnack"


def rocrand():
    return mirror.unpacked("bookworm", "librocrand1") / LIBDIR / "librocrand.so.1.1"


@pytest.mark.parametrize("runtime", ["5.2", "5.7", *NEWER])
@pytest.mark.parametrize(
    ("families", "gpus"),
    [
        (["gfx10"], "gfx1030"),
        (["gfx9"], f"{GFX90A}-"),
        (["gfx9"], f"{GFX90A}+"),
        (["gfx8", "gfx10"], "gfx803,gfx1030"),
        (None, "gfx900:xnack-,gfx1030"),
    ],
)
def test_sample(shared, tmp_path, runtime, families, gpus):
    fat = build.hip_library("gfx803 gfx900 gfx90a:xnack- gfx90a:xnack+ gfx1030")
    split = install(shared("five-targets", lambda into: split_trees(fat, into)), tmp_path / "root", families)
    picks = hip_picks(runtime, split, gpus).picks
    assert picks == hip_picks(runtime, fat, gpus).picks
    assert len(picks) == 2 * len(gpus.split(","))


@pytest.mark.parametrize("runtime", ["5.2", "5.7"])
@pytest.mark.parametrize("unbundler", ["0", "1"])
def test_rocrand(rocrand_trees, tmp_path, runtime, unbundler):
    split, env = install(rocrand_trees, tmp_path / "root", ["gfx8", "gfx10"]), {"HIP_USE_RUNTIME_UNBUNDLER": unbundler}
    assert (
        hip_picks(runtime, split, "gfx803,gfx1030", env=env).picks
        == hip_picks(runtime, rocrand(), "gfx803,gfx1030").picks
    )


def test_a_missing_family_is_a_failure_and_not_other_code(rocrand_trees, tmp_path):
    assert hip_picks("5.7", install(rocrand_trees, tmp_path / "root", ["gfx9"]), "gfx1030", status=1).picks == []


def test_debians_fallback_survives_a_split_by_target(tmp_path):
    fat = build.hip_library("gfx900 gfx906", "gfx900")
    split = install(split_trees(fat, tmp_path / "out", "--by", "target"), tmp_path / "root", ["gfx906"])
    gpu = "gfx906:sramecc+:xnack-"
    assert hip_picks("5.7", split, gpu).picks == hip_picks("5.7", fat, gpu).picks


@pytest.mark.parametrize(
    "command",
    [
        ["strip", "--remove-section=.comment", "--remove-section=.note", "--strip-unneeded"],
        ["llvm-strip-19"],
        ["eu-strip"],
        ["objcopy"],
        ["patchelf", "--set-rpath", "/" + "x" * 5000],
    ],
    ids=lambda command: command[0],
)
def test_rocrand_after_other_tools(rocrand_trees, tmp_path, command):
    split = install(rocrand_trees, tmp_path / "root", ["gfx10"])
    assert run(*command, split).stderr == ""
    assert hip_picks("5.2", split, "gfx1030").picks == hip_picks("5.2", rocrand(), "gfx1030").picks
    assert run("readelf", "-n", split).stdout == run("readelf", "-n", rocrand()).stdout
    assert split.stat().st_size < 13_200_000


def test_rocrand_keeps_its_interface(rocrand_trees, tmp_path):
    split = install(rocrand_trees, tmp_path / "root", [])

    def interface(library):
        soname = [line for line in run("readelf", "-d", library).stdout.splitlines() if "SONAME" in line]
        return soname, run("nm", "-D", "--defined-only", "-S", library).stdout, run("readelf", "-n", library).stdout

    assert interface(split) == interface(rocrand())
    source = "int rocrand_get_version(int *); int main(void) { int v = 0; rocrand_get_version(&v); return !v; }"
    run("gcc", "-xc", "-", "-xnone", rocrand(), "-Wl,--allow-shlib-undefined", "-o", "program", input=source)
    root = mirror.with_dependencies("bookworm", "libamdhip64-5")
    result = run(*mirror.launcher(root, split.parent, build.loader().parent, build.simgpu()), "./program")
    assert "no GPU code is installed" in result.stderr


@pytest.mark.parametrize("runtime", ["5.7", *NEWER])
@pytest.mark.parametrize(("llvm", "flags"), [(19, []), (19, ["--offload-new-driver"]), (22, ["--offload-new-driver"])])
def test_relocatable_device_code(tmp_path, runtime, llvm, flags):
    targets = "gfx900 gfx1030"
    objects = [build.hip_object(name, targets, "-fgpu-rdc", *flags, llvm=llvm) for name in ("scale", "offset")]
    options = [
        "-shared",
        "--target=x86_64-linux-gnu",
        "--hip-link",
        "-fgpu-rdc",
        "-mcode-object-version=4",
        *flags,
        *build.offload(targets),
    ]
    fat = build.built("librdc.so", *build.clang(llvm), *options, *objects)
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root", ["gfx10"])
    assert hip_picks(runtime, split, "gfx1030").picks == hip_picks(runtime, fat, "gfx1030").picks


@pytest.mark.parametrize("runtime", NEWER)
@pytest.mark.parametrize("flags", [[], ["--offload-compress"], ["--offload-compress", "-DTABLE_SIZE=30000"]])
@pytest.mark.parametrize(
    ("by", "families", "gpus"),
    [
        ("family", ["gfx10"], "gfx1030"),
        ("family", ["gfx10"], "gfx1031"),
        ("family", ["gfx9", "gfx11"], "gfx902:xnack-,gfx1101"),
        ("family", None, "gfx900:xnack-,gfx1030,gfx1100"),
        ("target", ["gfx1030"], "gfx1030"),
        ("target", ["gfx10-3-generic", "gfx1030"], "gfx1035,gfx1030"),
    ],
)
def test_compressed_bundles_and_generic_targets(tmp_path, runtime, flags, by, families, gpus):
    fat = build.hip_library("gfx9-generic gfx1030 gfx10-3-generic gfx11-generic", None, *flags)
    split = install(split_trees(fat, tmp_path / "out", "--by", by), tmp_path / "root", families)
    assert hip_picks(runtime, split, gpus).picks == hip_picks(runtime, fat, gpus).picks


@pytest.mark.corpus
def test_comgrs_cache_tells_two_splits_apart(tmp_path):
    """One container only: Debian's comgr 7.0.2 mixes up any two, in a fat library too."""
    fat = build.link(build.hip_object("scale", "gfx900 gfx906 gfx1030", "--offload-compress"))
    by_family, by_target = split_trees(fat, tmp_path / "a"), split_trees(fat, tmp_path / "b", "--by", "target")
    cache = {"AMD_COMGR_CACHE": "1", "AMD_COMGR_CACHE_DIR": tmp_path / "cache"}
    for trees, family, gpu in [
        (by_target, "gfx900", "gfx900:xnack-"),
        (by_family, "gfx9", "gfx906:sramecc+:xnack-"),
        (by_target, "gfx906", "gfx906:sramecc+:xnack-"),
        (by_family, "gfx10", "gfx1030"),
    ]:
        split = install(trees, tmp_path / "root", [family])
        assert hip_picks("6.4", split, gpu, env=cache).picks == hip_picks("6.4", fat, gpu).picks
    assert any((tmp_path / "cache").iterdir())


@pytest.mark.parametrize("runtime", NEWER)
@pytest.mark.parametrize("flags", [[], ["--compress"]])
def test_native_code_outranks_spirv_that_comes_first(tmp_path, runtime, flags):
    code = build.hip_object("offset", "gfx1030", "--cuda-device-only", "--no-gpu-bundle-output")
    (tmp_path / "spirv").write_bytes(b"\x03\x02\x23\x07" + bytes(9000))
    ids = f"{formats.HOST_ID},hip-spirv64-amd-amdhsa--amdgcnspirv,{formats.hip_id('gfx1030')}"
    inputs = [f"--input={path}" for path in ("/dev/null", "spirv", code)]
    run(
        "clang-offload-bundler-19", "--type=o", "--bundle-align=4096", *flags, f"--targets={ids}", *inputs, "--output=b"
    )
    host = ["--cuda-host-only", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", tmp_path / "b"]
    fat = build.link(build.hip_object("offset", "gfx1030", *host))
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root", ["gfx10"])
    assert hip_picks(runtime, split, "gfx1030").picks == hip_picks(runtime, fat, "gfx1030").picks
