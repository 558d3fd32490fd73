"""All code that wrappers or OpenMP's table lead to moves by default, in whichever section."""

import re

import pytest

from tests.support import build, formats
from tests.support.checking import verdicts
from tests.support.judges import extracted
from tests.support.linking import linker_options
from tests.support.loading import execute, families_of, install, load, load_cuda, omp_picks, split_trees
from tests.support.packages import control_of
from tests.support.shell import ARCHSPLIT, archsplit, run

SOURCES = [build.SAMPLES / "cuda/scale.cu", build.SAMPLES / "cuda/offset.cu"]


def relocatable(codes):
    return build.nvcc("librdc.so", "-shared", "-Xcompiler=-fPIC", "-rdc=true", *build.gencode(codes), *SOURCES)


def capabilities(library):
    return [[each for _, each, _ in formats.fatbin_entries(container)] for container in load_cuda(library).containers]


def picks(library, gpu):
    return [formats.cuda_pick(container, gpu) for container in load_cuda(library).containers]


def prune(fat, gpus, tmp_path):
    assert archsplit("prune", fat, "--gpu", gpus, "-o", f"{gpus}/").stderr == ""
    archsplit("verify", fat, tmp_path / gpus / fat.name, "--gpu", gpus)
    return tmp_path / gpus / fat.name


def test_relocatable_cuda_code(tmp_path):
    fat = relocatable("sm_80 sm_90")
    assert capabilities(fat) == [[80, 90]] * 3
    trees = split_trees(fat, tmp_path / "out")
    assert "(>= 0.1.0~)" in control_of(trees / "librdc")["Depends"]
    for library in (install(trees, tmp_path / "root", ["sm90"]), prune(fat, "sm_90", tmp_path)):
        assert capabilities(library) == [[90]] * 3
        assert picks(library, 90) == picks(fat, 90)
    archsplit("verify", fat, trees)
    gpus = ["--gpu", "75,80,90"]
    assert verdicts(trees, *gpus, status=1) == verdicts(fat, *gpus, status=1)


def test_relocatable_cuda_builds_merge(tmp_path):
    options = [f"-L{build.CUDA}/lib", "-shared", "-Xcompiler=-fPIC", "-rdc=true", *build.gencode("sm_80 sm_90")]
    for gpu in ("80", "90"):
        run(*ARCHSPLIT, "compile", "--gpu", gpu, "--", build.CUDA / "bin/nvcc", *options, *SOURCES, "-o", "librdc.so")
        (tmp_path / gpu).mkdir()
        (tmp_path / "librdc.so").rename(f"{gpu}/librdc.so")
    archsplit("merge", "80/librdc.so", "90/librdc.so", "-o", "out", "--format", "tree", "--no-loader")
    both = install(tmp_path / "out", tmp_path / "root")
    for gpu in (80, 90):
        assert picks(both, gpu) == picks(tmp_path / f"{gpu}/librdc.so", gpu)
        archsplit("verify", f"{gpu}/librdc.so", "out")


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_hip_beside_cuda(tmp_path, linker):
    hip = build.hip_object("scale", "gfx900 gfx1030", "-DTABLE_SIZE=30000")
    cuda = build.cuda_object("offset", "sm_80 sm_90"), build.CUDA / "lib/libcudart_static.a"
    fat = build.link(hip, *cuda, *linker_options(linker, "amd64"))
    trees = split_trees(fat, tmp_path / "out")
    assert families_of(trees) == {"gfx9", "gfx10", "sm80", "sm90"}
    archsplit("verify", fat, trees)
    for library in (install(trees, tmp_path / "root", ["gfx10", "sm90"]), prune(fat, "gfx1030,sm_90", tmp_path)):
        bundle, fatbin = load_cuda(library).containers
        assert list(formats.bundle_entries(bundle)) == [formats.hip_id("gfx1030")]
        assert [each for _, each, _ in formats.fatbin_entries(fatbin)] == [90]


def openmp(targets, *flags, llvm=19, name="libomp_sample.so"):
    """Without the device runtime, which only running a kernel would need."""
    device_link = [
        word for option in ("--unresolved-symbols=ignore-all", "-z", "undefs") for word in ("-Xoffload-linker", option)
    ]
    options = ["-O2", "-fPIC", "-fopenmp", "-nogpulib", "-nodefaultlibs", *build.offload(targets), *device_link]
    source = build.PROGRAMS / "scale_omp.c"
    return build.built(
        name, f"clang-{llvm}", f"-B/usr/lib/llvm-{llvm}/bin", *options, source, *(flags or ["-shared"]), "-lc"
    )


def images(library):
    result = load(library) if ".so" in library.name else execute(library)
    assert (result.stdout, result.stderr) == ("42\n", "")
    return result.containers


PROGRAM = [build.PROGRAMS / "answer.c"]


@pytest.mark.parametrize(
    ("llvm", "flags"),
    [
        (19, ["-shared"]),
        (22, ["-shared"]),
        (19, ["-shared", "-fuse-ld=lld", "-Wl,-z,pack-relative-relocs,-z,now"]),
        (19, [*PROGRAM, "-pie"]),
        (19, [*PROGRAM, "-no-pie"]),
    ],
)
def test_openmp(tmp_path, llvm, flags):
    name = "libomp_sample.so" if "-shared" in flags else "sample"
    fat = openmp("gfx900 gfx906 gfx1030", *flags, *build.with_mock_runtime(), llvm=llvm, name=name)
    by_machine = {image[48]: image for image in images(fat)}
    gfx900, gfx1030 = by_machine[0x2C], by_machine[0x36]
    trees = split_trees(fat, tmp_path / "out")
    assert images(install(trees, tmp_path / "root")) == images(fat)
    assert images(install(trees, tmp_path / "root", ["gfx10"])) == [gfx1030]
    assert extracted(trees) == extracted(fat)
    archsplit("verify", fat, trees)
    gpus = ["--gpu", "gfx906,gfx1100"]
    assert (
        verdicts(trees, *gpus, status=1)
        == verdicts(fat, *gpus, status=1)
        == {"gfx906": "native", "gfx1100": "not-covered"}
    )

    pruned = prune(fat, "gfx900,gfx1030", tmp_path)
    assert images(pruned) == [image for image in images(fat) if image in (gfx900, gfx1030)]
    listed = re.findall(r"(?m)^arch +(\S+)", run("llvm-objdump-22", "--offloading", pruned).stdout)
    assert sorted(listed) == ["gfx1030", "gfx900"]
    assert images(prune(pruned, "gfx1030", tmp_path)) == [gfx1030]


def test_openmp_without_its_code_registers_no_image(tmp_path):
    split = install(split_trees(openmp("gfx900 gfx1030"), tmp_path / "out"), tmp_path / "root")
    formats.patched(split, split, split.read_bytes().index(b"ASPLDESC") + 8, b"\x09")
    result = load(split, sanitized=True)
    assert (result.containers, "needs a newer libarchsplit1" in result.stderr) == ([], True)


def test_openmp_builds_merge_and_gain_a_gpu(tmp_path):
    builds = [openmp(target) for target in ("gfx900", "gfx1030", "gfx1100")]
    archsplit("merge", *builds[:2], "-o", "out", "--format", "tree", "--no-loader")
    archsplit("merge", "out", builds[2], "-o", "added", "--format", "tree", "--no-loader")
    library = install(tmp_path / "out", tmp_path / "root")
    run("cp", "-a", f"{next((tmp_path / 'added').iterdir())}/.", "root")
    assert images(library) == [image for each in builds for image in images(each)]
    for each in builds:
        archsplit("verify", each, "out", "added")


def test_the_real_openmp_runtime_takes_the_same_image(tmp_path):
    fat = openmp("gfx900 gfx1030")
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root", ["gfx10"])
    assert (
        omp_picks(split, "gfx1030")
        == omp_picks(prune(fat, "gfx1030", tmp_path), "gfx1030")
        == omp_picks(fat, "gfx1030")
        != []
    )
    assert omp_picks(split, "gfx900:xnack-") == [] != omp_picks(fat, "gfx900:xnack-")
