"""What `verify` prints."""

from collections.abc import Iterator
from typing import Any

from splitter.base.text import plural
from splitter.features.verify.run import Tally

_MOST_FINDINGS = 40


def verify_json(tally: Tally) -> dict[str, Any]:
    return {
        "schema": 1,
        "passed": not tally.findings,
        "reader": tally.reader,
        "findings": [finding.to_json() for finding in tally.findings],
        "notes": list(tally.notes),
        "packages": list(tally.packages),
        "files": tally.files,
        "split_files": tally.split_files,
        "code_objects": tally.code_objects,
        "gpus": sorted(tally.gpus),
    }


def verify_lines(tally: Tally) -> Iterator[str]:
    yield from tally.notes
    yield from (f"{finding.file}: {finding.message}" for finding in tally.findings[:_MOST_FINDINGS])
    if tally.findings:
        cut_short = len(tally.findings) > _MOST_FINDINGS
        more = f", of which --json lists all; the first {_MOST_FINDINGS} are above" if cut_short else ""
        yield f"Failed: {plural(len(tally.findings), 'finding')}{more}."
        return
    yield f"Verified {', '.join(tally.packages)}:"
    if tally.is_pruned:
        yield f"  {plural(tally.files, 'file')} and {plural(tally.code_objects, 'kept code object')} are intact"
        yield f"  {' '.join(sorted(tally.gpus))} lost nothing, and all that is gone is proved to be other GPUs'"
        yield f"  the host code of {plural(tally.split_files, 'pruned file')} is the same by {tally.reader}"
        return
    yield f"  {plural(tally.files, 'file')} and {plural(tally.code_objects, 'moved code object')} are intact"
    yield f"  {plural(len(tally.gpus), 'GPU')} pick the same code from their own family"
    if tally.split_files:
        yield (
            f"  join gives back {plural(tally.split_files, 'split file')}, "
            f"whose host code is the same by {tally.reader}"
        )
