"""What the fuzzer and the mutation tests do with an input. Any exception that escapes is a fault."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from splitter.base.choices import Compression
from splitter.base.errors import ArchsplitError
from splitter.base.output import scratch_space
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.deb.manifest import read_manifest
from splitter.gpu.devices import parse_gpus
from splitter.operations.check import CheckOptions, check
from splitter.operations.extract import extract
from splitter.operations.inspect import inspect
from splitter.operations.join import join
from splitter.operations.prune import prune
from splitter.operations.split import SplitOptions, split
from splitter.packs.restore import Restoration
from splitter.plan.config import load_config
from splitter.plan.settings import Settings
from splitter.report.inspect import inspect_json, inspect_lines
from splitter.report.page import page
from splitter.scan.inputs import open_inputs

OPTIONS = SplitOptions(load_config(None, Settings(compression=Compression.NONE)), with_loader=False)
WORKERS = Workers()


def exercise(data):
    """Returns whether the input could be split."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        source = directory / "input"
        source.write_bytes(data)
        with suppress(ArchsplitError), scratch_space() as scratch:
            packages = open_inputs([source], scratch, WORKERS)
            summaries = inspect(packages, scratch)
            assert all(min(summary.layout.values()) >= 0 for summary in summaries)
            inspect_json(summaries)
            list(inspect_lines(summaries))
            page(summaries, check(packages, CheckOptions(OPTIONS.config, with_sizes=True), scratch))
        if data.startswith(b"ASPL"):
            _read_documents(Span.of_bytes(data))
        if data.startswith(b"#"):
            with suppress(ArchsplitError):
                load_config(source)
        expected = {"input"}
        with suppress(ArchsplitError):
            extract([source], directory / "extracted", [], WORKERS)
            expected.add("extracted")
        with suppress(ArchsplitError):
            result = split([source], directory / "split", OPTIONS, WORKERS)
            expected.add("split")
        with suppress(ArchsplitError):
            prune(
                source,
                parse_gpus(["sm_80" if b"nv_fatbin" in data else "gfx900"]),
                directory / "pruned",
                OPTIONS.config,
                WORKERS,
            )
            expected.add("pruned")
        assert set(os.listdir(directory)) == expected
        if "split" in expected:
            _check_join(directory, data, result)
        return "split" in expected


def _read_documents(span):
    with suppress(ArchsplitError):
        read_manifest(span)
    with suppress(ArchsplitError), scratch_space() as scratch:
        Restoration(span, span, {}, scratch).store(WORKERS)


def _check_join(directory, data, result):
    """Whatever could be split must join."""
    join([directory / "split"], directory / "joined", WORKERS)
    (plan,) = result.plans
    if plan.package.bare and not plan.libraries[0].irreproducible:
        assert (directory / "joined" / plan.libraries[0].path).read_bytes() == data
