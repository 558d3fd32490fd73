"""What `verify` prints."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from splitter.base.text import plural
from splitter.operations.verify import VerifyResult

_MOST_FINDINGS = 40


def verify_json(result: VerifyResult) -> dict[str, Any]:
    return {"schema": 1, "passed": not result.findings, **asdict(result), "gpus": sorted(result.gpus)}


def verify_lines(result: VerifyResult) -> Iterator[str]:
    yield from result.notes
    yield from (f"{finding.file}: {finding.message}" for finding in result.findings[:_MOST_FINDINGS])
    if result.findings:
        more = f", of which --json lists all; the first {_MOST_FINDINGS} are above" * (
            len(result.findings) > _MOST_FINDINGS
        )
        yield f"Failed: {plural(len(result.findings), 'finding')}{more}."
        return
    yield f"Verified {', '.join(result.packages)}:"
    yield f"  {plural(result.files, 'file')} and {plural(result.code_objects, 'moved code object')} are intact"
    yield f"  {plural(len(result.gpus), 'GPU')} pick the same code from their own family"
    if result.split_files:
        yield (
            f"  join gives back {plural(result.split_files, 'split file')}, "
            f"whose host code is the same by {result.reader}"
        )
