"""What each file is, and that all commands agree on it."""

import os
from pathlib import Path

import pytest

import splitter
from splitter.base.session import open_session
from splitter.config.load import load_config
from splitter.formats.inputs import read_input
from splitter.scan.classify import FileKind, classify
from tests.support import formats, stored
from tests.support.packages import digest, make_tree
from tests.support.shell import archsplit

pytestmark = pytest.mark.fast

BUNDLE = formats.make_bundle({formats.hip_id("gfx900"): b"9" * 99})
CCOB = formats.make_ccob(BUNDLE, 2, "zstd")
FROM_THE_FUTURE = CCOB[:4] + b"\x63\0" + CCOB[6:]


def kinds_in(tree):
    with open_session() as session, session.scratch_space():
        files = classify(read_input(tree, session), load_config(None).for_package(""))
        return {os.path.basename(file.path): file.kind for file in files}


def test_every_kind(fat, tmp_path):
    files = {
        "loose": BUNDLE + b"and more",
        "proved": BUNDLE,
        "fixture": Path("/bin/true").read_bytes()[:4000],
        "later": FROM_THE_FUTURE,
        "cut": stored.library()[:5000],
        "notes": b"text",
        "link": "loose",
    }
    assert kinds_in(stored.package(tmp_path / "mixed", files)) == {
        "libmade.so.1": FileKind.HOST,
        "TensileLibrary_a_gfx900.dat": FileKind.GPU_DATA,
        "proved": FileKind.GPU_DATA,
        "fixture": FileKind.UNREAD,
        "loose": FileKind.LOOSE_CODE,
        "later": FileKind.UNREAD,
        "cut": FileKind.DAMAGED,
        "notes": FileKind.PLAIN,
        "link": FileKind.PLAIN,
    }
    splitter.split(fat, "out", format="tree", loader=False)
    assert kinds_in(tmp_path / "out/libmade1")["libmade.so.1"] is FileKind.SPLIT
    assert kinds_in(tmp_path / "out/libmade1-gfx10")["gfx10.pack"] is FileKind.SPLIT


def test_no_command_takes_a_damaged_file_for_a_plain_one(tmp_path):
    tree = stored.package(tmp_path / "in", {"usr/odd": stored.library()[:5000]})
    messages = set()
    for command in (
        lambda: splitter.inspect(tree),
        lambda: splitter.extract(tree, "out"),
        lambda: splitter.check(tree),
        lambda: splitter.split(tree, "out", loader=False),
        lambda: splitter.prune(tree, "out", gpus="gfx900"),
    ):
        with pytest.raises(splitter.ArchsplitError, match="usr/odd") as caught:
            command()
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize("excluded", ["a.so", "z.so"])
def test_an_exclusion_holds_for_every_name_of_a_file(tmp_path, excluded):
    tree = make_tree(tmp_path / "in", {"lib/a.so": stored.library(), "lib/other.so": stored.library()})
    os.link(tree / "lib/a.so", tree / "lib/z.so")
    (tmp_path / "archsplit.toml").write_text(f'exclude = ["{excluded}"]')
    archsplit("prune", tree, "--gpu", "gfx900", "-o", "pruned")
    splitter.split(tree, "split", format="tree", loader=False)
    for output in (tmp_path / "pruned", tmp_path / "split/libsample1"):
        assert digest(output / "lib/a.so") == digest(tree / "lib/a.so") != digest(output / "lib/other.so")
        assert (output / "lib/a.so").samefile(output / "lib/z.so")
    for checked in (tree, "split"):
        assert [row["path"] for row in splitter.check(checked).to_json()["files"]] == ["lib/other.so"]

    (tree / "lib/other.so").unlink()
    assert "is excluded" in archsplit("prune", tree, "--gpu", "gfx900", "-o", "none", status=2).stderr
