"""The benchmark runs. Its figures are never held to anything here."""

import re
import sys

import pytest

from tests.support.shell import ROOT, run


def test_the_benchmark_prints_a_table():
    table = run(sys.executable, "-m", "tests.bench.run", "start", cwd=ROOT).stdout
    ratio, ours, theirs = map(float, re.search(r"--help.*\*\*(.+)\*\* \((.+) s / (.+) s\)", table).groups())
    assert ratio == pytest.approx(ours / theirs, rel=0.03)
