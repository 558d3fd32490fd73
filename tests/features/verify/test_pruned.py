"""`verify ORIGINAL PRUNED --gpu ...` passes what `prune` made, and finds each kind of fault in it."""

import pytest

from tests.support import build, formats
from tests.support.embedded import cuda_blobs, reaching
from tests.support.packages import edit_control, make_deb, make_tree
from tests.support.shell import LIBDIR, archsplit, archsplit_json

LIBRARY, ROCBLAS, BOTH = f"{LIBDIR}/libsample.so.1", f"{LIBDIR}/rocblas/library", "gfx900 gfx1030"
GPUS = ["--gpu", "gfx1030,8.0+PTX"]


@pytest.fixture
def tree(tmp_path):
    cuda = build.cuda_object("offset", "sm_75 sm_80 compute_80")
    files = {
        LIBRARY: build.hip_library(BOTH),
        f"{LIBDIR}/libcompressed.so": build.hip_library(BOTH, None, "--offload-compress"),
        f"{LIBDIR}/libreach.so.1": reaching(cuda_blobs()),
        f"{LIBDIR}/libsample.a": build.archive(build.hip_object("scale", BOTH), cuda),
        f"{LIBDIR}/loose.bin": formats.section_bytes(cuda, ".nv_fatbin"),
        f"{ROCBLAS}/TensileLibrary_lazy_gfx900.dat": b"nine",
        f"{ROCBLAS}/TensileLibrary_lazy_gfx1030.dat": b"ten",
        "usr/share/doc/libsample1/README": b"text",
    }
    return make_tree(tmp_path / "tree", files, X_ROCm_GPU_Architecture=BOTH)


@pytest.mark.parametrize("kind", ["tree", "deb"])
def test_what_prune_made_passes(tree, kind):
    original = make_deb(tree) if kind == "deb" else tree
    archsplit("prune", original, *GPUS, "--embedded", "-o", "out")
    report = archsplit_json("verify", original, "out", *GPUS)
    assert (report["files"], report["split_files"], report["gpus"]) == (7, 5, ["gfx1030", "sm_80"])
    assert "give its GPUs with --gpu" in archsplit("verify", original, "out", status=1).stdout


def flip(path, section=None, offset=0, after=None):
    def damage(out):
        start = formats.section_place(out / path, section)[1] if section else (out / path).read_bytes().index(after)
        formats.flip_byte(out / path, start + offset)

    return damage


def swap_wrappers(out):
    library = out / LIBRARY
    start = formats.section_place(library, ".hipFatBinSegment")[0]
    rows = formats.section_bytes(library, ".rela.dyn")
    first, second = (rows.index((start + n).to_bytes(8, "little")) + 16 for n in (8, 32))
    formats.patched(library, library, formats.section_place(library, ".rela.dyn")[1] + second, rows[first : first + 8])


FAULTS = {
    "host code": (flip(LIBRARY, ".text", 9), "section .text differs"),
    "a relocation": (flip(LIBRARY, ".rela.dyn", 16), "its relocations are not"),
    "a code object": (flip(LIBRARY, ".hip_fatbin", 5000), "container 0 holds code that is not the original's"),
    "a wrapper": (swap_wrappers, "a wrapper leads to another container"),
    "a kept blob": (flip(f"{LIBDIR}/libreach.so.1", offset=999, after=b"\x28\xb5\x2f\xfd"), "neither the original's"),
    "a member": (flip(f"{LIBDIR}/libsample.a", after=b"__hipRegisterFunction\0"), "section .strtab differs"),
    "the index": (flip(f"{LIBDIR}/libsample.a", after=b"sample_answer"), "its index of symbols"),
    "a loose container": (flip(f"{LIBDIR}/loose.bin", offset=300, after=b"\x50\xed"), "holds code that is not"),
    "data is gone": (
        lambda out: next(out.rglob("*gfx1030.dat")).unlink(),
        "gfx1030.dat: it is gone, but it is there for gfx1030",
    ),
    "text": (lambda out: next(out.rglob("README")).write_text("other"), "no pruned form"),
    "a mode": (lambda out: (out / LIBRARY).chmod(0o600), "its mode or owner differs"),
    "a stray file": (lambda out: (out / "extra").write_text(""), "the original has no such file"),
    "a field": (lambda out: edit_control(out, "Section: libs", "Section: misc"), "the Section field"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults(tree, tmp_path, fault):
    damage, cause = FAULTS[fault]
    archsplit("prune", tree, *GPUS, "--embedded", "-o", "out")
    damage(tmp_path / "out")
    assert cause in archsplit("verify", tree, "out", *GPUS, status=1).stdout


@pytest.mark.parametrize(("gpus", "lost"), [("gfx900", "gfx900"), ("8.0+PTX", "compute_80"), ("7.5", "sm_75")])
def test_code_that_another_list_needs(tree, gpus, lost):
    archsplit("prune", tree, "--gpu", "gfx1030,8.0", "-o", "out")
    assert f"has lost {lost}," in archsplit("verify", tree, "out", "--gpu", gpus, status=1).stdout
