"""python -m tests.fuzz.run SECONDS: runs both fuzzers side by side. What they find lands in findings/."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from splitter.loader.recipe import SOURCE_DIRECTORY, sources
from tests.fuzz import seeds
from tests.support import build
from tests.support.shell import CACHE, ROOT, run

FINDINGS = ROOT / "tests/fuzz/findings"


def pack_fuzzer(directory):
    flags = [
        "-fsanitize=fuzzer",
        *build.SANITIZERS,
        "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION",
        f"-I{SOURCE_DIRECTORY}",
    ]
    run("clang-19", *build.STRICT, *flags, ROOT / "tests/fuzz/fuzz_pack.c", *sources(), "-o", directory / "fuzz_pack")
    return directory / "fuzz_pack"


def pack_seeds(directory):
    packs = [path.read_bytes() for path in seeds.packs(directory)]
    packs.append(seeds.later_pack())
    return [*packs, *map(b"".join, itertools.combinations(packs, 2))]


def start(name, command, inputs, seconds):
    corpus = CACHE / "fuzz" / name
    for directory in (corpus, FINDINGS / name):
        directory.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(inputs):
        (corpus / f"seed{number}").write_bytes(data)
    options = [
        f"-max_total_time={seconds}",
        "-timeout=20",
        "-rss_limit_mb=2048",
        f"-artifact_prefix={FINDINGS / name}/",
    ]
    return subprocess.Popen([*command, *options, corpus], env={**os.environ, "ARCHSPLIT_QUIET": "1"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        fuzzers = [
            start("parsers", [sys.executable, "-m", "tests.fuzz.parsers"], seeds.for_parsers(Path(first)), sys.argv[1]),
            start("packs", [pack_fuzzer(Path(second))], pack_seeds(Path(second)), sys.argv[1]),
        ]
        statuses = [fuzzer.wait() for fuzzer in fuzzers]
    sys.exit(any(statuses))
