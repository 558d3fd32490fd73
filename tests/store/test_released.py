"""What each release stored still opens. Add an archive to released/ with every new format; never change one.

Most archives hold `original/` and `split/`. Their library is assembled by tests/support/hosts.py with one container of
each shape, and without the C library's start files. The end of an archive's name says what else is in it:

(none)    package trees, `baseline.json` and `archsplit.toml`; from 0.2.0 also `repo/` and its `distribution/`
embedded  the same, with descriptors of version 2: two more libraries, with blobs and with OpenMP's images
wheels    a wheel and what it became, without the loader
rpms      the same for an RPM, whose table of packages has version 3
image     the same for an image, with the loader
repo      a repository with a state of version 2, and the index of its `distribution/`
pieces    a prefix, and two shards of an archive
stubs     two shards of an archive from `--skip-others`
pruned    a tree that was pruned in place
"""

import re
import shutil

import pytest

from tests.support import formats, images, stored
from tests.support.distribution import Distribution
from tests.support.embedded import reached
from tests.support.loading import fake_sysfs, install, load
from tests.support.packages import make_deb, snapshot
from tests.support.roots import system_with_tools
from tests.support.rpms import RpmSystem, rpm_named
from tests.support.shell import LIBDIR, ROOT, archsplit, archsplit_json, run
from tests.support.wheels import Environment, wheel_named


def contents(library):
    containers = load(library, sanitized=True).containers
    return [c if c.startswith(b"\x50\xed") else formats.bundle_entries(c) for c in containers]


RELEASED = ROOT / "tests/released"


def unpack(name):
    run("tar", "-xpf", RELEASED / f"{name}.tar.xz", "--no-same-owner")


@pytest.mark.parametrize("name", ["0.1.0", "0.2.0", "0.2.0-embedded"])
def test_stored_files_still_open(tmp_path, name):
    unpack(name)
    install(tmp_path / "split", tmp_path / "root")
    split, original = (tmp_path / top / LIBDIR / "libmade.so.1" for top in ("root", "original"))
    assert contents(split) == contents(original) != []
    archsplit("verify", "original", "split")
    archsplit("check", "split", "--baseline", "baseline.json")
    archsplit("join", "split", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tmp_path / "original")


def test_stored_blobs_and_images_still_load(tmp_path):
    unpack("0.2.0-embedded")
    install(tmp_path / "split", tmp_path / "root")
    split, original = (tmp_path / top / LIBDIR for top in ("root", "original"))
    assert reached(split / "libreach.so.1").blobs == reached(original / "libreach.so.1").blobs
    assert load(split / "libimages.so").containers == load(original / "libimages.so").containers != []


def test_a_stored_prefix_still_opens(tmp_path):
    unpack("0.2.0-pieces")
    archsplit("verify", "original", "split")
    run("cp", "-a", "split/made/.", "split/made-gfx9/.", "split/made-gfx10/.", tmp_path)
    assert contents(tmp_path / "lib/libmade.so.1") == contents(tmp_path / "original/lib/libmade.so.1") != []


def test_a_stored_record_of_a_pruning_still_refuses():
    unpack("0.3.0-pruned")
    for gpu, lost in (("sm_80", "k.fatbin has lost"), ("gfx900", "gfx900.dat are gone")):
        assert lost in archsplit("prune", "pruned", "--in-place", "--gpu", gpu, status=2).stderr


@pytest.mark.parametrize("name", ["0.2.0-pieces", "0.3.0-stubs"])
def test_stored_shards_still_merge(name):
    unpack(name)
    archsplit("merge", "shards/1/libone.a", "shards/2/libone.a", "-o", "merged")
    assert archsplit("inspect", "merged", "--targets").stdout == "gfx1030\n"
    assert (
        "the shard 1/2 for gfx1030 is missing" in archsplit("merge", "shards/2/libone.a", "-o", "no", status=2).stderr
    )


@pytest.mark.parametrize("name", ["0.2.0-wheels", "0.3.0-wheels"])
def test_stored_wheels_still_open(tmp_path, name):
    unpack(name)
    archsplit("verify", "original", "split")
    archsplit("join", "split", "-o", "back")
    shutil.unpack_archive(wheel_named("original", "made"), "unzipped", "zip")
    assert run("diff", "-r", "back", "unzipped").stdout == ""
    library = Environment("env", "uv-hardlink").install("-f", "split", "made").site / "made/libmade.so.1"
    assert contents(library) == contents(tmp_path / "unzipped/made/libmade.so.1") != []


def test_stored_rpms_still_open(tmp_path):
    unpack("0.3.0-rpms")
    archsplit("verify", "original", "split")
    archsplit("join", "split", "-o", "back")
    system = RpmSystem(system_with_tools("trixie"), tmp_path / "root")
    system.rpm("-i", "--nodeps", *(rpm_named("split", name) for name in ("libmade1", "libmade1-gfx10")))
    assert (tmp_path / "back/usr/lib64/libmade.so.1").read_bytes() == stored.library()
    installed = load(
        system.root / "usr/lib64/libmade.so.1", env={"ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", 90000)}
    )
    assert "install libmade1-gfx9" in installed.stderr


def test_a_stored_image_still_opens():
    unpack("0.3.0-image")
    archsplit("verify", "original", "split")
    split, original = (images.unpacked(name) / stored.LIBRARY for name in ("split", "original"))
    assert contents(split) == contents(original) != []


def test_a_stored_state_of_version_2_is_carried_on(tmp_path):
    unpack("0.3.0-repo")
    report = archsplit_json("repo", "-o", "repo", "--from", f"deb [trusted=yes] file:{tmp_path}/distribution ./")
    assert [row["status"] for row in report["sources"] if row["name"] == "libmade1"] == ["unchanged"]
    archsplit("verify", "original", "repo")


def test_a_stored_repository_is_carried_on(tmp_path):
    """The distribution has lost its files, so anything that had to be made again would fail."""
    unpack("0.2.0")
    moved = ["--from", f"deb [trusted=yes] file:{tmp_path}/distribution ./", "--config", "archsplit.toml"]
    report = archsplit_json("repo", "-o", "repo", *moved)
    assert [row["status"] for row in report["sources"] if row["name"] == "libmade1"] == ["unchanged"]
    archsplit("verify", "original", "repo")


def test_a_stored_repository_never_goes_below_a_version_that_it_has_published(tmp_path):
    unpack("0.2.0")
    shutil.move(make_deb(tmp_path / "original"), "distribution")
    (tmp_path / "distribution/Packages").write_text(run("apt-ftparchive", "packages", ".", cwd="distribution").stdout)
    moved = ["--from", f"deb [trusted=yes] file:{tmp_path}/distribution ./", "--config", "archsplit.toml"]
    archsplit("repo", "-o", "repo", *moved, "--by", "family")
    listed = re.findall(r"libmade1_.*", (tmp_path / "repo/Packages").read_text())
    assert listed == ["libmade1_1.0-1+archsplit1.2_amd64.deb"]


def test_a_stored_repository_gives_its_users_nothing_from_experimental(tmp_path):
    unpack("0.2.0")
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
