"""Coverage verdicts, judged where they can be by the real HIP runtime."""

import re
import shutil

import pytest

from tests.support import build, formats, mirror
from tests.support.checking import cells, findings, verdicts
from tests.support.loading import hip_picks, install, split_trees
from tests.support.packages import edit_control, make_tree
from tests.support.shell import LIBDIR, archsplit, archsplit_json, run

LIBRARY, ROCBLAS = f"{LIBDIR}/libsample.so.1", f"{LIBDIR}/rocblas/library"


def test_rocrand():
    deb = mirror.deb("bookworm", "librocrand1")
    assert set(verdicts(deb, status=0).values()) == {"native"}
    found = cells(deb, "--gpu", "GFX1030;gfx1031", "--gpu", "gfx90c")
    assert [(gpu, cell["passed"]) for gpu, (cell,) in found.items()] == [
        ("gfx90c", False),
        ("gfx1030", True),
        ("gfx1031", False),
    ]
    for gpu, version in (("gfx1031", "10.3.0"), ("gfx90c", "9.0.0")):
        build_hint, override = found[gpu][0]["ways_out"]
        assert build_hint == f"build with --offload-arch={gpu}"
        assert override.startswith(f"HSA_OVERRIDE_GFX_VERSION={version} ")
    assert verdicts(deb, "--gpu", "gfx1031", "--profile", "debian-5.7", status=0) == {"gfx1031": "compatible"}


def test_partial_coverage_and_its_excuse(tmp_path):
    report = archsplit("check", build.two(), status=1).stdout
    for words in ("1 of 2 containers", "missing kernels: offset", "container 1 has gfx900", "--offload-arch=gfx1030"):
        assert words in report
    assert verdicts(build.two(), "--allow", "partial", status=0) == {"gfx900": "native", "gfx1030": "partial"}
    (tmp_path / "archsplit.toml").write_text(report[report.index("[[check") :].partition("\n\n")[0])
    result = archsplit("check", build.two())
    assert ("partial (excused)" in result.stdout, result.stderr) == (True, "")
    archsplit("check", build.hip_library("gfx900", "gfx900 gfx1030"), status=1)
    assert "known-gaps[1] is no longer needed" in archsplit("check", build.hip_library("gfx900 gfx1030")).stderr


def test_cublas_s_gaps_can_be_excused_with_the_printed_lines(cublas_trees, tmp_path):
    archsplit("check", cublas_trees)
    # Under its own name, archsplit's list excuses them.
    fat = shutil.copy(next(mirror.unpacked("trixie", "libcublas12").rglob("libcublas.so.12")), "libblas.so.12")
    document = archsplit_json("check", fat, status=1)
    assert {len(cell["gaps"]) for cell in document["files"][0]["gpus"]} == {4, 5, 6}
    (tmp_path / "archsplit.toml").write_text(document["known_gaps_toml"])
    assert archsplit("check", fat).stderr == ""


@pytest.mark.parametrize(
    ("entries", "gpu", "verdict"),
    [
        ([(2, 52, 0)], "8.6", "not-covered"),
        ([(2, 52, 0), (1, 52, 0)], "8.6", "jit"),
        ([(2, 80, 0)], "8.6", "compatible"),
        ([(2, 86, 0)], "8.0", "not-covered"),
        ([(2, 86, 0)], "8.7", "uncertain"),
        ([(2, 87, 0)], "8.9", "not-covered"),
        ([(2, 100, 0)], "12.0", "not-covered"),
        ([(1, 90, 0x100000)], "10.0", "not-covered"),
        ([(2, 120, 0x100000)], "12.1", "not-covered"),
        ([(2, 120, 0x200000)], "12.1", "compatible"),
        ([(1, 100, 0x200000)], "12.0", "not-covered"),
        ([(2, 101, 0)], "11.0", "uncertain"),
        ([(2, 80, 0)], "gfx900", "not-covered"),
    ],
)
def test_nvidia_rules(tmp_path, entries, gpu, verdict):
    (tmp_path / "k.fatbin").write_bytes(formats.make_fatbin([(*entry, bytes(8)) for entry in entries]))
    assert list(verdicts("k.fatbin", "--gpu", gpu, status=int(verdict != "compatible")).values()) == [verdict]
    archsplit("check", "k.fatbin", "--gpu", gpu, "--allow", verdict)


def test_the_container_that_nvcc_adds_when_it_links_is_no_gap():
    library = build.nvcc("libk.so", "-shared", build.cuda_object("offset", "sm_80 sm_90"))
    assert "sm_75" in archsplit("inspect", library, "--targets").stdout
    assert verdicts(library, status=0) == {"sm_80": "native", "sm_90": "native"}


SRAMECC = ("gfx906", "gfx908", "gfx90a")
GPUS = ["gfx803", "gfx1030", "gfx1031", "gfx1032", "gfx1034", "gfx1035", "gfx1100", "gfx1102"]
GPUS += [f"{name}:xnack-" for name in ("gfx900", "gfx902", "gfx904", "gfx90c", "gfx1010", "gfx1012")]
GPUS += [f"{name}:sramecc+:xnack-" for name in SRAMECC] + ["gfx90a:sramecc+:xnack+", "gfx906:sramecc-:xnack-"]
SAMPLES = [
    ("gfx900 gfx1030", "gfx900"),
    ("gfx803 gfx906:sramecc- gfx90a:xnack+ gfx1010 gfx1035", None),
    ("gfx908:xnack- gfx90a gfx90c gfx1031", None),
]
NEWER_SAMPLES = [
    ("gfx9-generic gfx10-3-generic gfx1100", None),
    ("gfx10-1-generic gfx11-generic gfx90a", None, "--offload-compress"),
]


@pytest.mark.parametrize(
    ("runtime", "sample"),
    [
        *((runtime, sample) for runtime in ("5.2", "5.7") for sample in SAMPLES),
        *(pytest.param("6.4", sample, marks=pytest.mark.corpus) for sample in SAMPLES + NEWER_SAMPLES),
    ],
)
def test_agrees_with_the_hip_runtime(runtime, sample):
    # HIP 5.2 predates gfx11.
    gpus = [gpu for gpu in GPUS if runtime != "5.2" or not gpu.startswith("gfx11")]
    library, profile = build.hip_library(*sample), "debian-5.7" if runtime == "5.7" else "stock"
    ours = {gpu: row[0]["passed"] for gpu, row in cells(library, "--gpu", ",".join(gpus), "--profile", profile).items()}
    statuses = {gpu: hip_picks(runtime, library, gpu, status=None).returncode for gpu in gpus}
    assert 2 not in statuses.values()
    if "gfx9-generic" in sample[0]:
        # This runtime loads it on gfx906, but HIP 7.2 does not, so `check` must not pass it.
        for gpu in (gpu for gpu in gpus if gpu.startswith("gfx906")):
            assert (ours.pop(gpu), statuses.pop(gpu)) == (False, 0)
    assert ours == {gpu: status == 0 for gpu, status in statuses.items()}
    assert len(ours) >= 15


def test_what_depends_on_the_runtime_or_the_board_is_uncertain():
    library = build.hip_library("gfx906:sramecc+ gfx90a:xnack+ gfx11-generic")
    assert verdicts(library, "--gpu", "gfx906,gfx1151,gfx1152") == {
        "gfx906": "uncertain",
        "gfx1151": "compatible",
        "gfx1152": "uncertain",
    }
    assert "HSA_XNACK=1" in cells(library, "--gpu", "gfx90a")["gfx90a"][0]["ways_out"][1]
    archsplit("check", library)


def test_data_missing(tmp_path):
    files = {LIBRARY: build.hip_library("gfx906 gfx908"), f"{ROCBLAS}/TensileLibrary_lazy_gfx908.dat": b"a"}
    tree = make_tree(tmp_path / "tree", files | {"usr/share/rccl/tuner/rccl_tuner_gfx908.csv": b"a"})
    assert "gfx906: code present, data missing" in archsplit("check", tree, status=1).stdout
    make_tree(tree, {f"{ROCBLAS}/TensileLibrary_Type_SS_gfx906.dat": b"a"})
    assert "there is no TensileLibrary_lazy_gfx906" in archsplit("check", tree, status=1).stdout
    make_tree(tree, {f"{ROCBLAS}/TensileLibrary_lazy_gfx906.dat": b"a"})
    assert verdicts(tree, status=0)["gfx906"] == "native native data-missing"
    wrong = build.hip_object("offset", "gfx906:xnack+", "--cuda-device-only", "--no-gpu-bundle-output")
    make_tree(tree, {f"{ROCBLAS}/TensileLibrary_a_gfx906-xnack+.hsaco": wrong})
    assert "holds code for gfx906:xnack+ only" in archsplit("check", tree, status=1).stdout


def test_where_the_expected_gpus_come_from(tmp_path):
    def expected(tree, *options):
        (row,) = archsplit_json("check", tree, *options, status=None)["expected"]
        return " ".join(row["gpus"]), row["source"]

    assert expected(make_tree(tmp_path / "a", {LIBRARY: build.two()})) == ("gfx900 gfx1030", "the targets found")
    tree = make_tree(tmp_path / "b", {LIBRARY: build.two()}, X_Rocm_Gpu_Architecture="gfx803 gfx900")
    assert expected(tree) == ("gfx803 gfx900", "X-ROCm-GPU-Architecture")
    (tmp_path / "archsplit.toml").write_text("[check]\ngpus = 'gfx906'\n[package.libsample1.check]\ngpus = 'gfx908'")
    assert expected(tree) == ("gfx908", "archsplit.toml")
    assert expected(tree, "--gpu", "gfx90a") == ("gfx90a", "--gpu")


def test_vendors_are_not_held_against_each_other():
    assert verdicts(build.hip_library("gfx900"), build.cuda_library("sm_80"), status=0) == {
        "gfx900": "native",
        "sm_80": "native",
    }


def test_exact():
    assert findings(build.two(), "--gpu", "gfx900", "--exact").endswith("nobody asked for gfx1030")
    assert findings(build.cuda_library("sm_80 sm_90"), "--gpu", "8.6,9.0", "--exact", status=0) == ""


def test_no_gpu_code_never_passes_in_silence():
    assert findings(build.mock_runtime(), "--gpu", "gfx900").endswith("no GPU code found")
    assert "has no GPU code" in archsplit("check", build.mock_runtime(), build.hip_library("gfx900")).stderr


@pytest.mark.parametrize(
    "arguments", [["--gpu", "radeon"], ["--gpu", ""], ["--allow", "all"], ["--baseline", "absent"]]
)
def test_bad_usage(arguments):
    assert archsplit("check", build.two(), *arguments, status=2).stdout == ""


def test_split_output_has_the_fat_librarys_verdicts(two_trees, rocrand_debs, tmp_path):
    assert verdicts(two_trees) == verdicts(install(two_trees, tmp_path / "root")) == verdicts(build.two())
    archsplit("check", rocrand_debs)
    only_gfx9 = [two_trees / "libsample1", two_trees / "libsample1-gfx9"]
    archsplit("check", *only_gfx9, "--gpu", "gfx900")
    assert cells(*only_gfx9)["gfx1030"][0]["ways_out"][0] == "install libsample1-gfx10"
    assert "common package libsample1 is not among" in findings(two_trees / "libsample1-gfx9")


SPLIT_FAULTS = {
    "foreign pack": (
        lambda out: shutil.copy(
            next(split_trees(build.two("-DANSWER=43"), out.with_name("other")).rglob("gfx10.pack")),
            next(out.rglob("gfx10.pack")),
        ),
        "another build",
    ),
    "swapped pack": (
        lambda out: shutil.copy(next(out.rglob("gfx9.pack")), next(out.rglob("gfx10.pack"))),
        "gfx1030 needs gfx1030",
    ),
    "no pack": (lambda out: next(out.rglob("gfx10.pack")).unlink(), "missing from libsample1-gfx10"),
    "claimed twice": (
        lambda out: edit_control(out / "libsample1-gfx10", "Gpus: gfx1030", "Gpus: gfx1030 gfx900"),
        "claimed by",
    ),
    "cycle": (lambda out: edit_control(out / "libsample1-gfx9", "Recommends", "Depends"), "cycle"),
    "version": (lambda out: edit_control(out / "libsample1-gfx9", "Version: 1", "Version: 2"), "Version differs"),
    "metapackage": (
        lambda out: edit_control(out / "libsample1-all", "libsample1-gfx10 (", "other ("),
        "Depends lacks libsample1-gfx10",
    ),
    "loader": (lambda out: edit_control(out / "libsample1", "libarchsplit1", "libc6"), "lacks libarchsplit1"),
}


@pytest.mark.parametrize("fault", SPLIT_FAULTS)
def test_the_split_itself_is_checked(two_trees, tmp_path, fault):
    damage, message = SPLIT_FAULTS[fault]
    damage(shutil.copytree(two_trees, tmp_path / "out"))
    assert message in findings("out", "--gpu", "gfx900")


@pytest.mark.parametrize("split", [False, True])
def test_budgets(rocrand_trees, tmp_path, split):
    source = rocrand_trees if split else mirror.unpacked("bookworm", "librocrand1")
    (tmp_path / "archsplit.toml").write_text('[check.budgets]\n"gfx*" = "2 MiB"\ncommon = "13MiB"\ntypo = 1')
    assert re.fullmatch(
        r"librocrand1-gfx9: it (would install|installs) 8.. MiB, over its budget of 2.0 MiB", findings(source)
    )
    (tmp_path / "archsplit.toml").write_text('[check.budgets]\nlibrocrand1 = "20 MB"\ntypo = 1')
    assert "'typo' matches no package" in archsplit("check", source, status=0 if split else 1).stderr


def test_headroom(tmp_path):
    library = build.hip_library("gfx900 gfx1030")
    (row,) = archsplit_json("check", library)["headroom"]
    end = sum(formats.section_place(library, ".bss")[::2])
    largest = max(target["bytes"] for target in archsplit_json("inspect", library)["files"][0]["targets"])
    assert (row["bytes"], row["spare_targets"]) == (2**31 - end, (2**31 - end) // largest)
    (tmp_path / "archsplit.toml").write_text("[check]\nspare-targets = 1000000")
    assert "would fit below 2 GiB" in findings(library)
    (tmp_path / "last.ld").write_text("SECTIONS { .hip_fatbin : { *(.hip_fatbin) } } INSERT AFTER .bss;")
    last = build.link(build.hip_object("scale", "gfx900"), f"-Wl,-T,{tmp_path}/last.ld")
    assert "linked last" in archsplit("check", last, "--all").stdout


@pytest.mark.parametrize(("spare_bytes", "is_shown"), [(1 << 30, False), (1 << 16, True)])
def test_headroom_is_printed_only_when_it_is_small(tmp_path, spare_bytes, is_shown):
    (tmp_path / "large.c").write_text(f"char large[{2**31 - spare_bytes}];")
    run("gcc", "-c", "-fPIC", "large.c")
    library = build.link(build.hip_object("scale", "gfx900"), tmp_path / "large.o")
    assert ("below the 2 GiB limit" in archsplit("check", library).stdout) == is_shown


def test_a_mistyped_gpu_is_pointed_out():
    library = build.hip_library("gfx900 gfx1030")
    assert "knows no GPU called gfx1003" in archsplit("check", library, "--gpu", "gfx1003", status=1).stderr
    assert not archsplit("check", library, "--gpu", "gfx1031", status=1).stderr


@pytest.mark.corpus
def test_hipblaslt_s_transform_lacks_nine_gpus():
    report = archsplit("check", mirror.deb("sid", "libhipblaslt1"), status=1).stdout
    assert re.findall(r"(\w+\.\w+) lacks (.*) GPUs", report) == [("hipblasltTransform.hsaco", "9 of 10")]


def test_generic_code_and_ptx_imply_gpus_only_for_their_own_file(tmp_path):
    generic = build.hip_library("gfx9-generic gfx11-generic", name="libgeneric.so.1")
    found = verdicts(generic, build.hip_library("gfx900"), status=0)
    assert (found["gfx900"], found["gfx1101"], "gfx1152" in found) == ("compatible native", "compatible", False)
    declared = make_tree(tmp_path / "tree", {"usr/libgeneric.so.1": generic}, X_Rocm_Gpu_Architecture="gfx11-generic")
    assert "not checked on gfx1152" in archsplit("check", declared).stderr
    assert verdicts(generic, "--gpu", "gfx906") == {"gfx906": "uncertain"}

    with_ptx = build.cuda_library("sm_90 compute_80")
    assert verdicts(with_ptx, build.cuda_library("sm_90", name="libb.so.1"), status=0) == {
        "sm_80": "jit",
        "sm_90": "native native",
    }
    assert verdicts(with_ptx, "--gpu", "80-virtual", status=0) == verdicts(with_ptx, "--gpu", "80") == {"sm_80": "jit"}
    assert verdicts(build.cuda_library("sm_90 compute_80", "sm_90"))["sm_80"] == "partial"


@pytest.mark.corpus
@pytest.mark.parametrize("package", ["librocsolver0", "libggml0-backend-cuda", "librocblas4", "libcufft11"])
def test_good_packages_pass_with_no_options(package):
    assert "Passed" in archsplit("check", mirror.deb("sid", package)).stdout


def test_a_long_report_is_shortened(tmp_path):
    tree = make_tree(tmp_path / "tree", {f"usr/lib{n}.so": build.two() for n in range(60)})
    short, whole = (archsplit("check", tree, *options, status=1).stdout for options in ([], ["--all"]))
    assert ("usr/lib0.so: partial on gfx1030" in short, len(short.splitlines()) < 60) == (True, True)
    assert whole.count("missing kernels: offset") == 60
