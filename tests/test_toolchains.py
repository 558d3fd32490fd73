"""The formats of today's compilers. Those from sid and the large downloads are in `make test-corpus`."""

import re
import struct
from collections import Counter
from pathlib import Path

import pytest

from tests.support import build, formats
from tests.support.checking import cells, verdicts
from tests.support.judges import by_cuobjdump, counts, extracted, inspected, sha256
from tests.support.loading import families_of, hip_picks, install, load_cuda, split_trees
from tests.support.packages import control_of, digest
from tests.support.shell import archsplit, archsplit_json, run
from tests.support.toolchains import cuda_13_5, sid_llvm

CODES = "sm_75 sm_80 sm_90a sm_100f sm_120 sm_121 compute_80 compute_90"


def library_with(*entries):
    """A CUDA library whose first container has these entries, and room to spare."""
    source = build.link(build.cuda_object("scale", "sm_80 sm_90"), build.CUDA / "lib/libcudart_static.a")
    _, offset, size = formats.section_place(source, ".nv_fatbin")
    container = formats.fatbin_of(b"".join(entries))
    return formats.patched(source, Path("libk.so.1"), offset, container.ljust(size, b"\0"))


def entry(kind, capability):
    return formats.make_fatbin([(kind, capability, 0, bytes(8))])[16:]


def splits_and_joins(library, tmp_path):
    trees = split_trees(library, tmp_path / f"{library.name}.out")
    archsplit("verify", library, trees)
    assert verdicts(trees, status=None) == verdicts(library, status=None)
    archsplit("join", trees, "-o", f"{library.name}.back")
    assert digest(next(Path(f"{library.name}.back").rglob(library.name))) == digest(library)
    return trees


def claims(trees):
    return {gpu for path in trees.glob("*-sm*") for gpu in control_of(path)["X-Archsplit-Gpus"].split()}


def test_each_gpu_of_a_concatenated_entry_is_served(tmp_path):
    library = library_with(formats.make_concatenated(75, 80, 90), entry(2, 120))
    assert extracted(library)["sm_80", sha256(b"      80")] == 1
    assert verdicts(library, status=0) == dict.fromkeys(["sm_75", "sm_80", "sm_90", "sm_120"], "native")
    assert {"sm_75", "sm_86", "sm_90", "sm_120"} <= claims(splits_and_joins(library, tmp_path))
    assert "--concat" in archsplit("prune", library, "--gpu", "9.0", "-o", "pruned.so").stdout
    assert inspected("pruned.so") == {"sm_75": 1, "sm_80": 1, "sm_90": 1}


@pytest.mark.parametrize(
    "unknown",
    [entry(512, 0), entry(512, 90), formats.make_concatenated(90)[:64] + b"\x09" + formats.make_concatenated(90)[65:]],
)
def test_an_unreadable_entry_goes_to_every_gpu_of_its_vendor(tmp_path, unknown):
    library = library_with(entry(2, 80), unknown, entry(2, 120))
    assert verdicts(library, "--gpu", "7.5,8.0") == {"sm_75": "uncertain", "sm_80": "native"}
    trees = splits_and_joins(library, tmp_path)
    assert {"sm_50", "sm_75", "sm_90", "sm_100", "sm_121"} <= claims(trees)
    assert [unknown in pack.read_bytes() for pack in trees.rglob("*.pack")] == [True] * len(families_of(trees))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("version", "words"), [("9.3", "driver 610 (CUDA 13.3) or"), ("9.5", ": CUDA 13.5 or"), ("9.9", "after CUDA 13.5")]
)
def test_the_release_that_ptx_needs(tmp_path, version, words):
    (tmp_path / "k.ptx").write_text(f".version {version}\n.target sm_90\n")
    assert words in archsplit("inspect", "k.ptx").stdout
    assert archsplit_json("inspect", "k.ptx")["files"][0]["requires"][0]["later_than"] == (version == "9.9")


@pytest.mark.fast
def test_an_offload_binary_of_version_2_with_a_row_of_metadata(tmp_path):
    images = struct.pack("<HHIQQQQ", 0, 1, 1, 0, 0, 0, 0) + struct.pack("<HHIQQQQ", 2, 4, 0, 112, 1, 152, 8)
    body = images + struct.pack("<QQQ", 136, 141, 6) + b"arch\0gfx90a".ljust(16, b"\0") + b"BC\xc0\xde1234"
    (tmp_path / "k.bin").write_bytes(b"\x10\xff\x10\xad" + struct.pack("<IQQQ", 2, 160, 32, 2) + body)
    assert extracted("k.bin") == {("gfx90a", sha256(b"BC\xc0\xde1234")): 1}


def test_kernels_of_code_object_version_2():
    symbols = "[{Name: old_kernel, Type: 10, Section: .text, Binding: STB_GLOBAL}]"
    header = "Class: ELFCLASS64, Data: ELFDATA2LSB, Type: ET_DYN, Machine: EM_AMDGPU"
    text = f"--- !ELF\nFileHeader: {{{header}}}\nSections: [{{Name: .text, Type: SHT_PROGBITS}}]\nSymbols: {symbols}\n"
    run("yaml2obj-19", "-o", "old.hsaco", input=text)
    assert archsplit_json("inspect", "old.hsaco", "--kernels")["files"][0]["targets"][0]["kernels"] == ["old_kernel"]


@pytest.mark.corpus
@pytest.mark.parametrize(
    "flags", [["--concat"], ["--concat", "-lineinfo", "-Xptxas=-O2"], ["--enable-tile", "-std=c++20"]]
)
def test_nvcc_13_5(tmp_path, flags):
    cuda, is_tile = cuda_13_5(), "--enable-tile" in flags
    Path("tile.cu").write_text('extern "C" __tile_global__ void tiled(float *p) { p[0] = 3; }')
    sources = [build.SAMPLES / "cuda/scale.cu", "tile.cu" if is_tile else build.PROGRAMS / "guarded.cu"]
    codes = "sm_80 sm_90 sm_120 compute_90" if is_tile else CODES
    run(
        cuda / "bin/nvcc",
        "-shared",
        "-Xcompiler=-fPIC",
        f"-L{cuda}/lib",
        *build.gencode(codes),
        *flags,
        *sources,
        "-o",
        "libk.so.1",
    )
    library = tmp_path / "libk.so.1"

    def plain(objects):
        # cuobjdump leaves out the suffix f, and extracts no Tile IR. A fatbin does not say that tile code for sm_90
        # is sm_90a, which runs on the same GPUs.
        return Counter(
            (re.sub("f$|(?<=90)a", "", name), code) for name, code in objects.elements() if "tile" not in name
        )

    assert plain(extracted(library)) == plain(by_cuobjdump(cuda / "bin/cuobjdump", library))
    assert inspected(library) == counts(extracted(library))
    assert inspected(library).get("tile_90", 0) == run(cuda / "bin/cuobjdump", library).stdout.count("tile ir code")
    expected = ["native", "native", "native"] if is_tile else ["partial", "native", "native"]
    assert list(verdicts(library, "--gpu", "8.0,9.0,12.0", status=None).values()) == expected

    trees = splits_and_joins(library, tmp_path)
    split, count = install(trees, tmp_path / "root"), archsplit_json("inspect", library)["files"][0]["containers"]
    sections = [".nvFatBinSegment", *[".nvFatBinSegmentAlt"] * is_tile]
    loaded = [container for name in sections for container in load_cuda(split, section=name).containers]
    assert sorted(loaded) == sorted(each for name in sections for each in load_cuda(library, section=name).containers)
    assert len(loaded) == count == archsplit_json("inspect", split)["files"][0]["split"]["containers"]
    archsplit("prune", library, "--gpu", "9.0", "-o", "pruned.so")
    archsplit("check", "pruned.so", "--gpu", "9.0")


@pytest.mark.corpus
@pytest.mark.parametrize("flags", [[], ["--offload-compress"], ["-fgpu-rdc"]])
def test_clang_23(tmp_path, flags):
    def llvm(*command):
        return sid_llvm(*command, version=23).stdout

    targets = "gfx1030 gfx1154 gfx1170 gfx12-5-generic gfx1310"
    common = ["clang++", "-nogpulib", *build.offload(targets), *flags]
    for source in ("scale", "offset"):
        llvm(*common, "-xhip", "-nogpuinc", "-fPIC", "-O2", "-c", f"/samples/hip/{source}.hip")
    llvm(*common, "--hip-link", "-no-hip-rt", "-shared", "-fuse-ld=lld", "scale.o", "offset.o", "-o", "libk.so.1")
    library = tmp_path / "libk.so.1"

    names = re.findall(
        r"Extracting offload bundle: (\S+amdhsa--(\S+))", llvm("llvm-objdump", "--offloading", library.name)
    )
    assert extracted(library) == Counter((target, digest(Path(name))) for name, target in names) != {}
    if "-fgpu-rdc" in flags:
        images = re.findall(
            r"arch +(\S+)\n.*\n.*\nimage size +([0-9]+)", llvm("llvm-objdump", "--offloading", "scale.o")
        )
        rows = archsplit_json("inspect", "scale.o")["files"][0]["embedded"]["targets"]
        assert {row["id"]: row["bytes"] for row in rows} == {target: int(size) for target, size in images} != {}
    for file in (library, "scale.o"):
        assert "unknown" not in archsplit("inspect", file).stdout
        assert {"gfx1154", "gfx1251", "gfx1310"} < set(verdicts(file, status=0))
        assert cells(file, "--gpu", "gfx900")["gfx900"][0]["missing_kernels"][-1] == "scale"
    split = install(splits_and_joins(library, tmp_path), tmp_path / "root", ["gfx10"])
    assert hip_picks("7.2", split, "gfx1030").picks == hip_picks("7.2", library, "gfx1030").picks


@pytest.mark.corpus
def test_the_runtimes_disagree_on_the_uncertain_members_of_generic_targets():
    library = build.hip_library("gfx9-generic gfx11-generic")
    for gpu, loading in {"gfx906:sramecc+:xnack-": ["6.4"], "gfx1152": ["7.2"], "gfx1151": ["6.4", "7.2"]}.items():
        assert [hip for hip in ("6.4", "7.2") if not hip_picks(hip, library, gpu, status=None).returncode] == loading
        assert verdicts(library, "--gpu", gpu, status=None) == {gpu: "uncertain" if len(loading) == 1 else "compatible"}
