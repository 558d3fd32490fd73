"""archsplit's own list excuses the well-known libraries' kernels for one GPU, and nothing else."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support import build
from tests.support.checking import cells
from tests.support.shell import archsplit, run

ALL = "sm_80 sm_86 sm_90"


def library(path, **sources):
    """Each keyword is a kernel, with the targets of its own container."""
    objects = []
    for kernel, codes in sources.items():
        Path(f"{kernel}.cu").write_text(f"__global__ void {kernel}(float *p) {{ *p = 1; }}")
        run(build.CUDA / "bin/nvcc", "-c", "-Xcompiler=-fPIC", *build.gencode(codes), f"{kernel}.cu")
        objects.append(f"{kernel}.o")
    Path(path).parent.mkdir(exist_ok=True)
    run("gcc", "-shared", *objects, "-o", path)
    return path


def passing(path):
    return [gpu for gpu, (cell,) in cells(path, "--gpu", "75,80,86,90", status=None).items() if cell["passed"]]


def test_a_vendor_s_library_passes_where_its_general_kernels_run():
    fat = library(
        "libcublas.so.13", dot_kernel=ALL, turing_gemm="sm_75", ampere_gemm="sm_80 sm_86", hopper_gemm="sm_90"
    )
    assert passing(fat) == ["sm_80", "sm_86", "sm_90"]
    assert passing(shutil.copy(fat, "libmine.so")) == []
    for gpu in ("sm_80", "sm_86", "sm_90"):
        Path(gpu).mkdir()
        archsplit("prune", fat, "--gpu", gpu, "-o", f"{gpu}/{fat}")
        assert passing(f"{gpu}/{fat}") == [gpu]


def test_a_framework_is_excused_only_the_kernels_that_are_named():
    assert passing(library("vllm/_C.abi3.so", norm=ALL, gemm_sm90="sm_90a")) == ["sm_80", "sm_86", "sm_90"]
    assert passing(library("vllm/_C_fork.abi3.so", norm=ALL, mine="sm_90a")) == ["sm_90"]
    assert passing(library("vllm/_C_alone.abi3.so", gemm_sm90="sm_90a")) == ["sm_90"]


@pytest.mark.corpus
@pytest.mark.parametrize("project", ["torch==2.14.1", "vllm==0.36.0"])
def test_stock_stacks_pass_with_no_configuration(project):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--python", "env/bin/python", project)
    check = ("check", "env", "--gpu", "sm_90", "--allow", "jit")
    archsplit(*check)
    for name in ("libcublas.so.13", "libtorch_cuda.so"):
        (path,) = Path("env/lib").rglob(name)
        archsplit("prune", path.rename(name), "--gpu", "sm_80", "-o", path)
        assert f"{name} lacks" in archsplit(*check, status=1).stdout
        Path(name).replace(path)
    archsplit("prune", "env", "--in-place", "--gpu", "sm_90")
    archsplit(*check)
