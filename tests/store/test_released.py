"""What each release stored still opens. Add an archive to released/ with every new format; never change one.

An archive holds `original/`, `split/`, `baseline.json` and `archsplit.toml`. Its library is assembled by
tests/support/hosts.py with one container of each shape, and without the C library's start files. From 0.2.0 it
also holds `repo/`, and the index of the `distribution/` that it was made from. The one with `embedded`
in its name has descriptors of version 2: two more libraries, with blobs and with OpenMP's images. The one with `wheels`
has only a wheel and what it became, without the loader. The one with `pieces` has a prefix, and two shards of an
archive. The one with `pruned` has a tree that was pruned in place.
"""

import re
import shutil

import pytest

from tests.support import formats, stored
from tests.support.distribution import Distribution
from tests.support.embedded import reached
from tests.support.loading import install, load
from tests.support.packages import make_deb, snapshot
from tests.support.shell import LIBDIR, ROOT, archsplit, archsplit_json, run
from tests.support.wheels import Environment, wheel_named


def contents(library):
    containers = load(library, sanitized=True).containers
    return [c if c.startswith(b"\x50\xed") else formats.bundle_entries(c) for c in containers]


WHEELS = ROOT / "tests/released/0.2.0-wheels.tar.xz"
PIECES = ROOT / "tests/released/0.2.0-pieces.tar.xz"
PRUNED = ROOT / "tests/released/0.3.0-pruned.tar.xz"


@pytest.mark.parametrize(
    "archive", sorted({*WHEELS.parent.glob("*.tar.xz")} - {WHEELS, PIECES, PRUNED}), ids=lambda path: path.name
)
def test_stored_files_still_open(tmp_path, archive):
    run("tar", "-xpf", archive, "--no-same-owner")
    install(tmp_path / "split", tmp_path / "root")
    split, original = (tmp_path / top / LIBDIR / "libmade.so.1" for top in ("root", "original"))
    assert contents(split) == contents(original) != []
    archsplit("verify", "original", "split")
    archsplit("check", "split", "--baseline", "baseline.json")
    archsplit("join", "split", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tmp_path / "original")


def test_stored_blobs_and_images_still_load(tmp_path):
    run("tar", "-xpf", ROOT / "tests/released/0.2.0-embedded.tar.xz", "--no-same-owner")
    install(tmp_path / "split", tmp_path / "root")
    split, original = (tmp_path / top / LIBDIR for top in ("root", "original"))
    assert reached(split / "libreach.so.1").blobs == reached(original / "libreach.so.1").blobs
    assert load(split / "libimages.so").containers == load(original / "libimages.so").containers != []


def test_a_stored_prefix_still_opens(tmp_path):
    run("tar", "-xpf", PIECES, "--no-same-owner")
    archsplit("verify", "original", "split")
    run("cp", "-a", "split/made/.", "split/made-gfx9/.", "split/made-gfx10/.", tmp_path)
    assert contents(tmp_path / "lib/libmade.so.1") == contents(tmp_path / "original/lib/libmade.so.1") != []


def test_a_stored_record_of_a_pruning_still_refuses():
    run("tar", "-xpf", PRUNED, "--no-same-owner")
    for gpu, lost in (("sm_80", "k.fatbin has lost"), ("gfx900", "gfx900.dat are gone")):
        assert lost in archsplit("prune", "pruned", "--in-place", "--gpu", gpu, status=2).stderr


def test_stored_shards_still_merge():
    run("tar", "-xpf", PIECES, "--no-same-owner")
    archsplit("merge", "shards/1/libone.a", "shards/2/libone.a", "-o", "merged")
    assert archsplit("inspect", "merged", "--targets").stdout == "gfx1030\n"
    assert (
        "the shard 1/2 for gfx1030 is missing" in archsplit("merge", "shards/2/libone.a", "-o", "no", status=2).stderr
    )


def test_stored_wheels_still_open(tmp_path):
    run("tar", "-xpf", WHEELS, "--no-same-owner")
    archsplit("verify", "original", "split")
    archsplit("join", "split", "-o", "back")
    shutil.unpack_archive(wheel_named("original", "made"), "unzipped", "zip")
    assert run("diff", "-r", "back", "unzipped").stdout == ""
    library = Environment("env", "uv-hardlink").install("-f", "split", "made").site / "made/libmade.so.1"
    assert contents(library) == contents(tmp_path / "unzipped/made/libmade.so.1") != []


def test_a_stored_repository_is_carried_on(tmp_path):
    """The distribution has lost its files, so anything that had to be made again would fail."""
    run("tar", "-xpf", ROOT / "tests/released/0.2.0.tar.xz", "--no-same-owner")
    moved = ["--from", f"deb [trusted=yes] file:{tmp_path}/distribution ./", "--config", "archsplit.toml"]
    report = archsplit_json("repo", "-o", "repo", *moved)
    assert [row["status"] for row in report["sources"] if row["name"] == "libmade1"] == ["unchanged"]
    archsplit("verify", "original", "repo")


def test_a_stored_repository_never_goes_below_a_version_that_it_has_published(tmp_path):
    run("tar", "-xpf", ROOT / "tests/released/0.2.0.tar.xz", "--no-same-owner")
    shutil.move(make_deb(tmp_path / "original"), "distribution")
    (tmp_path / "distribution/Packages").write_text(run("apt-ftparchive", "packages", ".", cwd="distribution").stdout)
    moved = ["--from", f"deb [trusted=yes] file:{tmp_path}/distribution ./", "--config", "archsplit.toml"]
    archsplit("repo", "-o", "repo", *moved, "--by", "family")
    listed = re.findall(r"libmade1_.*", (tmp_path / "repo/Packages").read_text())
    assert listed == ["libmade1_1.0-1+archsplit1.2_amd64.deb"]


def test_a_stored_repository_gives_its_users_nothing_from_experimental(tmp_path):
    run("tar", "-xpf", ROOT / "tests/released/0.2.0.tar.xz", "--no-same-owner")
    stable = Distribution(tmp_path / "stable", Origin="Debian", Codename="stable")
    experimental = Distribution(tmp_path / "experimental", Origin="Debian", Codename="exp", NotAutomatic="yes")
    for distribution, version in ((stable, "1.0-1build1"), (experimental, "3")):
        distribution.upload("libmade1", {f"{LIBDIR}/libmade.so.1": stored.library()}, version)
    options = ["--from", stable.line, "--from", experimental.line, "--min-saving", "0"]
    report = archsplit_json("repo", "libmade1", "libmade1/exp", "-o", "repo", *options)
    listed = re.findall(r"libmade1_.*", (tmp_path / "repo/Packages").read_text())
    assert listed == ["libmade1_1.0-1build1archsplit1.1_amd64.deb"]
    assert len(report["sources_entry"].splitlines()) == 3
    assert report["warnings"][-1].endswith("its users must run apt install libmade1=1.0-1build1archsplit1.1")
