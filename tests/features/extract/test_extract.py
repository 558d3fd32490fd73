"""`extract`. The tests of `inspect` hold the extracted code against the vendors' tools."""

import json

import pytest

from tests.support import build, formats
from tests.support.loading import split_trees
from tests.support.packages import snapshot
from tests.support.shell import archsplit


def test_extracted_names_do_not_depend_on_the_filter(tmp_path):
    library = build.hip_library("gfx90a:xnack+ gfx90a:xnack- gfx1030")
    archsplit("extract", library, "-o", "all")
    archsplit("extract", library, "-o", "some", "--target", "gfx90a")
    names = [row["file"] for row in json.loads((tmp_path / "some/manifest.json").read_text())["objects"]]
    assert names == [f"libsample.so.1/000{n}.gfx90a-xnack{mode}.hsaco" for n in (0, 1) for mode in "+-"]
    assert all(snapshot(tmp_path / "all")[name] == snapshot(tmp_path / "some")[name] for name in names)
    assert "gfx1030" in archsplit("extract", library, "-o", "none", "--target", "8.6", status=2).stderr


@pytest.mark.parametrize("flags", [[], ["--offload-compress"]])
def test_a_damaged_pack_is_not_extracted(tmp_path, flags):
    pack = next(split_trees(build.two(*flags), tmp_path / "out").rglob("gfx10.pack"))
    formats.flip_byte(pack, pack.stat().st_size // 2)
    assert "gfx10.pack: " in archsplit("extract", "out", "-o", "objects", status=2).stderr
    assert not (tmp_path / "objects").exists()
