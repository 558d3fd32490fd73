"""`prune --in-place`, on what pip and uv have really installed."""

import fcntl
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import splitter
from tests.support import stored
from tests.support.packages import make_tree, snapshot
from tests.support.shell import archsplit, run
from tests.support.wheels import INSTALLERS, Environment, make_wheel, record_hash

PRUNE = ["prune", "--in-place", "--gpu", "gfx1030"]


def installed(installer, root="env"):
    data = {f"made/rocblas/{gpu}/a.dat": gpu.encode() for gpu in ("gfx900", "gfx1030")}
    make_wheel("fat", "made", {"made/lib.so": stored.library(), "made/__init__.py": b"", **data})
    make_wheel("fat", "other", {"other/libo.so": stored.library(), "other-1.0.data/data/lib/libd.so": stored.library()})
    return Environment(root, installer).install("--find-links", "fat", "made", "other")


def contents(directory):
    return {path: content for path, (_, _, content) in snapshot(directory).items() if content}


def targets(path):
    return splitter.inspect(path).targets


@pytest.mark.parametrize("installer", INSTALLERS)
def test_an_environment_shrinks_and_its_cache_does_not(installer):
    environment = installed(installer)
    cached = contents(environment.cache)
    assert archsplit(*PRUNE, "env").stdout.startswith("Replaced 3 files in env: ")
    assert targets("env") == ("gfx1030",)
    assert [path.name for path in environment.site.glob("made/rocblas/*")] == ["gfx1030"]
    assert os.access(environment.site / "made/lib.so", os.X_OK)
    environment.assert_sound()
    assert contents(environment.cache) == cached

    once = snapshot(environment.root)
    assert archsplit(*PRUNE, "env").stdout.startswith("Replaced 0 files")
    assert snapshot(environment.root) == once
    environment.assert_uninstalls()


@pytest.mark.parametrize("installer", INSTALLERS[1:])
def test_an_image_that_holds_the_cache_too(tmp_path, installer):
    environment = installed(installer, "image/opt/env")
    cached = contents(environment.cache)
    for link in [path for path in environment.root.rglob("*") if path.is_symlink()]:
        if (target := os.readlink(link)).startswith(f"{tmp_path}/image"):
            link.unlink()
            link.symlink_to(target.removeprefix(f"{tmp_path}/image"))
    assert "opt/env-cache is a cache" in archsplit(*PRUNE, "image").stderr
    assert targets(environment.site / "made/lib.so") == ("gfx1030",)
    assert f"made/lib.so,{record_row(environment.site / 'made/lib.so')}" in record_of(environment, "made")
    assert contents(environment.cache) == cached


def record_row(path):
    return f"{record_hash(path.read_bytes())},{path.stat().st_size}\n"


def record_of(environment, project):
    return (environment.site / f"{project}-1.0.dist-info/RECORD").read_text()


@pytest.mark.parametrize("part", ["made", "made/lib.so"])
def test_a_part_of_an_environment(part):
    environment = installed("uv-symlink")
    cached = contents(environment.cache)
    archsplit(*PRUNE, environment.site / part)
    assert targets(environment.site / "made/lib.so") == ("gfx1030",) != targets(environment.site / "other/libo.so")
    environment.assert_records_true()
    assert contents(environment.cache) == cached


def test_a_split_project_beside_fat_ones_stays():
    environment = installed("uv-hardlink")
    archsplit("split", make_wheel("more", "apart", {"apart/lib.so": stored.library()}), "-o", "out", "--no-loader")
    environment.install("--find-links", "out", "apart")
    packs = snapshot(environment.site / "archsplit")
    assert "apart/lib.so is split, and stays" in archsplit(*PRUNE, "env").stderr
    assert snapshot(environment.site / "archsplit") == packs
    assert targets(environment.site / "made") == ("gfx1030",)


STOPPED = """
import os, pathlib, sys
from splitter.cli.main import main
signal, left = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def stopping(step):
    def counted(*arguments):
        global left
        if not (left := left - 1):
            os.kill(os.getpid(), signal)
        return step(*arguments)
    return counted
pathlib.Path.replace, os.fsync = stopping(pathlib.Path.replace), stopping(os.fsync)
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_whenever_it_is_stopped_all_is_whole_and_a_second_run_completes_it(stop):
    environment = installed("pip")
    shutil.copytree("env", "before", symlinks=True)
    archsplit(*PRUNE, "env")
    before, after = contents(Path("before")), contents(Path("env"))
    for step in itertools.count(1):
        shutil.rmtree("env")
        shutil.copytree("before", "env", symlinks=True)
        result = run(sys.executable, "-c", STOPPED, int(stop), step, *PRUNE, "env", status=None)
        if not result.returncode:
            break
        now = contents(Path("env"))
        assert all(now[path] in (before[path], after[path]) for path in before if path.endswith(".so"))
        environment.assert_records_true(complete=False)
        if stop == signal.SIGTERM:
            expected = before if "nothing was written" in result.stderr else after
            assert now == expected
        archsplit(*PRUNE, "env")
        assert contents(Path("env")) == after
    assert step > 10


@pytest.mark.fast
def test_a_plain_tree_keeps_its_links_and_modes(tmp_path):
    outside = make_tree(tmp_path / "outside", {"libx.so": stored.library()}, name=None)
    files = {"lib/liba.so.1": stored.library(), "lib/liba.so": "liba.so.1", "lib/libx.so": f"{outside}/libx.so"}
    tree = make_tree(tmp_path / "tree", files, name=None)
    (tree / "lib/liba.so.1").chmod(0o550)
    (tree / "lib/twin.so").hardlink_to(tree / "lib/liba.so.1")
    before = snapshot(tree)
    result = splitter.prune(tree, gpus="gfx1030", in_place=True)
    assert result.to_json()["replaced_files"] == ["lib/liba.so.1", "lib/twin.so"]
    assert "lib/libx.so is a link to GPU code outside the input" in result.warnings
    assert {path: row[:2] for path, row in snapshot(tree).items()} == {path: row[:2] for path, row in before.items()}
    assert (outside / "libx.so").read_bytes() == stored.library()
    assert targets(tree / "lib/twin.so") == ("gfx1030",)


@pytest.mark.fast
def test_refusals_change_nothing(tmp_path, fat):
    tree = make_tree(tmp_path / "tree", {"liba.so": stored.library()}, name=None)
    before = snapshot(tree), snapshot(fat)
    for arguments, cause in (
        ([tree, "--in-place", "--gpu", "gfx1100"], "it has no code for gfx1100"),
        ([tree, "--in-place", "--gpu", "gfx900", "-o", "out"], "either an output or --in-place"),
        ([tree, "--gpu", "gfx900"], "either an output or --in-place"),
        ([fat, "--in-place", "--gpu", "gfx900"], "not pruned in place"),
        (["absent", "--in-place", "--gpu", "gfx900"], "absent: No such file"),
    ):
        assert cause in archsplit("prune", *arguments, status=2).stderr
    descriptor = os.open(tree, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "another archsplit is pruning it" in archsplit(*PRUNE, tree, status=2).stderr
    os.close(descriptor)
    assert (snapshot(tree), snapshot(fat)) == before
