"""GPUs as people write them, and the tables against the compilers."""

import re
from pathlib import Path

import pytest

from splitter import ArchsplitError
from splitter.gpu import tables
from splitter.gpu.lists import parse_list
from tests.support.shell import ROOT, run
from tests.support.toolchains import sid_llvm

ROCMINFO = """Agent 1\r
  Name:                    AMD Ryzen 9 7950X 16-Core Processor\r
Agent 2\r
  Name:                    gfx1030\r
  Marketing Name:          AMD Radeon RX 6800\r
      Name:                    amdgcn-amd-amdhsa--gfx1030\r
      Name:                    amdgcn-amd-amdhsa--gfx10-3-generic\r
"""
LISTS = {
    **dict.fromkeys(["sm_86", "sm86", "SM86", "86", "8.6", "86-real", " 8.6;sm_86, 86 ", "(8, 6)"], "sm_86"),
    **dict.fromkeys(["gfx000\ngfx1030", ROCMINFO, "--offload-arch=gfx1030", "\ufeffgfx1030"], "gfx1030"),
    **dict.fromkeys(["gfx94X", "gfx94X-dcgpu", "-DGPU_TARGETS='gfx942'"], "gfx942"),
    **dict.fromkeys(['[ "8.6" "8.9" ]', "['sm_86', 'sm_89']", 'TORCH_CUDA_ARCH_LIST="8.6 8.9"'], "sm_86 sm_89"),
    **dict.fromkeys(["Ampere", "8.0;8.6+PTX", "80-real;86-virtual", "sm_80,compute_86"], "sm_80 sm_86 +sm_86"),
    "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=compute_86": "sm_80 sm_86 +sm_86",
    "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-": "gfx90a:sramecc+:xnack-",
    "gfx110X-all": "gfx1100 gfx1101 gfx1102 gfx1103",
    "gfx110X-dgpu": "gfx1100 gfx1101 gfx1102",
    "gfx950-dcgpu": "gfx950",
    "gfx12": "gfx1200 gfx1201 gfx1250 gfx1251",
    "H100, MI300X; RTX 4090": "gfx942 sm_89 sm_90",
    "NVIDIA A100-SXM4-80GB\nNVIDIA H100 80GB HBM3\nTesla T4": "sm_75 sm_80 sm_90",
    "NVIDIA GeForce RTX 3080 Ti Laptop GPU rtx5090": "sm_86 sm_120",
    "AMD Radeon RX 7900 XTX,AMD Instinct MI250X gfx90a:xnack+": "gfx90a gfx90a:xnack+ gfx1100",
    "RTX A6000 RTX 6000 Ada Generation Quadro RTX 6000": "sm_75 sm_86 sm_89",
    "A10 A100 L40S H100+PTX": "sm_80 sm_86 sm_89 sm_90 +sm_90",
    "90a sm_130": "sm_90 sm_130",
}


@pytest.mark.fast
@pytest.mark.parametrize("text", LISTS)
def test_lists_as_other_tools_print_them(text):
    listed = parse_list([text])
    assert [*(gpu.name for gpu in listed.gpus), *(f"+{gpu.name}" for gpu in listed.with_ptx)] == LISTS[text].split()


@pytest.mark.fast
@pytest.mark.parametrize("text", ["942", "1030", "12", "8.5", "sm_942", "13.0", "gfx99X", "RTX", "H1000", "all-major"])
def test_what_names_no_gpu_is_an_error(text):
    with pytest.raises(ArchsplitError, match=re.escape(f"'{text.lower()}'")):
        parse_list([text])


def installed_llvm(tool, *arguments, **options):
    newest = max(int(path.name.removeprefix("clang-")) for path in Path("/usr/bin").glob("clang-[0-9][0-9]"))
    return run(f"{tool}-{newest}", *arguments, **options)


@pytest.mark.parametrize("llvm", [installed_llvm, pytest.param(sid_llvm, marks=pytest.mark.corpus)])
def test_the_amd_table_has_all_that_the_newest_clang_knows(llvm):
    clang = ["clang", "--target=amdgcn-amd-amdhsa", "-nogpulib"]
    listing = llvm(*clang, "--print-supported-cpus")
    names = re.findall(r"\sgfx\S+", listing.stdout + listing.stderr)
    assert len(names) > 50
    for name in map(str.strip, names):
        llvm(*clang, f"-mcpu={name}", "-mcode-object-version=6", "-c", "-xassembler", "/dev/null", "-o", "k.o")
        machine, features = Path("k.o").read_bytes()[48:50]
        assert tables.AMD_MACHINES.get(machine) == name
        has = {"xnack": features & 3, "sramecc": features >> 2 & 3}
        assert name.endswith("generic") or set(tables.AMD_FEATURES[name]) == {
            feature for feature in has if has[feature]
        }


@pytest.mark.fast
def test_the_loader_has_the_same_pci_ids():
    rows = re.findall(r"\{(0x\w+), (0x\w+), (\d+)\}", (ROOT / "splitter/loader/nvidia.c").read_text())
    assert [tuple(int(each, 0) for each in row) for row in rows] == list(map(tuple, tables.PCI_IDS))
