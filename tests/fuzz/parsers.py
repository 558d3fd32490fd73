"""The atheris target for the Python parsers. It takes libFuzzer's arguments."""

import sys

import atheris

with atheris.instrument_imports(include=["splitter"]):
    from tests.fuzz.exercise import exercise

atheris.Setup(sys.argv, lambda data: exercise(data) and None)
atheris.Fuzz()
