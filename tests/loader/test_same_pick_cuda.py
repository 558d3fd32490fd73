"""What the CUDA runtime is handed, judged by the fat library's own bytes and by nvprune."""

import shutil

import pytest

from tests.support import build, formats, mirror
from tests.support.loading import families_of, install, load, load_cublas, load_cuda, split_trees
from tests.support.shell import LIBDIR, archsplit_json, run

CODES = "sm_75 sm_80 sm_86 sm_90 compute_90"


@pytest.fixture
def fat_cublas():
    return mirror.unpacked("trixie", "libcublas12") / LIBDIR / "libcublas.so.12.4.5.8"


def test_cublas_with_all_families_is_the_original(cublas_trees, fat_cublas, tmp_path):
    containers = load_cublas(install(cublas_trees, tmp_path / "root"))
    assert len(containers) == 200
    assert b"".join(containers) == formats.section_bytes(fat_cublas, ".nv_fatbin")


@pytest.mark.parametrize(
    ("families", "gpus"),
    [(["sm75"], [75]), (["sm86"], [86, 87, 89]), (["ptx"], [100, 120]), (["sm61", "sm90"], [61, 62, 90])],
)
def test_cublas_picks(cublas_trees, fat_cublas, tmp_path, families, gpus):
    fat, split = load_cublas(fat_cublas), load_cublas(install(cublas_trees, tmp_path / "root", families))
    for gpu in gpus:
        assert [formats.cuda_pick(c, gpu) for c in split] == [formats.cuda_pick(c, gpu) for c in fat]
    assert sum(map(len, split)) < 0.4 * sum(map(len, fat))


@pytest.mark.parametrize(
    ("families", "scale_codes", "offset_codes"),
    [
        (["sm86"], "sm_86", "sm_80"),
        (["sm75"], "sm_75", "sm_75"),
        (["ptx"], "compute_90", "compute_90"),
        (["sm75", "sm90"], "sm_75 sm_90", "sm_75 sm_90"),
        (["sm80", "sm86", "ptx"], "sm_80 sm_86 compute_90", "sm_80 compute_90"),
    ],
)
def test_containers_equal_nvprunes(tmp_path, families, scale_codes, offset_codes):
    """The second file lacks sm_86, so that family must keep its sm_80, and lacks sm_75 and PTX altogether."""
    objects = build.cuda_object("scale", CODES), build.cuda_object("offset", "sm_80 sm_90")
    trees = split_trees(build.cuda_library(CODES, "sm_80 sm_90"), tmp_path / "out")
    expected = []
    for source, codes in zip(objects, (scale_codes, offset_codes), strict=True):
        run(build.cuda12_tool("nvprune"), *build.gencode(codes), source, "-o", "pruned.o")
        expected.append(formats.section_bytes("pruned.o", ".nv_fatbin"))
    assert load_cuda(install(trees, tmp_path / "root", families), sanitized=True).containers == expected


def test_suffixes_stay_with_the_gpus_that_can_run_them(tmp_path):
    fat = build.cuda_library("sm_80 sm_90 sm_90a sm_100a sm_100f sm_120f compute_90a")
    packages = archsplit_json("split", fat, "--dry-run")["packages"]
    assert {p["family"]: (p["gpus"], p["targets"]) for p in packages if p["family"]} == {
        "sm80": (["sm_80", "sm_86", "sm_87", "sm_88", "sm_89"], ["sm_80"]),
        "sm90": (["sm_90"], ["compute_90a", "sm_90", "sm_90a"]),
        "sm100": (["sm_100", "sm_101", "sm_103", "sm_107"], ["sm_100a", "sm_100f"]),
        "sm120": (["sm_120", "sm_121"], ["sm_120f"]),
    }
    assert (
        load_cuda(install(split_trees(fat, tmp_path / "out"), tmp_path / "root")).containers
        == load_cuda(fat).containers
    )


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_compressed_entries_are_copied_as_they_are(tmp_path, mode):
    fat = build.cuda_library("sm_80 sm_90", None, "-Xfatbin=-compress-all", f"--compress-mode={mode}")
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root", ["sm90"])
    for ours, theirs in zip(load_cuda(split).containers, load_cuda(fat).containers, strict=True):
        assert formats.fatbin_entries(ours) == formats.fatbin_entries(theirs)[1:]


def test_relocatable_device_code_and_lto(tmp_path):
    objects = [build.cuda_object(name, "sm_80 sm_90 lto_90", "-rdc=true") for name in ("scale", "offset")]
    fat = build.nvcc("librdc.so", "-shared", *build.gencode("sm_80 sm_90"), *objects)
    trees = split_trees(fat, tmp_path / "out")
    # A later GPU's driver may link the LTO IR.
    assert families_of(trees) == {"sm80", "sm90", "ptx"}
    assert load_cuda(install(trees, tmp_path / "root")).containers == load_cuda(fat).containers


def test_large_entries_are_shared_and_not_copied(cublas_trees, tmp_path):
    library = install(cublas_trees, tmp_path / "root")
    load_cublas(library)
    mappings = load(library, "-s", libraries=["."]).stdout.splitlines()
    ranges = [line.split()[0].split("-") for line in mappings if line.endswith(".pack")]
    mapped = sum(int(end, 16) - int(start, 16) for start, end in ranges)
    assert mapped > 0.8 * 0x5A62B60


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a real NVIDIA GPU")
def test_kernels_run_on_a_real_gpu(tmp_path):
    fat = build.cuda_library("sm_75 sm_80 sm_90 compute_75")
    program = build.nvcc("run", build.SAMPLES / "cuda/run.cu", f"-L{fat.parent}", f"-l:{fat.name}")
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root")
    assert (
        run(program, env={"LD_LIBRARY_PATH": f"{split.parent}:{build.loader().parent}"}).stdout == "103 110 121 144\n"
    )
