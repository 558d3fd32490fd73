"""Baselines, and the gaps that they excuse."""

import json
import shutil

import pytest

from tests.support import build, formats, mirror, stored
from tests.support.checking import findings, verdicts
from tests.support.hosts import library_around
from tests.support.loading import split_trees
from tests.support.packages import make_tree
from tests.support.shell import LIBDIR, archsplit, archsplit_json, validated

LIBRARY, BOTH = f"{LIBDIR}/libsample.so.1", "gfx900 gfx1030"
ONLY_REGRESSIONS = ["--baseline", "base.json", "--only-regressions"]


@pytest.mark.parametrize("listed", [[], ["--gpu", "gfx900"]])
def test_a_build_without_gpu_code_does_not_empty_the_baseline(tmp_path, listed):
    archsplit("check", build.hip_library(BOTH), "--write-baseline", "base.json")
    before = (tmp_path / "base.json").read_bytes()
    (tmp_path / "empty").mkdir()
    result = archsplit("check", "empty", *listed, "--write-baseline", "base.json", status=1)
    assert "base.json is not written" in result.stderr
    assert (tmp_path / "base.json").read_bytes() == before


def test_baseline(tmp_path):
    before = build.hip_library("gfx900 gfx1030")
    archsplit("check", before, "--write-baseline", "base.json")
    assert validated((tmp_path / "base.json").read_text(), "baseline")["kernels"] == [
        {"gpus": ["gfx900", "gfx1030"], "names": ["offset", "scale"]}
    ]
    renamed_and_wider = build.hip_library("gfx900 gfx1030 gfx1100", name="libsample.so.2")
    for same in (before, renamed_and_wider, split_trees(before, tmp_path / "out")):
        archsplit("check", same, "--baseline", "base.json")
    assert (
        findings(build.hip_library("gfx900"), "--baseline", "base.json")
        == "base.json: gfx1030 is lost: it was native, and is now not-covered"
    )
    report = archsplit("check", build.hip_library("gfx900"), "--baseline", "base.json", status=1).stdout
    assert "write the baseline again" in report
    assert "gfx900 lost 1 kernel: offset" in findings(
        build.link(build.hip_object("scale", "gfx900 gfx1030")), "--baseline", "base.json"
    )
    for text in ("", "[]", '{"schema": 2}', '{"schema": 3}', '{"schema": 1, "gpus": {"a": 1}}'):
        (tmp_path / "bad.json").write_text(text)
        assert "bad.json: " in archsplit("check", before, "--baseline", "bad.json", status=2).stderr


def test_growth_since_the_baseline(tmp_path):
    tree = make_tree(tmp_path / "tree", {LIBRARY: build.hip_library("gfx900")})
    (tmp_path / "archsplit.toml").write_text('[check.budgets]\ngfx9 = "+10%"')
    archsplit("check", tree, "--write-baseline", "base.json")
    archsplit("check", tree, "--baseline", "base.json")
    make_tree(tree, {LIBRARY: build.hip_library("gfx900 gfx906")})
    assert "10% over the baseline" in findings(tree, "--baseline", "base.json")


def test_only_regressions_excuses_what_was_recorded_and_nothing_else(tmp_path):
    archsplit("check", build.two(), "--write-baseline", "base.json", status=1)
    archsplit("check", build.two(), "--baseline", "base.json", status=1)
    scale, offset = build.hip_object("scale", BOTH), build.hip_object("offset", "gfx900")
    reordered_and_renamed = build.link(offset, scale, name="libsample.so.2")
    for same in (build.two(), reordered_and_renamed, split_trees(build.two(), tmp_path / "out")):
        assert verdicts(same, *ONLY_REGRESSIONS, status=0) == {"gfx900": "native", "gfx1030": "partial"}

    with_a_new_gap = build.link(scale, offset, build.hip_object("guarded", BOTH))
    (row,) = archsplit_json("check", with_a_new_gap, *ONLY_REGRESSIONS, status=1)["files"]
    assert row["gpus"][1]["missing_kernels"] == ["_Z7guardedILi2EEvPf"]
    archsplit("check", build.two(), build.two(name="libother.so.1"), *ONLY_REGRESSIONS, status=1)
    archsplit("check", build.two(), "--gpu", "gfx900,gfx1030,gfx1100", *ONLY_REGRESSIONS, status=1)
    assert "needs --baseline" in archsplit("check", build.two(), "--only-regressions", status=2).stderr

    archsplit("check", build.two(), *ONLY_REGRESSIONS, "--write-baseline", "next.json")
    assert (tmp_path / "next.json").read_text() == (tmp_path / "base.json").read_text()


def test_a_gpu_that_one_file_never_covered_can_still_lose_kernels():
    narrow = build.link(build.hip_object("offset", "gfx900"), name="libnarrow.so.1")
    wide = [
        build.link(*(build.hip_object(source, BOTH) for source in sources))
        for sources in (["scale", "guarded"], ["scale"])
    ]
    archsplit("check", narrow, wide[0], "--write-baseline", "base.json", status=1)
    assert "gfx1030 lost 1 kernel: always" in findings(narrow, wide[1], *ONLY_REGRESSIONS)


@pytest.mark.fast
def test_data_gaps_and_unread_files_are_recorded_too(tmp_path):
    tree = stored.package(tmp_path / "tree", {"usr/blas.kpack": b"KPAK"})
    archsplit("check", tree, "--write-baseline", "base.json", status=1)
    assert "blas.kpack is not read" in archsplit("check", tree, *ONLY_REGRESSIONS).stderr
    make_tree(tree, {"usr/fft.kpack": b"KPAK"}, name=None)
    assert findings(tree, *ONLY_REGRESSIONS).startswith("usr/fft.kpack: not read")


def test_a_baseline_of_version_1_still_works(tmp_path):
    kernels = [{"gpus": ["gfx900"], "names": ["offset"]}, {"gpus": ["gfx900", "gfx1030"], "names": ["scale"]}]
    document = {"schema": 1, "gpus": {"gfx900": "native", "gfx1030": "partial"}, "sizes": {}, "kernels": kernels}
    (tmp_path / "base.json").write_text(json.dumps(document))
    assert "only each GPU's worst verdict" in archsplit("check", build.two(), *ONLY_REGRESSIONS).stderr
    assert "gfx1030 lost 1 kernel: scale" in findings(build.hip_library("gfx900", BOTH), *ONLY_REGRESSIONS)


def test_cublas_s_baseline_is_small_and_still_names_what_is_lost(tmp_path):
    # Under its own name, archsplit's list excuses its gaps.
    fat = shutil.copy(next(mirror.unpacked("trixie", "libcublas12").rglob("libcublas.so.12")), "libblas.so.12")
    report = archsplit("check", fat, "--write-baseline", "base.json", status=1).stdout
    assert len(report) < 8000
    assert "packed_kernels" in validated((tmp_path / "base.json").read_text(), "baseline")
    assert (tmp_path / "base.json").stat().st_size < 50_000
    archsplit("prune", fat, "--gpu", "sm_90", "-o", "pruned/")
    assert "sm_80 is lost" in findings("pruned", *ONLY_REGRESSIONS)


@pytest.mark.fast
def test_gaps_without_kernels_are_counted(tmp_path):
    def write(*capabilities):
        fatbins = (formats.make_fatbin([(2, capability, 0, bytes(8))]) for capability in capabilities)
        (tmp_path / "k.fatbin").write_bytes(b"".join(fatbins))
        return ["k.fatbin", "--gpu", "8.7"]

    # On a Jetson the first is uncertain, and the second has nothing.
    archsplit("check", *write(86, 90), "--write-baseline", "base.json", status=1)
    archsplit("check", *write(86, 90), *ONLY_REGRESSIONS)
    archsplit("check", *write(86, 90, 90), *ONLY_REGRESSIONS, status=1)


def test_pruning_is_no_regression_for_the_gpu_that_is_kept(tmp_path):
    """Here only the code names the kernels, so a container that is emptied has none to be known by."""
    sources = (("scale", BOTH), ("offset", "gfx900"))
    containers = [formats.section_bytes(build.hip_object(*each), ".hip_fatbin") for each in sources]
    fat = library_around(tmp_path, containers)
    archsplit("check", fat, "--gpu", "gfx1030", "--write-baseline", "base.json", status=1)
    archsplit("prune", fat, "--gpu", "gfx1030", "-o", f"pruned/{fat.name}")
    archsplit("check", f"pruned/{fat.name}", "--gpu", "gfx1030", *ONLY_REGRESSIONS)

    (tmp_path / "worse").mkdir()
    worse = library_around(tmp_path / "worse", [*containers, formats.make_bundle({})])
    archsplit("check", worse, "--gpu", "gfx1030", *ONLY_REGRESSIONS, status=1)
