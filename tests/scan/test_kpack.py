"""A library that ROCm's kpack has split gives the answers of the fat one."""

import shutil
from pathlib import Path

import pytest

from tests.support import build, code_files, formats, kpack
from tests.support.checking import cells, findings, verdicts
from tests.support.judges import extracted, inspected
from tests.support.packages import make_deb, make_tree
from tests.support.shell import archsplit, archsplit_json, run

TARGETS = "gfx900 gfx90a:xnack+ gfx90a:xnack- gfx1030 gfx11-generic"
GPUS = ("--gpu", "gfx900,gfx906,gfx90a,gfx90a:xnack+,gfx1030,gfx1101")


def fat():
    """Its second container has no gfx1030."""
    return build.hip_library(TARGETS, TARGETS.replace(" gfx1030", ""), "-mcode-object-version=6")


def archives(root="root"):
    return sorted(path.stem.removeprefix("sample_") for path in Path(root).glob(".kpack/*"))


def numbered(path, output):
    archsplit("extract", path, "-o", output)
    return {each.name: each.read_bytes() for each in Path(output).glob("*/*")}


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("given", ["root", "root/lib", "root/lib/libsample.so.1", "root.tar"])
def test_the_answers_are_the_fat_library_s(compressed, given):
    kpack.split(fat(), "root", compressed)
    run("tar", "cf", "root.tar", "root")
    (row,) = archsplit_json("inspect", given)["files"]
    assert {each["id"]: each["objects"] for each in row["targets"]} == inspected(fat())
    assert (row["containers"], sum(row["layout"].values())) == (2, row["size"])
    assert {each["platform"] for each in row["requires"]} == {"ROCm"}
    assert numbered(given, "one") == numbered(fat(), "other")
    assert verdicts(given, *GPUS) == verdicts(fat(), *GPUS)
    assert cells(given, *GPUS)["gfx1030"][0]["missing_kernels"] == ["offset"]


def test_the_archives_may_be_in_other_packages(tmp_path):
    library = kpack.split(fat(), "root", compressed=True)
    debs = [make_deb(make_tree(tmp_path / "host", {"opt/lib/libsample.so.1": library}, "host"))]
    own = {"opt/.kpack/sample_gfx900.kpack": tmp_path / "root/.kpack/sample_gfx900.kpack"}
    debs.append(make_deb(make_tree(tmp_path / "device", own, "device")))
    assert verdicts(*debs, "--gpu", "gfx900,gfx90a") == {"gfx900": "native", "gfx90a": "not-covered"}
    (row,) = archsplit_json("inspect", *debs)["files"]
    assert (row["package"], [each["id"] for each in row["targets"]]) == ("host", ["gfx900"])
    assert "sample_@GFXARCH@.kpack, where there is none" in archsplit("inspect", debs[0]).stdout
    assert "install the package" in archsplit("check", debs[0], "--gpu", "gfx900", status=1).stdout
    assert archsplit("check", debs[0], status=1).stdout.startswith("Failed")
    assert verdicts(debs[1], "--gpu", "gfx900,gfx90a") == {"gfx900": "native", "gfx90a": "data-missing"}
    assert sum(extracted(debs[1]).values()) == 2


def test_only_what_the_runtime_would_open_counts():
    kpack.split(fat(), "root")
    shutil.move("root/.kpack/sample_gfx900.kpack", "root/.kpack/sample_gfx906.kpack")
    shutil.move("root/.kpack/sample_gfx11-generic.kpack", "root/.kpack/sample_gfx1101.kpack")
    found = verdicts("root", "--gpu", "gfx900,gfx906,gfx1100,gfx1101")
    assert [gpu for gpu, verdict in found.items() if verdict != "not-covered"] == ["gfx1101"]


@pytest.mark.parametrize(
    ("gpus", "kept"),
    [("gfx90a", ["gfx90a:xnack+", "gfx90a:xnack-"]), ("gfx90a:xnack-,gfx1101", ["gfx11-generic", "gfx90a:xnack-"])],
)
def test_prune_removes_the_archives_that_no_chosen_gpu_opens(gpus, kept):
    kpack.split(fat(), "root", compressed=True)
    record = Path("root/sample-1.dist-info/RECORD")
    record.parent.mkdir()
    record.write_text("".join(f".kpack/{path.name},,\n" for path in Path("root/.kpack").iterdir()))
    shutil.copytree("root", "before")
    archsplit("prune", "root", "--in-place", "--gpu", gpus)
    assert archives() == kept
    assert sorted(line[14:-8] for line in record.read_text().splitlines() if "kpack" in line) == kept
    archsplit("check", "root", "--gpu", gpus)
    archsplit("verify", "before", "root", "--gpu", gpus)
    assert "gfx900 can run its code" in archsplit("verify", "before", "root", "--gpu", "gfx900", status=1).stdout


def test_a_library_without_the_gpu_keeps_its_archives():
    kpack.split(fat(), "root")
    kpack.split(build.hip_library("gfx906"), "root", search_path="../.kpack/other_@GFXARCH@.kpack", name="libother.so")
    assert "--drop-unserved" in archsplit("prune", "root", "--in-place", "--gpu", "gfx900").stdout
    assert archives() == ["gfx900", "other_gfx906"]


def test_split_says_that_it_is_split():
    library = kpack.split(fat(), "root")
    for given in (library, "root"):
        assert "already split, by ROCm's kpack" in archsplit("split", given, "-o", "out", status=2).stderr


OBJECT = {("lib/libsample.so.1#0", "gfx900"): code_files.hsaco("gfx900")}
DAMAGED = {
    "cut": kpack.archive(OBJECT)[:-9],
    "no table": kpack.archive(OBJECT, toc=[]),
    "no such ordinal": kpack.archive(OBJECT, blobs=[]),
    "a blob past the end": kpack.archive(OBJECT, blobs=[{"offset": 64, "size": 1 << 40}]),
    "frames past the end": kpack.archive(OBJECT, compressed=True, zstd_offset=70),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_archive_is_named(name):
    kpack.split(fat(), "root")
    Path("root/.kpack/sample_gfx900.kpack").write_bytes(DAMAGED[name])
    for command in (["inspect"], ["check"], ["extract", "-o", "out"]):
        assert "sample_gfx900.kpack: " in archsplit(*command, "root", status=2).stderr


def test_a_damaged_code_object_fails_the_check():
    kpack.split(fat(), "root", compressed=True)
    formats.flip_byte(Path("root/.kpack/sample_gfx900.kpack"), 73)
    assert "zstd" in findings("root", "--gpu", "gfx900")


@pytest.mark.parametrize("code", [b"", bytes(99), code_files.hsaco("gfx1100")])
def test_a_code_object_must_be_what_its_label_says(code):
    kpack.split(fat(), "root")
    objects = {(f"lib/libsample.so.1#{number}", "gfx900"): code for number in range(2)}
    Path("root/.kpack/sample_gfx900.kpack").write_bytes(kpack.archive(objects))
    assert verdicts("root", "--gpu", "gfx900") == {"gfx900": "partial"}


def test_archives_without_their_library(tmp_path):
    def deb(name, gpu):
        content = kpack.archive({("libk.so#0", gpu): code_files.hsaco(gpu)})
        return make_deb(make_tree(tmp_path / name, {f"opt/.kpack/k_{name}.kpack": content}, name))

    debs = deb("gfx900", "gfx900"), deb("gfx1030", "gfx1030"), deb("gfx906", "gfx1100")
    assert verdicts(*debs) == {"gfx900": "native", "gfx1030": "native", "gfx1100": "data-missing"}


def test_a_link_to_the_library_is_followed_and_an_excluded_one_keeps_its_archives(tmp_path):
    library = kpack.split(fat(), "root")
    make_tree(tmp_path / "a/links", {"libk.so": str(library.absolute())}, name=None)
    archsplit("check", "a/links", "--gpu", "gfx900")
    archsplit("prune", "root", "--in-place", "--gpu", "gfx900", "--exclude", "libsample.so*")
    assert len(archives()) == 5
    assert "kpack has split" in archsplit("prune", library, "--gpu", "gfx900", "-o", "out", status=2).stderr
