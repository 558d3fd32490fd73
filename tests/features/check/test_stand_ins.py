"""What `check` must tell apart on real stacks: files that stand in for each other, suffixes, and other vendors."""

import struct
import zlib
from pathlib import Path

import msgpack
import pytest
import zstandard

from tests.support import build, embedded
from tests.support.checking import cells, findings, verdicts
from tests.support.code_files import cubin, hsaco, ptx
from tests.support.judges import inspected
from tests.support.packages import make_tree
from tests.support.shell import archsplit, run

INDEX = msgpack.packb({"solutions": ["a" * 40], "library": {}})


def tree(files):
    return make_tree(Path("in").absolute(), files, name=None)


@pytest.mark.fast
@pytest.mark.parametrize("fallback", ["kernel_compute_75.ptx", "kernel_sm75.ptx"])
def test_ptx_stands_in_for_a_missing_cubin_only(fallback):
    tree({"kernel_sm_75.cubin": cubin(75), "kernel_sm_86.cubin": cubin(86), fallback: ptx(75)})
    assert verdicts("in", "--gpu", "70,86,90") == {"sm_70": "data-missing", "sm_86": "native", "sm_90": "jit"}


@pytest.mark.fast
def test_a_file_may_be_named_after_the_chip():
    tree({"gfx1030_hash.bin": hsaco("gfx1030"), "Vega10_hash.bin": hsaco("gfx900")})
    found = verdicts("in", "--gpu", "gfx900,gfx1030,gfx1100")
    assert found == {"gfx900": "native", "gfx1030": "native", "gfx1100": "data-missing"}


@pytest.mark.parametrize("name", ["libops_sm{}.so", "sm{}/libops.so"])
def test_each_gpu_may_have_a_library_of_its_own(name):
    tree({name.format(each): build.cuda_library(f"sm_{each}") for each in (80, 90)})
    assert verdicts("in", "--gpu", "75,86,90") == {"sm_75": "not-covered", "sm_86": "compatible", "sm_90": "native"}
    assert "sm_90: not covered" not in archsplit("prune", "in", "--gpu", "90", "-o", "out").stderr


def test_the_library_that_is_named_for_the_gpu_decides():
    tree({"libops_sm80.so": build.cuda_library("sm_80 sm_90"), "libops_sm90.so": build.cuda_library("sm_80")})
    assert verdicts("in", "--gpu", "90") == {"sm_90": "not-covered"}


@pytest.mark.fast
@pytest.mark.parametrize("top", ["sdk", "sdk_gfx110X_dgpu", "build-gfx1100"])
@pytest.mark.parametrize("place", ["{}/library/Kernels.so-000-{}.hsaco", "{}/kernels/k_{}.co", "{}/{}/k.co"])
def test_each_library_s_files_are_judged_on_their_own(top, place):
    owners = [("rocblas", "gfx1100"), ("rocblas", "gfx1030"), ("hipblaslt", "gfx1100")]
    tree({f"{top}/lib/{place.format(library, gpu)}": hsaco(gpu) for library, gpu in owners})
    assert verdicts("in", "--gpu", "gfx1030,gfx1100") == {"gfx1030": "data-missing native", "gfx1100": "native native"}


@pytest.mark.fast
@pytest.mark.parametrize(
    ("name", "content", "verdict"),
    [
        ("TensileLibrary_gfx1030.dat", INDEX, "native"),
        ("TensileLibrary_lazy_gfx1030.dat.zlib", zlib.compress(INDEX), "native"),
        ("TensileLibrary_lazy_gfx1030.dat", INDEX[:-1], "data-missing"),
        ("TensileLibrary_lazy_gfx1030.dat.zlib", zlib.compress(INDEX)[:12], "data-missing"),
        ("TensileLibrary_Type_SS_gfx1030.dat", INDEX, "data-missing"),
    ],
)
def test_either_index_will_do_if_it_is_whole(name, content, verdict):
    tree({"rocblas/library/TensileLibrary_lazy_gfx900.dat": INDEX, f"rocblas/library/{name}": content})
    assert verdicts("in", "--gpu", "gfx900,gfx1030", status=None) == {"gfx900": "native", "gfx1030": verdict}


@pytest.mark.fast
def test_cuda_12_s_cubin_keeps_its_suffix():
    plain = cubin(100)
    flags = struct.unpack_from("<I", plain, 48)[0] | 8
    tree({"k_sm100a.cubin": plain[:48] + struct.pack("<I", flags) + plain[52:]})
    assert verdicts("in", "--gpu", "100,103") == {"sm_100": "native", "sm_103": "data-missing"}


def test_a_compressed_cubin_keeps_its_suffix():
    code = build.nvcc("k.cubin", "-cubin", "-arch=sm_100a", build.SAMPLES / "cuda/offset.cu").read_bytes()
    library = embedded.reaching([[zstandard.compress(code)] * 3] * 3)
    assert verdicts(library, "--gpu", "100,103") == {"sm_100": "native", "sm_103": "not-covered"}


@pytest.mark.parametrize(
    ("codes", "listed", "lacks"),
    [
        ("sm_120a", "12.0a", ""),
        ("sm_120", "12.0a", "code for sm_120a"),
        ("sm_120f", "120a-real", "code for sm_120a"),
        ("sm_120a", "12.0f", "code for sm_120f"),
        ("sm_90a compute_90a", "9.0a+PTX", ""),
        ("sm_90a compute_90a", "9.0+PTX", "PTX for sm_90 that later GPUs can use"),
        ("sm_90a compute_90a", "90a-real;90-virtual", "PTX for sm_90 that later GPUs can use"),
    ],
)
def test_a_request_is_not_met_by_something_else(codes, listed, lacks):
    said = findings(build.cuda_library(codes), "--gpu", listed, status=int(bool(lacks)))
    assert said.partition("it has no ")[2].partition(",")[0] == lacks


def test_one_library_without_the_suffix_is_a_warning_unless_exact():
    tree({"liba.so": build.cuda_library("sm_120a"), "libb.so": build.cuda_library("sm_120")})
    assert "libb.so has no code for sm_120a" in archsplit("check", "in", "--gpu", "12.0a").stderr
    assert findings("in", "--gpu", "12.0a", "--exact").startswith("libb.so")


def test_intel_s_code_is_not_held_against_other_gpus():
    source = '.section "__CLANG_OFFLOAD_BUNDLE__sycl-spir64_gen","a"\n.fill 256, 1, 7\n'
    run("gcc", "-shared", "-Wa,--noexecstack", "-xassembler", "-", "-o", "libxpu.so", input=source)
    tree({"libxpu.so": Path("libxpu.so"), "libk.so": build.cuda_library("sm_90")})
    assert "Intel's GPUs is not checked: libxpu.so" in archsplit("check", "in", "--gpu", "90").stderr
    archsplit("check", "libxpu.so", "--gpu", "90", status=1)


def test_pruning_is_not_blamed_for_other_gpus_containers():
    archsplit("prune", build.cuda_library("sm_90", "sm_100"), "--gpu", "90", "-o", "pruned.so")
    assert "1 had only other GPUs' code" in cells("pruned.so", "--gpu", "90")["sm_90"][0]["reason"]


def test_the_report_starts_with_the_verdict_and_the_libraries():
    tree({"z/libk.so": build.cuda_library("sm_80")} | {f"a/{number:04}.cubin": cubin(100) for number in range(200)})
    lines = archsplit("check", "in", "--gpu", "90", status=1).stdout.splitlines()
    assert lines[0].startswith("Failed") and len(lines) < 25
    assert [line.split()[:3] for line in lines if " lacks 1 " in line] == [
        ["z/libk.so", "lacks", "1"],
        ["a/", "(200", "files"],
    ]
    assert any("no kernel image" in line for line in lines) and any("code=sm_90" in line for line in lines)


@pytest.mark.fast
def test_clang_24_s_target_and_offload_binary():
    strings, image = b"\0arch\0gfx1250-strict".ljust(24, b"\0"), b"BC\xc0\xde1234"
    body = struct.pack("<HHIQQQQQQQ", 2, 4, 0, 80, 1, 128, len(image), 105, 110, 15) + strings + image
    Path("k.bin").write_bytes(b"\x10\xff\x10\xad" + struct.pack("<IQQQQ", 3, 40 + len(body), 40, 1, 0) + body)
    assert inspected("k.bin") == {"gfx1250-strict": 1}
    assert verdicts("k.bin", "--gpu", "gfx1250-strict") == {"gfx1250": "uncertain"}


@pytest.mark.fast
def test_a_cubin_and_ptx_of_one_name_stand_in_for_each_other():
    tree({"k.cubin": cubin(90), "k.ptx": ptx(80)})
    assert verdicts("in", "--gpu", "86,90") == {"sm_86": "jit", "sm_90": "native"}
