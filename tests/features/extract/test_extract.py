"""`extract`. The tests of `inspect` hold the extracted code against the vendors' tools."""

import json

from tests.support import build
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
