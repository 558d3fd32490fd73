"""Seeded mutations, and a replay of all that the fuzzers have found."""

import sys

import pytest

from tests.fuzz import seeds
from tests.fuzz.exercise import exercise
from tests.fuzz.run import FINDINGS, pack_fuzzer, pack_seeds
from tests.support.shell import ROOT, run


@pytest.mark.parametrize("count", [200, pytest.param(1000, marks=pytest.mark.corpus)])
@pytest.mark.parametrize("kind", ["hip", "cuda", "deb", "rpm", "blobs"])
def test_mutations_give_a_result_or_a_clear_error(tmp_path, kind, count):
    makers = {"hip": seeds.hip_library, "cuda": seeds.cuda_library, "blobs": seeds.with_blobs}
    source = makers[kind]() if kind in makers else getattr(seeds, kind)(tmp_path)
    split = int(run(sys.executable, "-m", "tests.fuzz.mutate", count, source, cwd=ROOT).stdout)
    assert 0.1 < split / count < 0.95


@pytest.mark.parametrize("count", [25, pytest.param(1000, marks=pytest.mark.corpus)])
def test_mutations_of_what_is_only_read(tmp_path, count):
    assert (
        run(sys.executable, "-m", "tests.fuzz.mutate", count, *seeds.unsplittable(tmp_path), cwd=ROOT).stdout == "0\n"
    )


def test_parser_seeds_and_findings(tmp_path):
    findings = [path.read_bytes() for path in sorted(FINDINGS.glob("parsers/*"))]
    assert sum(map(exercise, [*seeds.for_parsers(tmp_path), *findings])) >= 4


def test_pack_seeds_and_findings(tmp_path):
    inputs = sorted(FINDINGS.glob("packs/*"))
    for number, data in enumerate(pack_seeds(tmp_path)):
        inputs.append(tmp_path / f"seed{number}")
        inputs[-1].write_bytes(data)
    assert run(pack_fuzzer(tmp_path), *inputs).stderr.count("Executed") == len(inputs)
