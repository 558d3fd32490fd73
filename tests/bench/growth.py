"""How time and memory follow the size of made-up inputs."""

import random
import shutil
from pathlib import Path

from tests.bench.measure import ARCHSPLIT, MIB, OUT, Row, costs_of, ratio_row
from tests.support import formats, stored
from tests.support.distribution import Distribution
from tests.support.hosts import library_around
from tests.support.packages import make_deb, make_tree
from tests.support.shell import LIBDIR, run

_GPUS = ("gfx900", "gfx906", "gfx1030", "gfx1100")


def _package(tree, containers=10, code_size=4096, data_files=0):
    code = random.Random(0).randbytes(code_size)
    bundle = formats.make_bundle({formats.hip_id(gpu): gpu.encode() + code for gpu in _GPUS})
    parts = Path("parts")
    parts.mkdir()
    files = {f"{LIBDIR}/libmade.so.1": library_around(parts, [bundle] * containers)}
    for number in range(data_files):
        gpu = _GPUS[number % len(_GPUS)]
        files[f"{LIBDIR}/rocblas/library/TensileLibrary_{number // len(_GPUS)}_{gpu}.dat"] = code
    make_tree(tree, files)
    shutil.rmtree(parts)
    run(ARCHSPLIT, "split", tree, "-o", f"{tree}.split", "--format", "tree", "--no-loader")


def _commands(tree):
    return {
        "split": [tree, "-o", OUT, "--format", "tree", "--no-loader"],
        "inspect": [tree],
        "check": [f"{tree}.split"],
        "verify": [tree, f"{tree}.split"],
        "join": [f"{tree}.split", "-o", OUT],
        "prune": [tree, "--gpu", "gfx1030", "-o", OUT],
    }


def _growth(axis, base):
    """For each command, its costs on the small and on the large input."""
    trees = [Path(f"{axis}-{factor}") for factor in (1, 10)]
    for tree, factor in zip(trees, (1, 10), strict=True):
        _package(tree, **{axis: base * factor})
    small, large = map(_commands, trees)
    return {name: costs_of(*([ARCHSPLIT, name, *each[name]] for each in (small, large)), rounds=3) for name in small}


def _row(work, beside, ratios, most):
    measured = ", ".join(f"`{name}` {ratio:.1f}" for name, ratio in ratios.items())
    return Row(work, beside, f"**{max(ratios.values()):.1f}**: {measured}", f"{most:g}", max(ratios.values()) <= most)


def growth():
    for axis, base, work, beside in (
        ("containers", 1000, "10,000 containers", "1,000"),
        ("data_files", 1000, "10,000 data files", "1,000"),
        ("code_size", 4 * MIB, "1,600 MiB of code", "160 MiB"),
    ):
        costs = _growth(axis, base)
        yield _row(work, beside, {name: large.seconds / small.seconds for name, (small, large) in costs.items()}, 12)
    memory = {name: large.peak_mib / small.peak_mib for name, (small, large) in costs.items()}
    yield _row("the peak memory for that", beside, memory, 1.1)


def many():
    """Each package is a source of its own, with a small library and a data file."""
    for count in (100, 400):
        Path(str(count)).mkdir()
        for number in range(count):
            make_deb(stored.package(Path("tree"), name=f"libmade{number}")).rename(f"{count}/{number}.deb")
    small, large = costs_of(*([ARCHSPLIT, "split", count, "-o", OUT] for count in ("100", "400")), rounds=3)
    yield ratio_row("`split` of 400 small `.deb` files", "100", large, small, 4.4)


def repository():
    """Each package is a source of its own. Every run makes a new repository."""
    lines = []
    for count in (100, 1000):
        distribution = Distribution(Path(str(count)).absolute())
        for number in range(count):
            tree = stored.package(Path("tree"), name=f"libmade{number}")
            make_deb(tree).rename(distribution.directory / f"{number}.deb")
        distribution.make_index()
        lines.append(distribution.line)
    commands = ([ARCHSPLIT, "repo", "--all", "--min-saving", "0", "--from", line, "-o", OUT] for line in lines)
    small, large = costs_of(*commands, rounds=1)
    yield ratio_row("`repo` of 1,000 small source packages", "100", large, small, 12)
