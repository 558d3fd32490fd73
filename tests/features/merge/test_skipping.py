"""`compile --skip-others` and `--balance`."""

import itertools
import json
from pathlib import Path

import pytest

from tests.features.merge.test_shards import GPUS, HIP, NAMES, write_sources
from tests.support import build
from tests.support.judges import counts, extracted
from tests.support.shell import archsplit, run

JOBS = list(itertools.product(GPUS, ("1/3", "2/3", "3/3")))
LOG = "# ninja log v5\n" + "".join(
    f"0\t{ms}\t0\t{name}.o\t0\n" for name, ms in zip(NAMES, (10, 90, 40, 50), strict=True)
)


def compile_job(directory, *launcher):
    """The last source is for gfx900 alone."""
    write_sources(directory)
    (directory / "times").write_text(LOG)
    for name in NAMES:
        targets = build.offload("gfx900" if name == NAMES[-1] else " ".join(GPUS))
        listing = "-MD", "-MT", f"{name}.o", "-MF", f"{name}.d"
        archsplit("compile", *launcher, "--", *HIP, *targets, *listing, "-c", f"{name}.hip", cwd=directory)
        assert f"{name}.hip" in (directory / f"{name}.d").read_text()
    run("ar", "qcs", "libk.a", *(f"{name}.o" for name in NAMES), cwd=directory)
    return directory / "libk.a"


@pytest.fixture(scope="module")
def archives(shared):
    def make(into):
        compile_job(into / "whole", "--gpu", ",".join(GPUS))
        for number, (gpu, shard) in enumerate(JOBS):
            compile_job(into / str(number), "--gpu", gpu, "--shard", shard, "--skip-others", "--balance", "times")

    top = shared("skipping-jobs", make)
    return {None: top / "whole/libk.a"} | {job: top / f"{number}/libk.a" for number, job in enumerate(JOBS)}


def defined(archive):
    return sorted(line.split()[-1] for line in run("nm", archive).stdout.splitlines() if " D kernel" in line)


def test_the_longest_source_has_a_shard_to_itself(archives):
    shares = [defined(archives["gfx900", f"{shard}/3"]) for shard in (1, 2, 3)]
    assert shares == [["kernel1"], ["kernel3"], ["kernel0", "kernel2"]]


def test_they_merge_to_the_ordinary_archive(archives):
    archsplit("merge", *map(archives.get, JOBS), "-o", "out")
    assert extracted("out/libk.a") == extracted(archives[None])
    assert run("ar", "t", "out/libk.a").stdout == run("ar", "t", archives[None]).stdout
    assert run("nm", "-s", "out/libk.a").stdout.count("kernel1 in kernel1.o") == 2
    run("g++", "-shared", "-Wl,--whole-archive", "out/libk.a", "-Wl,--no-whole-archive", "-o", "linked.so")
    archsplit("verify", archives[JOBS[0]], "out")
    archsplit("merge", *map(archives.get, reversed(JOBS)), "-o", "again")
    assert Path("again/libk.a").read_bytes() == Path("out/libk.a").read_bytes()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (JOBS[:-1], "the shard 3/3 for gfx1030 is missing"),
        (JOBS[1:3], "the shard 1/3 for gfx900 is missing"),
        (JOBS[:1], "the shards 2/3 for gfx900, 3/3 for gfx900 are missing"),
        ([JOBS[3], JOBS[5]], "the shard 2/3 is missing"),
    ],
)
def test_a_missing_shard_is_named(archives, given, message):
    assert message in archsplit("merge", *map(archives.get, given), "-o", "out", status=2).stderr


def test_a_shard_s_own_archive_passes_for_nothing_else(archives):
    assert "the shard 2/3" in archsplit("check", archives[JOBS[0]], "--gpu", "gfx900", status=1).stdout
    linked = run("g++", "-shared", *archives[JOBS[0]].parent.glob("*.o"), status=1)
    assert "archsplit_skip_others_is_only_for_static_archives" in linked.stderr


def test_nvcc_and_a_compilation_database(tmp_path):
    write_sources(tmp_path / "sources", "cu")
    rows = [{"directory": str(tmp_path / "sources"), "command": f"nvcc -c {name}.cu -o {name}.o"} for name in NAMES[:2]]
    Path("compile_commands.json").write_text(json.dumps(rows))
    for shard in (1, 2):
        launcher = "--gpu", "sm_80", "--shard", f"{shard}/2", "--skip-others", "--balance", "compile_commands.json"
        for name in NAMES[:2]:
            archsplit(
                "compile", *launcher, "--", build.CUDA / "bin/nvcc", "-arch=sm_80", "-c", f"{name}.cu", cwd="sources"
            )
        run("ar", "qcs", f"../{shard}.a", *(f"{name}.o" for name in NAMES[:2]), cwd="sources")
        assert counts(extracted(f"{shard}.a")) == {"sm_80": 1, "compute_80": 1}
    archsplit("merge", "1.a", "2.a", "-o", "out")
    assert counts(extracted("out")) == {"sm_80": 2, "compute_80": 2}


@pytest.mark.fast
@pytest.mark.parametrize(("text", "message"), [("", "names no object file"), ("[1]", "not a compilation database")])
def test_a_wrong_file_to_balance_by(text, message):
    Path("times").write_text(text)
    assert (
        message
        in archsplit("compile", "--gpu", "sm_80", "--shard", "1/2", "--balance", "times", "--", "true", status=2).stderr
    )


@pytest.mark.parametrize("shards", [("1/2", "2/2"), ("1/1", "1/1")])
def test_a_build_of_another_revision_is_refused(shards):
    Path("times").write_text(LOG)
    for kernel, shard in zip(("old", "newer"), shards, strict=True):
        source = write_sources(Path(kernel)) / "kernel1.hip"
        source.write_text(source.read_text().replace("kernel1", kernel))
        launcher = "--gpu", "gfx900", "--shard", shard, "--skip-others", "--balance", "times", "--"
        said = archsplit("compile", *launcher, *HIP, *build.offload("gfx900"), "-c", source.name, cwd=kernel).stderr
        assert "deprecated" not in said
        run("ar", "qcs", "libk.a", "kernel1.o", cwd=kernel)
    assert "kernel1.o" in archsplit("merge", "old/libk.a", "newer/libk.a", "-o", "out", status=2).stderr
