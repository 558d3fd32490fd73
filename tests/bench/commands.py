"""archsplit on real libraries and packages, beside the tools that it should keep up with."""

import operator
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from tests.bench.measure import ARCHSPLIT, MIB, OUT, Cost, Row, cost_of, costs_of, in_turns, ratio_row, typical
from tests.support import build, mirror
from tests.support.packages import control_of
from tests.support.shell import CACHE, ROOT, made_once, run
from tests.support.wheels import torch_stack, wheel_named


def library():
    for suite, package in (("bookworm", "librocsparse0"), ("trixie", "librocsolver0")):
        fat = mirror.library(suite, package)
        _split_to_trees(fat)
        works = [
            (f"`split` of {package}'s library to trees", ["split", fat, "-o", OUT, "--format", "tree"], 1.5, 200),
            ("`verify`", ["verify", fat, "split"], 2, None),
            ("`join`", ["join", "split", "-o", OUT], 1.3, None),
            ("`check` of it", ["check", fat], 1, None),
            ("`check` of its trees", ["check", "split"], 1, None),
            ("`prune` to gfx1030", ["prune", fat, "--gpu", "gfx1030", "-o", OUT], 1, None),
        ]
        for work, arguments, most, most_mib in works:
            ours, copying = costs_of([ARCHSPLIT, *arguments], ["cp", "--reflink=never", fat, OUT])
            yield ratio_row(work, "`cp --reflink=never`", ours, copying, most, most_mib)


def _split_to_trees(fat):
    shutil.rmtree("split", ignore_errors=True)
    run(ARCHSPLIT, "split", fat, "-o", "split", "--format", "tree")


def compressed():
    """librccl1 is one bundle of a gigabyte."""
    for package in ("librocblas5", "librocsparse1", "librccl1"):
        fat = mirror.library("experimental", package)
        _split_to_trees(fat)
        works = [
            (f"`split` of {package}'s library to trees", ["split", fat, "-o", OUT, "--format", "tree"], 1.25),
            ("`verify`", ["verify", fat, "split"], 1.5),
            ("`join`", ["join", "split", "-o", OUT], 1),
        ]
        measures = [partial(_round_trip, fat), *(partial(cost_of, [ARCHSPLIT, *words]) for _, words, _ in works)]
        trip, *costs = map(typical, in_turns(operator.call, measures, rounds=3))
        for (work, _, most), ours in zip(works, costs, strict=True):
            yield ratio_row(work, "one round trip", ours, trip, most, int(trip.peak_mib) + 400)


def _round_trip(library):
    """The largest bundle stands for its memory."""
    seconds, largest = run(sys.executable, "-m", "tests.bench.round_trip", library, cwd=ROOT).stdout.split()
    return Cost(float(seconds), int(largest) / MIB)


def archives():
    fat = mirror.unpacked("experimental", "libcomposable-kernel-dev")
    for name, gpus in (("one", "gfx90a"), ("other", "gfx1100,gfx1200")):
        run(ARCHSPLIT, "prune", fat, "--gpu", gpus, "-o", name)
    cost = cost_of([ARCHSPLIT, "merge", "one", "other", "-o", OUT, "--format", "tree"])
    measured = f"{cost.peak_mib:,.0f} MiB, in {cost.seconds:.0f} s"
    yield Row("`merge` of two halves of libcomposable-kernel-dev", "", measured, "500 MiB", cost.peak_mib <= 500)


def _cuobjdump():
    """12.9 is on conda-forge only. Without micromamba, Debian's stands in, and the table says which ran."""
    if not shutil.which("micromamba"):
        return build.cuda12_tool("cuobjdump")
    create = ["micromamba", "create", "-y", "-c", "conda-forge", "cuda-cuobjdump=12.9", "-p"]
    return made_once(CACHE / "cuobjdump-12.9", lambda into: run(*create, into / "env")) / "env/bin/cuobjdump"


def inspect():
    fat = mirror.library("bookworm", "librocsparse0")
    costs = costs_of([ARCHSPLIT, "inspect", fat], ["roc-obj-ls", fat])
    yield ratio_row("`inspect` of librocsparse0's library", "`roc-obj-ls`", *costs, 1)
    tool = _cuobjdump()
    version = re.search(r"release ([\d.]+)", run(tool, "--version").stdout)[1]
    for suite, package in (("trixie", "libcublas12"), ("sid", "libcublaslt12")):
        fat = mirror.library(suite, package)
        ours, theirs = costs_of([ARCHSPLIT, "inspect", fat], [tool, "-lelf", "-lptx", fat])
        work, beside = f"`inspect` of {package}'s library", f"`cuobjdump -lelf -lptx` {version}"
        yield ratio_row(work, beside, ours, theirs, 0.2 if theirs.seconds > 2 else 1)


def start():
    costs = costs_of([ARCHSPLIT, "--help"], [sys.executable, "-c", "import typer"], rounds=21)
    yield ratio_row("`archsplit --help`", '`python -c "import typer"`', *costs, 2)


def packages():
    for suite, package in (("bookworm", "librocsparse0"), ("trixie", "librocblas0")):
        yield from _package_rows(suite, package, 1, 1)


def middle():
    """From 20 to 200 MiB installed."""
    yield from _package_rows("bookworm", "librocrand1", 0.8, 1.3)
    for package in ("librocrand1", "libcurand10", "libnppif12"):
        yield from _package_rows("trixie", package, 0.8, 1.3)


def _package_rows(suite, package, most, most_size):
    deb = mirror.deb(suite, package)
    theirs = cost_of(["sh", "-ec", 'dpkg-deb -R "$1" "$2"; dpkg-deb -Zxz -b "$2"', "sh", deb, OUT / "tree"])
    ours = cost_of([ARCHSPLIT, "split", deb, "-o", OUT])
    work = f"{suite}'s {package} ({int(control_of(deb)['Installed-Size']) >> 10:,} MiB), `.deb` to `.deb`s"
    yield ratio_row(work, "`dpkg-deb -R`, then `-Zxz -b`", ours, theirs, most, 2048)
    yield _size_row(deb, most_size)


def wheel():
    fat = wheel_named(torch_stack(), "torch")
    repack = 'unzip -q "$1" -d "$2"/files; cd "$2"/files; zip -qr ../again.whl .'
    pruning = [ARCHSPLIT, "prune", fat, "--gpu", "sm_90", "-o", OUT]
    ours, theirs = costs_of(pruning, ["sh", "-ec", repack, "sh", fat, OUT], rounds=1)
    yield ratio_row("`prune` of the wheel of torch 2.14 to sm_90", "`unzip`, then `zip`", ours, theirs, 0.2, 500)
    cost_of(pruning)
    (small,) = OUT.glob("*.whl")
    run("sh", "-ec", repack, "sh", small, OUT)
    ours, theirs = small.stat().st_size, (OUT / "again.whl").stat().st_size
    measured = f"**{ours / theirs:.3f}** ({ours / MIB:.1f} MiB / {theirs / MIB:.1f} MiB)"
    yield Row("its size", "the same files from `zip`", measured, "1.02", ours <= 1.02 * theirs)


def _size_row(deb, most=1):
    total, fat = sum(path.stat().st_size for path in OUT.iterdir()), deb.stat().st_size
    measured = f"**{total / fat:.2f}** ({total / MIB:.1f} MiB / {fat / MIB:.1f} MiB)"
    return Row("their total size", "the fat `.deb`", measured, f"{most:g}", total <= most * fat)


def largest():
    deb, most_used = mirror.deb("sid", "librocblas4"), 0
    with ThreadPoolExecutor(1) as pool:
        splitting = pool.submit(cost_of, [ARCHSPLIT, "split", deb, "-o", OUT])
        while wait([splitting], timeout=0.5).not_done:
            most_used = max(most_used, _disk_use(OUT))
    cost, installed = splitting.result(), 1024 * int(control_of(deb)["Installed-Size"])
    measured = f"{cost.peak_mib:,.0f} MiB, in {cost.seconds:.0f} s"
    yield Row("librocblas4, `.deb` to `.deb`s", "", measured, "2,048 MiB", cost.peak_mib <= 2048)
    yield _size_row(deb)
    measured = f"**{most_used / installed:.2f}** ({most_used / MIB:,.0f} MiB / {installed / MIB:,.0f} MiB)"
    yield Row("its scratch space and output, at the peak", "its installed size", measured)


def _disk_use(directory):
    used = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            try:
                used += 512 * Path(parent, name).lstat().st_blocks
            except FileNotFoundError:
                continue
    return used
