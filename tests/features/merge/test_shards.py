"""Dividing a build by GPU and by source."""

import itertools
import re
import shutil
from collections import Counter

import pytest

from tests.support import build
from tests.support.judges import by_cuobjdump, counts, extracted
from tests.support.loading import bundles, hip_picks, install, load
from tests.support.shell import archsplit, run

HIP = [*build.clang(), "-xhip", "-nogpuinc", "-fhip-new-launch-api", "-fPIC", "-O2", "-mcode-object-version=4"]
GPUS = {"gfx900": "gfx900:xnack-", "gfx1030": "gfx1030"}
NAMES = [f"kernel{number}" for number in range(4)]
JOBS = list(itertools.product(GPUS, ("1/2", "2/2")))


def write_sources(directory, suffix="hip"):
    directory.mkdir(exist_ok=True)
    shutil.copy(build.SAMPLES / "hip/minimal_hip.h", directory)
    include = '#include "minimal_hip.h"\n' if suffix == "hip" else ""
    for number, name in enumerate(NAMES):
        text = f'{include}extern "C" __global__ void {name}(int *p) {{ *p = {number}; }}\n'
        (directory / f"{name}.{suffix}").write_text(text)
    return directory


def compile_job(directory, gpus, shard, *flags):
    """Each job has its own copy of the sources, as on a farm. The last is for gfx900 alone."""
    write_sources(directory)
    launcher = ["compile", "--gpu", gpus, *(["--shard", shard] if shard else []), "--"]
    for name in NAMES:
        targets = build.offload("gfx900" if name == NAMES[-1] else " ".join(GPUS))
        archsplit(*launcher, *HIP, *flags, *targets, "-c", f"{name}.hip", cwd=directory)
    objects = [f"{name}.o" for name in NAMES]
    run("ar", "qcs", "libk.a", *objects, cwd=directory)
    archsplit(*launcher, "g++", "-shared", "-Wl,-soname,libk.so.1", *objects, "-o", "libk.so.1", cwd=directory)
    return directory


@pytest.fixture(scope="module", params=[[], ["--offload-compress"]], ids=["plain", "compressed"])
def jobs(request, tmp_path_factory):
    """The directory of each job, and under None that of one build of everything."""
    base = tmp_path_factory.mktemp("jobs")
    made = {job: compile_job(base / str(n), *job, *request.param) for n, job in enumerate(JOBS)}
    return made | {None: compile_job(base / "whole", ",".join(GPUS), None, *request.param)}


def test_shards_merge_to_one_build(jobs, tmp_path):
    shares = [extracted(jobs[job] / "libk.a") for job in JOBS]
    assert all(shares)
    assert sum(shares, Counter()) == extracted(jobs[None] / "libk.a")

    archsplit("merge", *(jobs[job] / "libk.a" for job in JOBS), "-o", "static")
    run("g++", "-shared", "-Wl,--whole-archive", "static/libk.a", "-Wl,--no-whole-archive", "-o", "linked.so")
    expected = bundles(load(jobs[None] / "libk.so.1"))
    assert bundles(load(tmp_path / "linked.so")) == expected
    assert b"archsplit1-shard" not in (tmp_path / "static/libk.a").read_bytes()

    archsplit("merge", *(jobs[job] / "libk.so.1" for job in JOBS), "-o", "shared", "--format", "tree", "--no-loader")
    library = install(tmp_path / "shared", tmp_path / "root")
    assert bundles(load(library)) == expected
    for job in JOBS:
        archsplit("verify", jobs[job] / "libk.a", "static/libk.a")
        archsplit("verify", jobs[job] / "libk.so.1", "shared")


@pytest.mark.corpus
def test_the_real_runtime_picks_the_same_from_merged_shards(jobs, tmp_path):
    archsplit("merge", *(jobs[job] / "libk.so.1" for job in JOBS), "-o", "shared", "--format", "tree", "--no-loader")
    libraries = install(tmp_path / "shared", tmp_path / "root"), jobs[None] / "libk.so.1"
    merged, whole = (hip_picks("6.4", library, GPUS["gfx900"]).picks for library in libraries)
    assert merged == whole


@pytest.mark.parametrize("file", ["libk.a", "libk.so.1"])
def test_a_missing_shard_is_named(jobs, tmp_path, file):
    for gpu, shard in JOBS:
        others = [jobs[job] / file for job in JOBS if job != (gpu, shard)]
        assert f"the shard {shard} for {gpu} is missing" in archsplit("merge", *others, "-o", "out", status=2).stderr
    first = jobs[JOBS[0]] / file
    for command in (["merge", first], ["merge", first, shutil.copy(first, ".")], ["split", first]):
        assert "the shard 2/2 for gfx900 is missing" in archsplit(*command, "-o", "out", status=2).stderr
    assert not (tmp_path / "out").exists()
    archsplit("check", first, "--gpu", "gfx900", status=1)


def test_no_device_code_is_compiled_for_nothing(tmp_path):
    """The device's pass over this source fails, so a job that succeeds has not made one."""
    (tmp_path / "k.hip").write_text(
        f'#include "{build.SAMPLES}/hip/minimal_hip.h"\n__global__ void k() {{}}\n'
        "#ifdef __HIP_DEVICE_COMPILE__\n#error device pass\n#endif\n"
    )

    def status(gpu, *shard):
        command = ["compile", "--gpu", gpu, *shard, "--", *HIP, "--offload-arch=gfx900", "-c", "k.hip"]
        return archsplit(*command, status=None).returncode

    assert (status("gfx900"), status("gfx1030")) == (1, 0)
    assert sorted(status("gfx900", "--shard", f"{n}/3") for n in (1, 2, 3)) == [0, 0, 1]


def test_jobs_may_divide_differently_for_each_gpu(tmp_path):
    ways = [("gfx900", "1/2"), ("gfx900", "2/2"), ("gfx1030", None)]
    archives = [compile_job(tmp_path / str(n), *way) / "libk.a" for n, way in enumerate(ways)]
    archsplit("merge", *archives, "-o", "out")
    assert counts(extracted("out/libk.a")) == {"gfx900": 4, "gfx1030": 3}


def test_cuda_shards(tmp_path):
    """nvcc hashes a source's path into names, so all jobs use one."""
    sources = write_sources(tmp_path / "sources", "cu")

    def archive(name, gpus, shard):
        nvcc = [build.CUDA / "bin/nvcc", *build.gencode("sm_80 sm_90")]
        for each in NAMES[:3]:
            archsplit("compile", "--gpu", gpus, "--shard", shard, "--", *nvcc, "-c", f"{each}.cu", cwd=sources)
        run("ar", "qcs", tmp_path / name, *sorted(sources.glob("*.o")))
        return name

    shards = [archive(f"{n}.a", "8.0,9.0", f"{n}/2") for n in (1, 2)]
    assert re.search(r"shards 2/2 for sm_80, 2/2 for sm_90", archsplit("merge", shards[0], "-o", "x", status=2).stderr)
    archsplit("merge", *shards, "-o", "out")
    ours, theirs = next((tmp_path / "out").iterdir()), archive("whole.a", "8.0,9.0", "1/1")
    cuobjdump = build.cuda12_tool("cuobjdump")
    assert by_cuobjdump(cuobjdump, ours) == by_cuobjdump(cuobjdump, theirs)
    assert counts(extracted(ours)) == {"sm_80": 3, "sm_90": 3}


@pytest.mark.fast
@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/0", "a/b", "", "-1/2", "1/2/3"])
def test_a_bad_shard(shard):
    assert (
        "--shard must be I/N"
        in archsplit("compile", "--gpu", "gfx900", f"--shard={shard}", "--", "true", status=2).stderr
    )


def test_jobs_that_disagree_on_a_sources_shard(tmp_path):
    """Macros count towards the choice, so with enough of them each job leaves the source to the other."""
    write_sources(tmp_path)
    for shard in (1, 2):
        for value in itertools.count():
            job = ["--gpu", "gfx1030", "--shard", f"{shard}/2", "--", *HIP, "-cuid=same", f"-DUNUSED={value}"]
            archsplit("compile", *job, *build.offload("gfx1030"), "-c", "kernel0.hip", "-o", f"{shard}.o")
            if not archsplit("inspect", f"{shard}.o", "--targets").stdout:
                break
    assert "the jobs disagree on which shard" in archsplit("merge", "1.o", "2.o", "-o", "out", status=2).stderr
