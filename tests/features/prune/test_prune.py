"""`prune`, judged by the HIP runtime, nvprune and the linker."""

import hashlib
import os

import pytest

from tests.support import build, formats, mirror
from tests.support.judges import by_bundler, extracted, inspected
from tests.support.linking import FLAGS, complaints, host, start
from tests.support.loading import bundles, hip_picks, load, load_cublas, load_cuda, only
from tests.support.packages import control_of, files_of, make_deb, make_tree
from tests.support.shell import LIBDIR, archsplit, run

ROCBLAS = f"{LIBDIR}/rocblas/library"


def pruned(source, gpus, tmp_path):
    output = tmp_path / "pruned" / gpus / source.name
    archsplit("prune", source, "--gpu", gpus, "-o", output)
    return output


@pytest.mark.parametrize("name", ["librocrand1", pytest.param("librocsparse0", marks=pytest.mark.corpus)])
def test_real_hip_libraries(tmp_path, name):
    fat = max(mirror.unpacked("bookworm", name).rglob("*.so.*"), key=lambda path: path.lstat().st_size)
    small = pruned(fat, "gfx1030", tmp_path)
    assert hip_picks("5.2", small, "gfx1030").picks == hip_picks("5.2", fat, "gfx1030").picks
    code = sum(int(line.rpartition("=")[2]) for line in run("roc-obj-ls", fat).stdout.splitlines() if "gfx1030" in line)
    assert small.stat().st_size <= fat.stat().st_size - formats.section_place(fat, ".hip_fatbin")[2] + code + (3 << 20)
    assert "archsplit" not in run("readelf", "-dW", "--dyn-syms", small).stdout


def test_cublas_keeps_its_lower_minor_code(tmp_path):
    fat = mirror.unpacked("trixie", "libcublas12") / LIBDIR / "libcublas.so.12.4.5.8"
    small = pruned(fat, "8.6", tmp_path)
    assert inspected(small) == {"sm_80": 77, "sm_86": 118}
    assert [formats.cuda_pick(c, 86) for c in load_cublas(small)] == [
        formats.cuda_pick(c, 86) for c in load_cublas(fat)
    ]


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
@pytest.mark.parametrize(
    ("kind", "flags"), [("library", "plain"), ("library", "relr"), ("pie", "all"), ("exec", "plain")]
)
def test_hosts(tmp_path, arch, linker, kind, flags):
    fat = host(kind, linker, FLAGS[flags], arch)
    small = pruned(fat, "gfx1030", tmp_path)
    assert small.stat().st_size <= fat.stat().st_size - 65536
    assert complaints(small) <= complaints(fat)
    expected = only(start(fat, arch), "gfx1030")
    assert start(small, arch) == expected
    run("llvm-strip-19", small)
    assert start(small, arch) == expected


def test_a_wrapper_that_is_relocated_against_a_symbol(tmp_path):
    objects = [build.hip_object("scale", "gfx900 gfx1030", "-fgpu-rdc")]
    options = ["-shared", "--target=x86_64-linux-gnu", "--hip-link", "-fgpu-rdc", *build.offload("gfx900 gfx1030")]
    fat = build.built("librdc.so", *build.clang(), *options, build.hip_object("offset", "gfx900 gfx1030"), *objects)
    assert bundles(load(pruned(fat, "gfx900", tmp_path))) == only(bundles(load(fat)), "gfx900")


@pytest.mark.parametrize(("version", "codec"), [(1, "zlib"), (2, "zstd"), (3, "zstd")])
def test_a_compressed_bundle_keeps_its_version_and_gets_a_new_hash(tmp_path, version, codec):
    plain = formats.section_bytes(build.hip_object("scale", "gfx900 gfx1030"), ".hip_fatbin")
    (tmp_path / "k.co").write_bytes(formats.make_ccob(plain, version, codec))
    small = pruned(tmp_path / "k.co", "gfx900", tmp_path)
    data = small.read_bytes()
    assert data[:8] == (tmp_path / "k.co").read_bytes()[:8]
    assert data[: (20, 24, 32)[version - 1]].endswith(hashlib.md5(formats.uncompressed(data)).digest()[:8])
    assert by_bundler(small) == extracted("k.co", "--target", "gfx900")


@pytest.mark.parametrize("flags", [[], ["-rdc=true"]])
def test_objects_and_archives_agree_with_nvprune(tmp_path, flags):
    objects = (
        build.cuda_object("scale", "sm_80 sm_86 sm_90", *flags),
        build.cuda_object("offset", "sm_80 sm_90", *flags),
    )
    run("ar", "rcs", "libboth.a", *objects)
    for source in (*objects, tmp_path / "libboth.a"):
        run(build.cuda12_tool("nvprune"), *build.gencode("sm_80"), source, "-o", "theirs")
        assert extracted(pruned(source, "8.0", tmp_path)) == extracted("theirs")
    archive = pruned(tmp_path / "libboth.a", "8.6", tmp_path)
    assert inspected(archive) == {"sm_80": 1, "sm_86": 1}
    assert archive.stat().st_size < os.path.getsize("libboth.a") - (3000 if flags else 100_000)
    # Only the archive's index can lead the linker to these.
    wanted = ["-Xlinker=-u,sample_scale,-u,sample_offset", *build.gencode("sm_86")]
    linked = build.nvcc("libk.so", "-shared", *wanted, archive)
    assert load_cuda(linked).stdout == "42\n"


def test_a_hip_object_still_links(tmp_path):
    run("ld", "-r", *(build.hip_object(name, "gfx900 gfx1030") for name in ("scale", "offset")), "-o", "both.o")
    linked = build.link(pruned(tmp_path / "both.o", "gfx1030", tmp_path))
    assert (
        hip_picks("5.2", linked, "gfx1030").picks
        == hip_picks("5.2", build.hip_library("gfx900 gfx1030"), "gfx1030").picks
    )


@pytest.mark.parametrize("kind", ["tree", "deb"])
def test_shared_data_files_survive(tmp_path, kind):
    names = {
        "TensileLibrary_fallback.dat": b"shared",
        "TensileLibrary_gfx900.dat": b"a",
        "TensileLibrary_gfx1030.dat": b"b",
        "TensileLibrary_gfx906.dat": b"c",
        "gfx908/TensileManifest.txt": b"d",
    }
    files = {
        f"{ROCBLAS}/{name}": content for name, content in (names | {"default.dat": "TensileLibrary_gfx906.dat"}).items()
    }
    tree = make_tree(
        tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two(), **files}, X_ROCm_GPU_Architecture="gfx900 gfx1030"
    )
    result = archsplit("prune", tree if kind == "tree" else make_deb(tree), "--gpu", "gfx1030", "-o", f"small.{kind}")
    assert "gfx1030: partial: it has code in 1 of 2 containers" in result.stderr
    if kind == "deb":
        run("dpkg-deb", "-R", "small.deb", "small.tree")
        run("md5sum", "-c", "DEBIAN/md5sums", cwd="small.tree")
    assert {os.path.basename(path) for path in files_of(tree) - files_of(tmp_path / "small.tree")} == {
        "TensileLibrary_gfx900.dat",
        "TensileManifest.txt",
    }
    assert control_of(tmp_path / "small.tree")["X-ROCm-GPU-Architecture"] == "gfx1030"


def test_errors(two_trees, tmp_path):
    for source, message in (
        (build.two(), "no code for gfx1100; the targets present are gfx900 gfx1030"),
        (build.mock_runtime(), "no GPU code found"),
        (two_trees / "libsample1", "already split"),
    ):
        assert message in archsplit("prune", source, "--gpu", "gfx900,gfx1100", "-o", "a/b", status=2).stderr
        assert os.listdir() == []
    assert "exists already" in archsplit("prune", build.two(), "--gpu", "gfx900", "-o", build.two(), status=2).stderr


@pytest.mark.parametrize("gpus", ["8.0;8.6+PTX", "80-real;86-virtual", "sm_80,compute_86", "Ampere"])
def test_ptx_that_the_list_asks_for_is_kept(gpus):
    archsplit("prune", build.cuda_library("sm_80 sm_86 compute_80 compute_86"), "--gpu", gpus, "-o", "pruned.so")
    assert archsplit("inspect", "pruned.so", "--targets").stdout.split() == ["sm_80", "sm_86", "compute_86"]
    without = archsplit("prune", build.cuda_library("sm_80 sm_90"), "--gpu", gpus, "-o", "without.so")
    assert "has no PTX for sm_86" in without.stderr


def test_a_set_of_gpus_needs_code_for_only_one():
    assert "no code for gfx1031" in archsplit("prune", build.two(), "--gpu", "gfx103X", "-o", "pruned.so").stderr
    assert "no code for gfx1100" in archsplit("prune", build.two(), "--gpu", "gfx110X", "-o", "none", status=2).stderr


def test_ptx_that_an_earlier_run_took_cannot_be_asked_for(tmp_path):
    tree = make_tree(tmp_path / "tree", {"libk.so": build.cuda_library("sm_80 sm_89 compute_89")}, name=None)
    for gpu in ("8.9+PTX", "8.9+PTX", "8.9"):
        archsplit("prune", tree, "--in-place", "--gpu", gpu)
    said = archsplit("prune", tree, "--in-place", "--gpu", "8.9+PTX", status=2).stderr
    assert "for sm_89+PTX libk.so has lost its code" in said
