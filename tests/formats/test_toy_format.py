"""The test of the design: a new package format is one new module, and one line that lists it."""

import json
import zipfile
from pathlib import Path

import pytest

import splitter
from splitter.formats.registry import FORMATS
from tests.formats import toy
from tests.support import build, stored
from tests.support.loading import bundles, load, only
from tests.support.packages import files_of

FILES = {
    "lib/libmade.so.1": stored.library(),
    "lib/rocblas/library/TensileLibrary_a_gfx900.dat": b"nine",
    "META/hooks/after/install": b"true\n",
    "README": b"A toy.\n",
}


@pytest.fixture(autouse=True)
def _listed():
    FORMATS.extend([toy.ToyFormat(), toy.ToyArchive()])
    yield
    del FORMATS[-2:]


def make_toy(files, name="made.toy"):
    with zipfile.ZipFile(name, "w") as archive:
        archive.comment = json.dumps({"name": "made", "version": "1"}).encode()
        for path, content in files.items():
            archive.writestr(path, content)
    return name


@pytest.mark.fast
def test_it_is_short():
    assert len(Path(toy.__file__).read_text().splitlines()) < 100


@pytest.mark.fast
def test_it_splits_verifies_and_joins(tmp_path):
    result = splitter.split(make_toy(FILES), "out", loader=False)
    assert [package.path.name for package in result.packages] == [
        "made-1.toy",
        *(f"made.{family}-1.toy" for family in stored.FAMILIES),
    ]
    data, pack = sorted(zipfile.ZipFile("out/made.gfx9-1.toy").namelist(), reverse=True)
    assert (data, pack.split("/")[:2]) == ("lib/rocblas/library/TensileLibrary_a_gfx900.dat", ["lib", "archsplit"])

    assert "lib/archsplit/made.manifest" in zipfile.ZipFile("out/made-1.toy").namelist()
    assert splitter.verify("made.toy", "out").findings == ()
    assert splitter.check("out", gpus="gfx900", allow="partial").passed
    assert splitter.join("out", "back").exact
    assert {path: (tmp_path / "back" / path).read_bytes() for path in files_of(tmp_path / "back")} == FILES

    (tmp_path / "out/made.gfx10-1.toy").unlink()
    assert "made.gfx10" in [finding.file for finding in splitter.verify("made.toy", "out").findings]


@pytest.mark.fast
def test_an_archive_alone_is_checked_and_pruned_and_is_not_split():
    box = make_toy(FILES, "made.box")
    assert splitter.check(box, gpus="gfx900", allow="partial", html="page.html").passed
    splitter.prune(box, "small.box", gpus="gfx900")
    assert splitter.inspect("small.box").targets == ("gfx900",)
    assert splitter.verify(box, "small.box", gpus="gfx900").findings == ()
    with pytest.raises(splitter.ArchsplitError, match="a box file cannot be split"):
        splitter.split(box, "out")


@pytest.mark.fast
def test_it_cannot_pose_as_another_format():
    with pytest.raises(splitter.ArchsplitError, match="a toy package cannot be written as deb"):
        splitter.split(make_toy(FILES), "out", format="deb", loader=False)


def test_its_library_finds_the_packs_in_its_own_layout(tmp_path):
    splitter.split(make_toy({"lib/libsample.so.1": build.two().read_bytes()}), "out")
    for name in ("made-1", "made.gfx10-1", f"loader-{splitter.__version__}"):
        zipfile.ZipFile(f"out/{name}.toy").extractall("root")
    assert (tmp_path / "root/lib/libarchsplit.so.1").is_file()
    loaded = bundles(load(tmp_path / "root/lib/libsample.so.1"))
    assert only(loaded, "gfx") == only(bundles(load(build.two())), "gfx1030")
