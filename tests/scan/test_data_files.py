"""Per-GPU data files."""

import os

from tests.support import build, formats
from tests.support.loading import homes
from tests.support.packages import control_of, make_tree, snapshot
from tests.support.shell import LIBDIR, archsplit, archsplit_json

ROCBLAS = f"{LIBDIR}/rocblas/4.4.1/library"
HOMES = {
    f"{ROCBLAS}/TensileLibrary_fallback.dat": None,
    f"{ROCBLAS}/TensileLibrary_fallback_gfx90a-xnack-.hsaco": "gfx9",
    f"{ROCBLAS}/TensileLibrary_fallback_gfx1030.hsaco": "gfx10",
    f"{ROCBLAS}/TensileLibrary.dat": None,
    f"{ROCBLAS}/TensileManifest.txt": None,
    f"{ROCBLAS}/TensileLibrary_Type_SS_CU104_gfx90a.dat": "gfx9",
    f"{ROCBLAS}/gfx1201/TensileManifest.txt": "gfx12",
    f"{ROCBLAS}/gfx942/TensileLibrary_fallback.dat.zlib": "gfx9",
    f"{LIBDIR}/hipblaslt/library/extop_gfx1151.co": "gfx11",
    f"{LIBDIR}/hipblaslt/library/TensileLiteLibrary_lazy_gfx950_Mapping.dat": "gfx9",
    f"{LIBDIR}/hipblaslt/library/TensileLiteLibrary_lazy_Mapping.dat": None,
    f"{LIBDIR}/hipblaslt/library/hipblasltExtOpLibrary.dat": None,
    "opt/rocm/lib/hipsparselt/library/TensileLibrary_lazy_gfx942.dat": "gfx9",
    "usr/share/miopen/db/gfx1030_36.db.txt": "gfx10",
    "usr/share/miopen/db/gfx90878.HIP.fdb.txt": "gfx9",
    "usr/share/miopen/db/gfx942130.kdb": "gfx9",
    "usr/share/miopen/db/gfx906_nosramecc_60.db": "gfx9",
    "usr/share/miopen/db/common.db": None,
    f"{LIBDIR}/libMIOpenCKGroupedConv_gfx1100.so": "gfx11",
    f"{LIBDIR}/rocfft/rocfft_kernel_cache_gfx803.db": "gfx8",
    f"{LIBDIR}/rocfft/rocfft_kernel_cache.db": None,
    "usr/share/rccl/tuner/rccl_tuner_gfx950.csv": "gfx9",
    "usr/share/rccl/tuner/rccl_tuner.csv": None,
    "usr/lib/aotriton.images/amd-gfx11xx/flash/attn/a.aks2": "gfx11",
    "usr/lib/aotriton.images/amd-gfx120x/flash/attn/a.aks2": "gfx12",
    f"{ROCBLAS}/TensileLibrary_lazy_gfx1410.dat": "gfx14",
    "usr/share/doc/rocblas/notes_gfx900.txt": None,
    "usr/include/gfx900.h": None,
}


def code_object(target):
    return build.hip_object("offset", target, "--cuda-device-only", "--no-gpu-bundle-output")


def test_every_library_s_files(tmp_path):
    tree = make_tree(tmp_path / "tree", {path: path.encode() for path in HOMES})
    assert homes(tree, tmp_path / "out") == HOMES
    archsplit("join", "out", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)


def test_miopens_compute_units_are_not_part_of_the_gpu(tmp_path):
    names = {"gfx90878.db": "gfx908", "gfx90a68.db": "gfx90a", "gfx942e4.db": "gfx942", "gfx110060.db": "gfx1100"}
    tree = make_tree(tmp_path / "tree", {f"usr/share/miopen/db/{name}": name.encode() for name in names})
    assert {os.path.basename(p): f for p, f in homes(tree, tmp_path / "out", "--by", "target").items()} == names


def test_data_alone_needs_no_loader(tmp_path):
    tree = make_tree(tmp_path / "tree", {f"{ROCBLAS}/Kernels.so-000-gfx900.hsaco": code_object("gfx900")})
    archsplit("split", tree, "-o", "out", "--format", "tree", env={"PATH": "/nonexistent"})
    assert sorted(os.listdir("out")) == ["libsample1", "libsample1-all", "libsample1-gfx9"]
    assert "libarchsplit1" not in control_of(tmp_path / "out/libsample1")["Depends"]


def test_content_outranks_the_name(tmp_path):
    several = formats.section_bytes(build.hip_object("offset", "gfx900 gfx1030"), ".hip_fatbin")
    files = {
        "TensileLibrary_a_gfx900.hsaco": (code_object("gfx1030"), None),
        "TensileLibrary_b_gfx900.co": (formats.make_ccob(several, 2, "zstd"), None),
        "TensileLibrary_c_gfx900.co": (b"CCOB, but nothing that can be read", "gfx9"),
        "TensileLibrary_d_gfx1100.co": (code_object("gfx11-generic"), "gfx11"),
        "hipblasltTransform.hsaco": (code_object("gfx908"), None),
    }
    tree = make_tree(tmp_path / "tree", {f"{ROCBLAS}/{name}": content for name, (content, _) in files.items()})
    assert homes(tree, tmp_path / "out") == {f"{ROCBLAS}/{name}": home for name, (_, home) in files.items()}
    report = archsplit_json("split", tree, "--dry-run")
    assert [os.path.basename(left["path"]) for left in report["originals"][0]["left"]] == [
        "hipblasltTransform.hsaco",
        "TensileLibrary_a_gfx900.hsaco",
        "TensileLibrary_b_gfx900.co",
    ]
    assert "TensileLibrary_a_gfx900.hsaco is named for gfx900 but holds code for gfx1030" in report["warnings"][0]


def test_no_link_is_left_dangling(tmp_path):
    files = {
        "TensileLibrary_a_gfx1030.dat": (b"a", "gfx10"),
        "TensileLibrary_a_gfx1031.dat": ("TensileLibrary_a_gfx1030.dat", "gfx10"),
        "TensileLibrary_b_gfx900.dat": (b"b", None),
        "default.dat": ("TensileLibrary_b_gfx900.dat", None),
        "TensileLibrary_c_gfx906.dat": (b"c", None),
        "TensileLibrary_c_gfx1100.dat": (f"/{ROCBLAS}/TensileLibrary_c_gfx906.dat", "gfx11"),
        "TensileLibrary_d_gfx908.dat": (b"d", None),
        "TensileLibrary_e_gfx942.dat": (b"e", "gfx9"),
        "gfx1200/TensileLibrary_f.dat": (b"f", "gfx12"),
        "gfx1201": ("gfx1200", "gfx12"),
        "gfx803/TensileLibrary_g.dat": (b"g", None),
        "default": ("gfx803", None),
    }
    tree = make_tree(tmp_path / "tree", {f"{ROCBLAS}/{name}": content for name, (content, _) in files.items()})
    for old, new, home in (
        ("TensileLibrary_d_gfx908.dat", "TensileLibrary_d_gfx1010.dat", None),
        ("TensileLibrary_e_gfx942.dat", "TensileLibrary_e_gfx950.dat", "gfx9"),
    ):
        os.link(tree / ROCBLAS / old, tree / ROCBLAS / new)
        files[new] = (None, home)
    expected = {f"{ROCBLAS}/{name}": home for name, (_, home) in files.items()}
    assert homes(tree, tmp_path / "out", "--version-suffix", "") == expected
    # Where the common package has a link for each moved file, it keeps the original's links too.
    links = dict.fromkeys(path for path in expected if (tree / path).is_symlink())
    assert homes(tree, tmp_path / "linked") == expected | links
    archsplit("join", "out", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)
