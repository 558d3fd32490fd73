"""Per-GPU files: that they stand in for each other, and that their names prove nothing."""

import gzip

import pytest

from tests.support import build
from tests.support.checking import cells, verdicts
from tests.support.loading import homes
from tests.support.packages import files_of, make_tree
from tests.support.shell import archsplit, run

LIBRARY = "lib/rocblas/library"


def code_object(target, *flags):
    return build.hip_object("offset", target, "--cuda-device-only", *(flags or ["--no-gpu-bundle-output"]))


def cubin(capability, form="-cubin"):
    return build.nvcc("k", form, f"-arch=sm_{capability}", build.SAMPLES / "cuda/offset.cu")


@pytest.mark.parametrize("name", ["hsa/{}/attention.co", "{}/deep/k", "kernel_{}.bin", "K.{}.co.gz"])
def test_amd_files_stand_in_for_each_other(tmp_path, name):
    pack = gzip.compress if name.endswith("gz") else bytes
    files = {f"usr/{name.format(gpu)}": pack(code_object(gpu).read_bytes()) for gpu in ("gfx900", "gfx1030")}
    tree = make_tree(tmp_path / "tree", files)
    assert verdicts(tree, status=0) == {"gfx900": "native", "gfx1030": "native"}
    assert verdicts(tree, "--gpu", "gfx906") == {"gfx906": "data-missing"}
    archsplit("prune", tree, "--gpu", "gfx900", "-o", "pruned")
    assert files_of(tmp_path / "pruned") == {f"usr/{name.format('gfx900')}"}
    assert list(map(homes(tree, tmp_path / "out").get, files)) == ["gfx9", "gfx10"]


def test_an_nvidia_gpu_without_a_file_of_its_own_takes_one_that_runs(tmp_path):
    files = {f"usr/fmhaSm{n}Kernel.cubin": cubin(n) for n in ("80", "86", "90a")} | {"usr/norm_sm80.cubin": cubin(80)}
    tree = make_tree(tmp_path / "tree", files)
    assert verdicts(tree, "--gpu", "7.5,8.0,8.9,9.0") == {
        "sm_75": "data-missing",
        "sm_80": "native",
        "sm_89": "compatible",
        "sm_90": "native",
    }
    assert "sm_90 has no file for 1 of 2 names" in archsplit("check", tree, "--gpu", "9.0").stderr
    archsplit("prune", tree, "--gpu", "8.9", "-o", "pruned")
    assert files_of(tmp_path / "pruned") == files.keys() - {"usr/fmhaSm90aKernel.cubin"}
    assert list(map(homes(tree, tmp_path / "out").get, files)) == [None, "sm86", "sm90", None]


def test_a_file_of_ptx_is_only_jit(tmp_path):
    tree = make_tree(tmp_path / "tree", {"usr/k_sm80.ptx": cubin(80, "-ptx")})
    assert verdicts(tree, status=0) == verdicts(tree, "--gpu", "8.0") == {"sm_80": "jit"}


DAMAGE = {
    "cut code": ("TensileLibrary_k_gfx1030.hsaco", lambda: code_object("gfx1030").read_bytes()[:1500], "truncated"),
    "cut bundle": (
        "TensileLibrary_k_gfx1030.co",
        lambda: code_object("gfx1030", "--offload-compress").read_bytes()[:300],
        "truncated",
    ),
    "empty": ("TensileLibrary_gfx1030.dat", bytes, "it is empty"),
    "no code": ("TensileLibrary_k_gfx1030.co", lambda: bytes(4096), "holds no GPU code"),
    "pointer": ("TensileLibrary_k_gfx1030.dat", lambda: b"version https://git-lfs.example/spec/v1\n", "Git LFS"),
    "dangling": ("TensileLibrary_k_gfx1030.dat", lambda: "gone.dat", "link to gone.dat"),
    "link to other code": (
        "TensileLibrary_k_gfx1030.co",
        lambda: "TensileLibrary_good_gfx900.co",
        "holds code for gfx900 only",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_an_unusable_file_fails_its_gpu_alone(tmp_path, name):
    path, content, reason = DAMAGE[name]
    files = {f"{LIBRARY}/TensileLibrary_good_{gpu}.co": code_object(gpu) for gpu in ("gfx900", "gfx1030")}
    files |= {f"{LIBRARY}/TensileLibrary_gfx900.dat": b"a", f"{LIBRARY}/TensileLibrary_gfx1030.dat": b"a"}
    found = cells(make_tree(tmp_path / "tree", files | {f"{LIBRARY}/{path}": content()}))
    assert (found["gfx900"][0]["passed"], found["gfx1030"][0]["verdict"]) == (True, "data-missing")
    assert reason in found["gfx1030"][0]["reason"]


def test_a_library_without_its_directory_of_kernels(tmp_path):
    run("gcc", "-c", "-fPIC", "-xc", "-", "-o", "where.o", input='const char *where = "TensileLibrary_lazy_";')
    run(
        "gcc", "-shared", "where.o", build.hip_object("offset", "gfx900"), "-Wl,-soname,libhipblaslt.so.1", "-o", "k.so"
    )
    files = {"lib/libhipblaslt.so.1": tmp_path / "k.so", f"{LIBRARY}/TensileLibrary_lazy_gfx900.dat": b"a"}
    tree = make_tree(tmp_path / "tree", files, name=None)
    assert "ship lib/hipblaslt/ with the library" in archsplit("check", tree, status=1).stdout
    assert "opens Tensile data files" in archsplit("check", "k.so").stderr
    data = make_tree(tmp_path / "data", {"lib/hipblaslt/library/TensileLibrary_lazy_gfx900.dat": b"a"}, name=None)
    assert archsplit("check", tree, data).stderr == ""
