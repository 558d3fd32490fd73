"""What `verify` prints."""

from collections.abc import Iterator
from typing import Any

from splitter.base.text import plural
from splitter.features.verify.run import Verification

_MOST_FINDINGS = 40


def verify_json(proved: Verification) -> dict[str, Any]:
    return {
        "schema": 1,
        "passed": not proved.findings,
        "reader": proved.reader,
        "findings": [finding.to_json() for finding in proved.findings],
        "notes": list(proved.notes),
        "packages": list(proved.packages),
        "files": proved.files,
        "split_files": proved.split_files,
        "code_objects": proved.code_objects,
        "gpus": sorted(proved.gpus),
    }


def verify_lines(proved: Verification) -> Iterator[str]:
    yield from proved.notes
    yield from (f"{finding.file}: {finding.message}" for finding in proved.findings[:_MOST_FINDINGS])
    if proved.findings:
        cut_short = len(proved.findings) > _MOST_FINDINGS
        more = f", of which --json lists all; the first {_MOST_FINDINGS} are above" if cut_short else ""
        yield f"Failed: {plural(len(proved.findings), 'finding')}{more}."
        return
    yield f"Verified {', '.join(proved.packages)}:"
    if proved.is_pruned:
        yield f"  {plural(proved.files, 'file')} and {plural(proved.code_objects, 'kept code object')} are intact"
        yield f"  {' '.join(sorted(proved.gpus))} lost nothing, and all that is gone is proved to be other GPUs'"
        yield f"  the host code of {plural(proved.split_files, 'pruned file')} is the same by {proved.reader}"
        return
    yield f"  {plural(proved.files, 'file')} and {plural(proved.code_objects, 'moved code object')} are intact"
    yield f"  {plural(len(proved.gpus), 'GPU')} pick the same code from their own family"
    if proved.split_files:
        yield (
            f"  join gives back {plural(proved.split_files, 'split file')}, "
            f"whose host code is the same by {proved.reader}"
        )
