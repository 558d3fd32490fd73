"""The large real packages. `make test-corpus` runs these."""

import filecmp
import re
import shutil
from collections import Counter

import pytest

from tests.support import build, formats, mirror
from tests.support.judges import by_bundler, by_cuobjdump, by_roc_obj_ls, counts, extracted, inspected, sha256
from tests.support.loading import families_of, hip_picks, install, load_cuda, split_trees
from tests.support.packages import control_of
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, archsplit_json, run

pytestmark = pytest.mark.corpus
ROCM = ["bookworm/librocsparse0", "trixie/librocrand1", "trixie/librocblas0", "sid/librocblas4"]
CUDA = ["trixie/libmagma-sparse2", "sid/libmagma-sparse2", "sid/libcublaslt12"]
WITH_DATA = ["trixie/librocblas0", "sid/librocblas4", "sid/libhipblaslt1"]


@pytest.fixture(autouse=True)
def _free_the_disk(tmp_path):
    yield
    shutil.rmtree(tmp_path)
    tmp_path.mkdir()


def tree_of(name):
    return mirror.unpacked(*name.split("/"))


def library_of(name):
    return mirror.library(*name.split("/"))


def paths_in(tree):
    return {str(path.relative_to(tree)) for path in tree.glob("usr/**/*") if not path.is_dir()}


@pytest.mark.parametrize("name", [*ROCM, *CUDA, "sid/libhipblaslt1"])
def test_splits_and_joins(tmp_path, name):
    split_trees(mirror.deb(*name.split("/")), tmp_path / "out")
    archsplit("join", "out", "-o", "back")
    assert run("diff", "-r", "--no-dereference", "back", tree_of(name)).stdout == ""


@pytest.mark.parametrize("name", ROCM)
def test_agrees_with_roc_obj_ls(name):
    expected = by_roc_obj_ls(library_of(name))
    assert extracted(library_of(name)) == expected
    assert inspected(library_of(name)) == counts(expected)


@pytest.mark.parametrize("name", CUDA)
def test_agrees_with_cuobjdump(name):
    """cuobjdump does not see the containers that cuBLASLt embeds in its data."""
    expected = by_cuobjdump(build.cuda12_tool("cuobjdump"), library_of(name))
    (row,) = archsplit_json("inspect", library_of(name))["files"]
    embedded = {target["id"]: target["objects"] for target in (row.get("embedded") or {"targets": []})["targets"]}
    ours = extracted(library_of(name))
    assert expected <= ours
    assert counts(ours - expected) == embedded
    assert inspected(library_of(name)) == counts(expected)


@pytest.mark.parametrize("name", WITH_DATA)
def test_data_files_agree_with_llvm(name):
    """Every tenth file where there are many: readelf names a code object's GPU, and the bundler a bundle's."""
    files = sorted([*tree_of(name).rglob("*.co"), *tree_of(name).rglob("*.hsaco")])
    for file in files[:: 10 if len(files) > 100 else 1]:
        header = run("llvm-readelf-22", "-h", file, status=None).stdout
        if found := re.search(r"Flags:.*?(gfx\w+)", header):
            ours = Counter((target.partition(":")[0], digest) for target, digest in extracted(file))
            assert ours == {(found[1], sha256(file.read_bytes())): 1}
        else:
            assert extracted(file) == by_bundler(file) != {}


@pytest.mark.parametrize("name", WITH_DATA)
def test_a_family_and_common_hold_every_file_that_its_gpus_open(tmp_path, name):
    original, trees = paths_in(tree_of(name)), split_trees(tree_of(name), tmp_path / "out")
    assert Counter(path for tree in trees.iterdir() for path in paths_in(tree) & original) == Counter(original)
    common = trees / name.partition("/")[2]
    for family in families_of(trees):
        package = trees / f"{common.name}-{family}"
        gpus = control_of(package)["X-Archsplit-Gpus"].split()
        # Tensile opens the files that are named for the GPU, and those that are named for none.
        opened = {path for path in original if "gfx" not in path or any(re.search(rf"{g}\b", path) for g in gpus)}
        # The common package has a link in the place of every data file, which dangles without its family.
        root = tmp_path / family
        root.mkdir()
        run("cp", "-al", f"{common}/.", f"{package}/.", root)
        assert opened == {path for path in original if (root / path).exists()}
        assert all(filecmp.cmp(root / path, tree_of(name) / path, shallow=False) for path in opened if "gfx" in path)


def test_cufft_is_read_but_stays_whole():
    (row,) = archsplit_json("inspect", library_of("sid/libcufft11"))["files"]
    assert (row["embedded"]["containers"], row["embedded"]["sections"]) == (17607, [".data"])
    assert extracted(library_of("sid/libcufft11")).total() == 1 + sum(t["objects"] for t in row["embedded"]["targets"])
    assert ".nvFatBinSegment" in archsplit("split", tree_of("sid/libcufft11"), "-o", "out", status=2).stderr


def test_cublaslt_with_all_families_is_the_original(tmp_path):
    split = install(split_trees(tree_of("sid/libcublaslt12"), tmp_path / "out"), tmp_path / "root")
    assert b"".join(load_cuda(split).containers) == formats.section_bytes(library_of("sid/libcublaslt12"), ".nv_fatbin")


def test_rocsparse(tmp_path):
    deb, fat = (
        mirror.deb("bookworm", "librocsparse0"),
        tree_of("bookworm/librocsparse0") / LIBDIR / "librocsparse.so.0.1",
    )
    peak_kib = run(
        "/usr/bin/time", "-f", "%M", *ARCHSPLIT, "split", deb, "-o", "out", "--format", "tree", "--no-loader"
    ).stderr
    assert int(peak_kib) <= 300 << 10

    def installed(suffix):
        return 1024 * int(control_of(tmp_path / f"out/librocsparse0{suffix}")["Installed-Size"])

    assert installed("") <= fat.stat().st_size - formats.section_place(fat, ".hip_fatbin")[2] + 2**20
    listing = run("roc-obj-ls", fat).stdout
    for family in ("gfx8", "gfx9", "gfx10"):
        assert installed(f"-{family}") <= 1.02 * sum(map(int, re.findall(rf"--{family}.*size=(\d+)", listing)))
    split = install(tmp_path / "out", tmp_path / "root", ["gfx10"])
    assert hip_picks("5.2", split, "gfx1030").picks == hip_picks("5.2", fat, "gfx1030").picks


@pytest.mark.parametrize("package", ["librocrand1", "librocblas5"])
def test_rocm_7(tmp_path, package):
    deb, fat = mirror.deb("experimental", package), mirror.library("experimental", package)
    assert "compressed bytes" not in archsplit("split", deb, "-o", "out", "--format", "tree", "--no-loader").stderr
    archsplit("join", "out", "-o", "back")
    assert run("diff", "-r", "--no-dereference", "back", tree_of(f"experimental/{package}")).stdout == ""
    shutil.rmtree("back")
    for family, gpu in (("gfx9", "gfx90a:sramecc+:xnack-"), ("gfx10", "gfx1030"), ("gfx12", "gfx1201")):
        split = install(tmp_path / "out", tmp_path / "root", [family])
        picks = [hip_picks("7.2", library, gpu, needs=[package]).picks for library in (split, fat)]
        assert picks[0] == picks[1]


def test_debian_s_rocm_7_passes_for_the_gpus_that_it_is_built_for():
    packages = ["librocrand1", "librocblas5", "libhipblaslt1", "librccl1", "librocfft0", "libmiopen1"]
    rows = archsplit_json("check", *(mirror.deb("experimental", package) for package in packages), status=1)["files"]
    failing = [(row["package"], cell) for row in rows for cell in row["gpus"] if not cell["passed"]]
    # RCCL's host code registers kernels for one FP8 type, and some GPUs' code was compiled for another.
    assert {package for package, _ in failing} == {"librccl1"}
    assert all("__hip_fp8_e" in kernel for _, cell in failing for kernel in cell["missing_kernels"])
