"""What the fuzzer and the mutation tests do with an input. Any exception that escapes is a fault."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import splitter
from splitter.base.errors import BadInputError
from splitter.base.scratch import scratch_space
from splitter.base.span import Span
from splitter.base.workers import ONE_THREAD
from splitter.config.load import load_config
from splitter.formats.rpm.database import stale_warnings
from splitter.store.file_index import PackDirectory
from splitter.store.manifest import read_manifest
from splitter.store.restore import Restoration


@contextmanager
def refusal_allowed():
    try:
        yield
    except splitter.ArchsplitError as error:
        # The API words a failure of the system as it does bad input, and no input may cause one.
        if isinstance(error.__cause__, OSError) and not isinstance(error, BadInputError):
            raise


def exercise(data):
    """Returns whether the input could be split."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        source = directory / "input"
        source.write_bytes(data)
        expected = {"input"}
        with refusal_allowed():
            found = splitter.inspect(source, kernels=True, jobs=1)
            assert all(min(row["layout"].values()) >= 0 for row in found.to_json()["files"])
            assert found.to_text()
            assert splitter.check(source, html=directory / "page", jobs=1).to_text()
            expected.add("page")
        if data.startswith(b"ASPL"):
            _read_documents(Span.of_bytes(data))
        if data.startswith((b"RpmP", b"SQLite")) or data[12:16] == b"\x61\x15\x06\0":
            with scratch_space() as scratch:
                stale_warnings(Span.of_file(source), bool, scratch)
        if data.startswith(b"#"):
            with refusal_allowed():
                load_config(source)
        with refusal_allowed():
            splitter.extract(source, directory / "extracted", jobs=1)
            expected.add("extracted")
        with refusal_allowed():
            result = splitter.split(
                source, directory / "split", compression="none", loader=False, embedded=True, jobs=1
            )
            expected.add("split")
        with refusal_allowed():
            gpu = "sm_80" if b"nv_fatbin" in data or b".resource" in data else "gfx900"
            splitter.prune(source, directory / "pruned", gpus=gpu, embedded=True, jobs=1)
            expected.add("pruned")
        assert set(os.listdir(directory)) == expected
        if "split" in expected:
            _check_join(directory, data, result)
        return "split" in expected


def _read_documents(span):
    with refusal_allowed():
        read_manifest(span)
    with refusal_allowed(), scratch_space() as scratch:
        Restoration(span, PackDirectory({}, span, {}), scratch).store(ONE_THREAD)


def _check_join(directory, data, result):
    """Whatever could be split must join."""
    joined = splitter.join(directory / "split", directory / "joined", jobs=1)
    assert joined.exact or any("cannot be reproduced" in warning for warning in result.warnings)
    if data.startswith(b"\x7fELF") and joined.exact:
        (path,) = result.to_json()["originals"][0]["split_files"]
        assert (directory / "joined" / path).read_bytes() == data
