"""The jobs of samples/farm/, each in a checkout of its own at one path."""

import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import build
from tests.support.judges import counts, extracted
from tests.support.shell import CACHE, made_once, run

FARM = build.SAMPLES / "farm"
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(sample CXX)
list(TRANSFORM GPU_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE targets)
add_compile_options(-xhip -nogpuinc -nogpulib -fhip-new-launch-api -B/usr/lib/llvm-19/bin ${targets})
set_source_files_properties(scale.hip offset.hip PROPERTIES LANGUAGE CXX)
add_library(parts STATIC scale.hip offset.hip)
install(TARGETS parts)
if(NOT "$ENV{SKIP_OTHERS}")
    add_library(sample SHARED scale.hip offset.hip)
    set_target_properties(sample PROPERTIES SOVERSION 1)
    install(TARGETS sample)
endif()
"""


def github():
    """The variables of each build job, its commands, and those of the job that merges."""
    workflow = yaml.safe_load((FARM / "github.yml").read_text())
    matrix = workflow["jobs"]["build"]["strategy"]["matrix"]
    jobs = [{"GPU": gpu, "SHARD": shard} for gpu, shard in itertools.product(matrix["gpu"], matrix["shard"])]
    steps = ([step.get("run", "") for step in workflow["jobs"][job]["steps"]] for job in ("build", "merge"))
    return workflow["env"], jobs, *([line for line in own if line.startswith("farm/")] for own in steps)


def gitlab():
    pipeline = yaml.safe_load((FARM / "gitlab-ci.yml").read_text())
    (matrix,) = pipeline["build"]["parallel"]["matrix"]
    jobs = [dict(zip(matrix, values, strict=True)) for values in itertools.product(*matrix.values())]
    return pipeline["variables"], jobs, pipeline["build"]["script"], pipeline["merge"]["script"]


def run_job(commands, variables, **options):
    shutil.rmtree("checkout", ignore_errors=True)
    shutil.copytree(build.SAMPLES / "hip", "checkout")
    shutil.copytree(FARM, "checkout/farm")
    Path("checkout/CMakeLists.txt").write_text(PROJECT)
    Path("checkout/pieces").symlink_to("../artifacts")
    tools = {"CXX": "clang++-19", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return run("sh", "-ec", "\n".join(commands), cwd="checkout", env=tools | variables, **options)


def test_both_run_the_same_jobs():
    def words(variables, jobs, *commands):
        return variables["GPUS"], variables["SKIP_OTHERS"], [(job["GPU"], str(job["SHARD"])) for job in jobs], commands

    assert words(*github()) == words(*gitlab())


@pytest.mark.parametrize(("changes", "count"), [({}, 2), ({"SKIP_OTHERS": ""}, 4)])
def test_the_jobs(changes, count):
    variables, jobs, building, merging = gitlab()
    variables |= changes
    Path("artifacts").mkdir()
    for job in jobs:
        run_job(building, variables | job)
    run_job(merging, variables)
    # Two sources, in an archive and perhaps in a library.
    assert counts(extracted("checkout/packages")) == {"gfx900": count, "gfx1030": count}

    for piece in Path("artifacts").glob("gfx1030-*"):
        piece.unlink()
    assert "gfx1030" in run_job(merging, variables, status=1).stdout


@pytest.mark.corpus
def test_actionlint_accepts_the_workflows():
    """Needs micromamba, since Debian has no actionlint."""
    tools = made_once(
        CACHE / "actionlint",
        lambda place: run("micromamba", "create", "-y", "-p", place / "env", "-c", "conda-forge", "actionlint"),
    )
    run(tools / "env/bin/actionlint", *build.SAMPLES.glob("*/github.yml"))
