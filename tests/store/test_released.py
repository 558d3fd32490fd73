"""What each release stored still opens. Add an archive to released/ with every new format; never change one.

An archive holds `original/`, `split/`, `baseline.json` and `archsplit.toml`. Its library is assembled by
tests/support/hosts.py with one container of each shape, and without the C library's start files. From 0.2.0 it
also holds `repo/`, and the index of the `distribution/` that it was made from.
"""

import pytest

from tests.support import formats
from tests.support.loading import install, load
from tests.support.packages import snapshot
from tests.support.shell import LIBDIR, ROOT, archsplit, archsplit_json, run


def contents(library):
    containers = load(library, sanitized=True).containers
    return [c if c.startswith(b"\x50\xed") else formats.bundle_entries(c) for c in containers]


@pytest.mark.parametrize("archive", sorted((ROOT / "tests/released").glob("*.tar.xz")), ids=lambda path: path.name)
def test_stored_files_still_open(tmp_path, archive):
    run("tar", "-xpf", archive, "--no-same-owner")
    assert (
        contents(install(tmp_path / "split", tmp_path / "root"))
        == contents(tmp_path / "original" / LIBDIR / "libmade.so.1")
        != []
    )
    archsplit("verify", "original", "split")
    archsplit("check", "split", "--baseline", "baseline.json")
    archsplit("join", "split", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tmp_path / "original")


def test_a_stored_repository_is_carried_on(tmp_path):
    """The distribution has lost its files, so anything that had to be made again would fail."""
    run("tar", "-xpf", ROOT / "tests/released/0.2.0.tar.xz", "--no-same-owner")
    moved = ["--from", f"deb [trusted=yes] file:{tmp_path}/distribution ./", "--config", "archsplit.toml"]
    report = archsplit_json("repo", "-o", "repo", *moved)
    assert [row["status"] for row in report["sources"] if row["name"] == "libmade1"] == ["unchanged"]
    archsplit("verify", "original", "repo")
