"""Kernels from split, pruned and merged libraries compute the right numbers, through real HIP on an emulated GPU."""

import signal
import struct
from functools import cache

import pytest

from tests.support import build, formats, mirror
from tests.support.loading import hip_compute, install, split_trees
from tests.support.shell import archsplit

NEWER = [pytest.param(runtime, marks=pytest.mark.corpus) for runtime in ("6.4", "7.2")]
ROCRAND_SUITES = {"5.2": "bookworm", "5.7": "bookworm", "6.4": "sid", "7.2": "experimental"}
WORD = 0xFFFF_FFFF
# Neither fills its last wave, so lanes that must stay idle are tested too.
PHILOX_COUNT, SAMPLE_COUNT = 10_001, 100


def philox_block(counter):
    """Philox4x32-10 with key 0, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"."""
    words, key = [counter, 0, 0, 0], [0, 0]
    for _ in range(10):
        first, second = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        words = [second >> 32 ^ words[1] ^ key[0], second & WORD, first >> 32 ^ words[3] ^ key[1], first & WORD]
        key = [key[0] + 0x9E3779B9 & WORD, key[1] + 0xBB67AE85 & WORD]
    return words


@cache
def philox_numbers():
    assert philox_block(0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8], "the authors' known answer"
    return [word for counter in range(PHILOX_COUNT // 4 + 1) for word in philox_block(counter)][:PHILOX_COUNT]


def sample_table():
    table = [1]
    for _ in range(2048):
        table.append(table[-1] * 1664525 + 1013904223 & WORD)
    return table[1:]


def sample_numbers():
    table = sample_table()
    return [value * table[value] & WORD for value in range(7, 7 + SAMPLE_COUNT)]


def split(fat, tmp_path):
    return install(split_trees(fat, tmp_path / "out"), tmp_path / "root", ["gfx10"])


def pruned(fat, tmp_path, gpu="gfx1030"):
    (tmp_path / gpu).mkdir()
    archsplit("prune", fat, "--gpu", gpu, "-o", tmp_path / gpu / fat.name)
    kept = archsplit("inspect", tmp_path / gpu / fat.name, "--targets").stdout.split()
    assert {target.partition(":")[0] for target in kept} == {gpu}
    return tmp_path / gpu / fat.name


def merged(builds, tmp_path):
    archsplit("merge", *builds, "-o", tmp_path / "out", "--format", "tree", "--no-loader")
    return install(tmp_path / "out", tmp_path / "root", ["gfx10"])


def merged_halves(fat, tmp_path):
    return merged([pruned(fat, tmp_path, gpu) for gpu in ("gfx908", "gfx1030")], tmp_path)


@pytest.mark.parametrize("runtime", ["5.2", "5.7", *NEWER])
@pytest.mark.parametrize("make", [split, pruned, merged_halves])
def test_philox(tmp_path, runtime, make):
    """experimental's rocRAND has compressed bundles."""
    library = make(mirror.library(ROCRAND_SUITES[runtime], "librocrand1"), tmp_path)
    assert hip_compute(runtime, "philox", library, PHILOX_COUNT).numbers == philox_numbers()


@pytest.mark.parametrize(
    ("runtime", "flags"),
    [
        ("5.2", []),
        ("5.7", []),
        *(
            pytest.param(runtime, flags, marks=pytest.mark.corpus)
            for runtime in ("6.4", "7.2")
            for flags in ([], ["--offload-compress"])
        ),
    ],
)
@pytest.mark.parametrize("make", [split, pruned, merged])
def test_sample(tmp_path, runtime, flags, make):
    if make is merged:
        source = [build.hip_library(target, None, *flags) for target in ("gfx900", "gfx1030")]
    else:
        source = build.hip_library("gfx900 gfx90a gfx1030 gfx1100", None, *flags)
    assert hip_compute(runtime, "sample", make(source, tmp_path), SAMPLE_COUNT).numbers == sample_numbers()


def flip_everywhere(pack, constant):
    content = pack.read_bytes()
    wanted = struct.pack("<I", constant)
    places = [offset for offset in range(0, len(content), 4) if content.startswith(wanted, offset)]
    assert places
    for offset in places:
        formats.flip_byte(pack, offset)


def test_a_flipped_byte_in_a_pack_changes_the_samples_result(tmp_path):
    library = split(build.hip_library("gfx900 gfx90a gfx1030 gfx1100"), tmp_path)
    flip_everywhere(next((tmp_path / "root").rglob("*.pack")), sample_table()[7])
    numbers = hip_compute("5.2", "sample", library, SAMPLE_COUNT).numbers
    assert numbers[0] != sample_numbers()[0]
    assert numbers[1:] == sample_numbers()[1:]


def test_a_flipped_multiplier_in_a_pack_spoils_philox(rocrand_trees, tmp_path):
    library = install(rocrand_trees, tmp_path / "root", ["gfx10"])
    flip_everywhere(next((tmp_path / "root").rglob("*.pack")), 0xD2511F53)
    numbers = hip_compute("5.2", "philox", library, PHILOX_COUNT).numbers
    assert not any(got == right for got, right in zip(numbers, philox_numbers(), strict=True))


def test_the_emulator_names_an_instruction_that_it_lacks(tmp_path):
    library = split(build.hip_library("gfx900 gfx90a gfx1030 gfx1100"), tmp_path)
    pack = next((tmp_path / "root").rglob("*.pack"))
    s_endpgm, s_barrier = struct.pack("<I", 0xBF81_0000), struct.pack("<I", 0xBF8A_0000)
    pack.write_bytes(pack.read_bytes().replace(s_endpgm, s_barrier))
    result = hip_compute("5.2", "sample", library, SAMPLE_COUNT, status=-signal.SIGABRT)
    assert "the instruction s_barrier is not simulated" in result.stderr
