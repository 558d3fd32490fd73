"""What the loader adds to `dlopen`."""

import re
import statistics
from pathlib import Path

from tests.bench.measure import ARCHSPLIT, Row, in_turns
from tests.support import build, mirror
from tests.support.embedded import nvidia_library
from tests.support.loading import NO_GPUS, install, pack_pages_of_two_processes
from tests.support.shell import LIBDIR, run


def _split(package, fat, *options):
    """The trees, and an environment with the loader as `split` builds it."""
    trees = Path(package)
    run(ARCHSPLIT, "split", fat, "-o", trees, "--format", "tree", "--name", package, *options)
    loader = (trees / "libarchsplit1").rename(f"{package}.loader")
    return trees, {"LD_LIBRARY_PATH": loader / LIBDIR, **NO_GPUS}


def _added(fat, split, environment):
    """Milliseconds for each, and the private MiB that the split one takes beyond the fat one's."""
    dependencies = re.findall(r"Shared library: \[(.*)\]", run("readelf", "-d", fat).stdout)

    def measure(library):
        result = run(build.timed_dlopen(), *dependencies, library, env=environment)
        assert result.stderr == "", result.stderr
        return list(map(int, result.stdout.split()))

    (fat_ns, fat_kib), (split_ns, split_kib) = (
        map(statistics.median, zip(*results, strict=True)) for results in in_turns(measure, [fat, split], 51)
    )
    return fat_ns / 1e6, split_ns / 1e6, (split_kib - fat_kib) / 1024


def dlopen():
    for name, suite, package, family, most_ms, most_mib in (
        ("rocSPARSE", "bookworm", "librocsparse0", "gfx9", (2, 2), 1),
        ("cuBLASLt", "sid", "libcublaslt12", "sm90", (3, 25), None),
    ):
        fat = mirror.library(suite, package)
        trees, environment = _split(package, fat)
        for families, most in zip(([family], None), most_ms, strict=True):
            split = install(trees, Path("root"), families)
            fat_ms, split_ms, mib = _added(fat, split, environment)
            yield Row(
                f"`dlopen` of split {name} with {family if families else 'all families'}",
                "the fat library",
                f"**{split_ms - fat_ms:+.1f} ms** ({split_ms:.1f} / {fat_ms:.1f}), {mib:+.2f} MiB private",
                f"{most} ms" + f", {most_mib} MiB" * bool(most_mib),
                split_ms - fat_ms <= most and (not most_mib or mib <= most_mib),
            )


def embedded():
    fat = nvidia_library("cuBLASLt 13")
    trees, environment = _split("libcublaslt13", fat, "--embedded")
    for family in ("sm90", "sm100"):
        fat_ms, split_ms, mib = _added(fat, install(trees, Path("root"), [family]), environment)
        yield Row(
            f"`dlopen` of cuBLASLt 13, split with `--embedded`, with {family}",
            "the fat library",
            f"**{split_ms - fat_ms:+.1f} ms** ({split_ms:.1f} / {fat_ms:.1f}), {mib:+.2f} MiB private",
            "5 ms, 5 MiB",
            split_ms - fat_ms <= 5 and mib <= 5,
        )


def sharing():
    trees, _ = _split("librocsparse0", mirror.library("bookworm", "librocsparse0"))
    shared, private = pack_pages_of_two_processes(install(trees, Path("root"), ["gfx10"]))
    measured = f"**{shared / 1024:.0f} MiB** shared, {private / 1024:.2f} MiB private"
    yield Row("two processes that read rocSPARSE's gfx10 code", "", measured, "1% private", private < shared / 99)
