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
from tests.support.code_files import bundle
from tests.support.packages import make_tree, snapshot
from tests.support.shell import archsplit, archsplit_json, run
from tests.support.wheels import INSTALLERS, Environment, make_wheel, record_hash

PRUNE = ["prune", "--in-place", "--gpu", "gfx1030"]
TOPS = ("apart", "apart-1.0.data/data/lib")


def installed(installer, root="env"):
    data = {f"made/rocblas/library/{gpu}/TensileLibrary.dat": gpu.encode() for gpu in ("gfx900", "gfx1030")}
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
    run("cp", "-a", "env", "before")
    assert archsplit(*PRUNE, "env").stdout.startswith("Pruned env for gfx1030: 3 files rewritten, 1 removed, 2 lists")
    assert targets("env") == ("gfx1030",)
    assert [path.name for path in environment.site.glob("made/rocblas/library/*")] == ["gfx1030"]
    assert os.access(environment.site / "made/lib.so", os.X_OK)
    environment.assert_sound()
    assert contents(environment.cache) == cached
    archsplit("verify", "before", "env", "--gpu", "gfx1030")

    once = snapshot(environment.root)
    assert archsplit(*PRUNE, "env").stdout.startswith("Pruned env for gfx1030: 0 files rewritten, 0 removed.")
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
    assert "opt/env-cache is passed over: it is a cache" in archsplit(*PRUNE, "image").stderr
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


@pytest.mark.parametrize("part", ["", "lib"])
def test_a_split_project_beside_fat_ones_stays(part):
    environment = installed("uv-hardlink")
    data = {f"{top}/rocblas/library/TensileLibrary_{gpu}.dat": b"a" for top in TOPS for gpu in ("gfx900", "gfx1030")}
    files = {"apart/lib.so": stored.library(), "apart/k.co": bundle("gfx900", "gfx1030"), **data}
    archsplit("split", make_wheel("more", "apart", files), "-o", "out", "--no-loader")
    environment.install("--find-links", "out", "apart")
    report = archsplit_json(*PRUNE, Path("env", part))
    assert report["warnings"] == ["what is split stays as it is: apart"]
    assert len(report["replaced_files"]) == 3 and len(report["removed_files"]) == 1
    assert "already split" in archsplit(*PRUNE, environment.site / "apart", status=2).stderr


STOPPED = """
import os, pathlib, sys
from splitter.cli.main import main
signal, left = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def stopping(step):
    def counted(*arguments, **options):
        global left
        if not (left := left - 1):
            os.kill(os.getpid(), signal)
        return step(*arguments, **options)
    return counted
for owner, name in ((pathlib.Path, 'replace'), (pathlib.Path, 'unlink'), (pathlib.Path, 'rmdir'), (os, 'fsync')):
    setattr(owner, name, stopping(getattr(owner, name)))
main()
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_whenever_it_is_stopped_all_is_whole_and_a_second_run_completes_it(stop):
    environment = installed("pip")
    (environment.site / "made/twin.so").hardlink_to(environment.site / "made/lib.so")
    run("cp", "-a", "env", "before")
    archsplit(*PRUNE, "env")
    before, after = contents(Path("before")), contents(Path("env"))
    complete = snapshot(Path("env"))
    for step in itertools.count(1):
        shutil.rmtree("env")
        run("cp", "-a", "before", "env")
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
        assert snapshot(Path("env")) == complete
    assert step > 10


@pytest.mark.fast
def test_after_a_kill_another_gpu_is_refused_and_a_new_installation_is_kept(tmp_path):
    tree = make_tree(tmp_path / "tree", {name: stored.library() for name in ("a.so", "b.so", "c.so")}, name=None)
    program = STOPPED.replace("(pathlib.Path, 'unlink'), (pathlib.Path, 'rmdir'), (os, 'fsync')", "")
    run(sys.executable, "-c", program, int(signal.SIGKILL), 4, *PRUNE, tree, status=-signal.SIGKILL)
    killed = snapshot(tree)
    assert "a run for gfx1030 was killed" in archsplit(*PRUNE[:-1], "gfx900", tree, status=2).stderr
    assert snapshot(tree) == killed
    (tree / "c.so").write_bytes(b"a later version")
    archsplit(*PRUNE, tree)
    assert sorted(os.listdir(tree)) == [".archsplit.pruned.json", "a.so", "b.so", "c.so"]
    assert (targets(tree), (tree / "c.so").read_bytes()) == (("gfx1030",), b"a later version")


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
    assert "lib/libx.so: it is a link to GPU code outside the input" in result.to_text()
    (tree / ".archsplit.pruned.json").unlink()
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
