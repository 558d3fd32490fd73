"""`archsplit extract`: each code object as a file of its own."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import staged_output
from splitter.base.workers import Workers
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry
from splitter.gpu.devices import parse_gpu, split_list
from splitter.gpu.targets import AmdTarget, NvidiaTarget, Target
from splitter.operations.inspect import scan_all
from splitter.scan.inputs import open_inputs
from splitter.scan.inventory import ScannedFile

MANIFEST_NAME = "manifest.json"


@dataclass(frozen=True)
class _Job:
    file: ScannedFile
    number: int
    container: Container
    # The name of the file for each wanted entry.
    names: dict[Entry, str]


def extract(paths: Sequence[Path], output: Path, targets: Sequence[str], workers: Workers) -> list[dict[str, Any]]:
    """Returns the rows of the manifest."""
    with staged_output(output, paths) as (stage, scratch):
        files = [file for file in scan_all(open_inputs(paths, scratch, workers)) if file.inventory.has_code]
        if not files:
            raise BadInputError(", ".join(map(str, paths)), "no GPU code found")
        present = {
            target for file in files for container in file.inventory.all_containers for target in container.targets
        }
        jobs = list(_jobs(files, _select(present, split_list(targets))))
        done = workers.map("Extracting", lambda job: _write(job, stage), jobs, lambda job: job.container.span.size)
        rows = [row for rows in done for row in rows]
        (stage / MANIFEST_NAME).write_text(json.dumps({"schema": 1, "objects": rows}, indent=2) + "\n")
    return rows


def _select(present: set[Target], filters: list[str]) -> set[Target]:
    wanted = set() if filters else present
    for text in filters:
        matching = set(filter(_matcher(text.lower()), present))
        if not matching:
            listed = " ".join(target.id for target in sorted(present, key=lambda target: target.order))
            raise ArchsplitError(f"no code object is for {text}", f"the targets present are {listed}")
        wanted |= matching
    return wanted


def _matcher(text: str) -> Callable[[Target], bool]:
    """A full target ID matches itself, and a GPU's name matches its native code in any mode."""
    name = text
    if not text.startswith("compute_") and not text.endswith(("a", "f")):
        try:
            name = parse_gpu(text).name
        except ArchsplitError:
            name = text

    def matches(target: Target) -> bool:
        if isinstance(target, AmdTarget):
            return name in (target.id, target.processor)
        if isinstance(target, NvidiaTarget):
            return name in (target.id, target.id.replace("_", ""))
        return target.id.lower() == text

    return matches


def _safe(text: str, longest: int) -> str:
    return re.sub(r"[^A-Za-z0-9_+.-]", "_", text.replace(":", "-"))[:longest].lstrip(".-") or "_"


def _jobs(files: Sequence[ScannedFile], wanted: set[Target]) -> Iterator[_Job]:
    """Names depend on the input alone, not on the filter."""
    used: Counter[str] = Counter()

    def unique(name: str) -> str:
        used[name] += 1
        return name if used[name] == 1 else f"{name}~{used[name]}"

    used[MANIFEST_NAME] = 1
    for file in files:
        directory = unique(_safe(file.path.rpartition("/")[2], 240))
        pack = file.inventory.pack
        for index, container in enumerate(file.inventory.all_containers):
            number = pack.index.pieces[index].container if pack else index
            stems = {
                entry: unique(f"{directory}/{number:04}.{_safe(entry.target.id, 100)}") for entry in container.code
            }
            names = {entry: f"{stem}.{entry.kind.value}" for entry, stem in stems.items() if entry.target in wanted}
            if names:
                yield _Job(file, number, container, names)


def _write(job: _Job, stage: Path) -> list[dict[str, Any]]:
    rows = []
    for entry, chunks in code_objects(job.container, job.names):
        path = stage / job.names[entry]
        path.parent.mkdir(exist_ok=True)
        digest = hashlib.sha256()
        with path.open("xb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        rows.append(
            {
                "file": job.names[entry],
                "source": job.file.path,
                "package": job.file.package.name or None,
                "container": job.number,
                "id": entry.id,
                "target": entry.target.id,
                "kind": entry.kind.value,
                "size": path.stat().st_size,
                "sha256": digest.hexdigest(),
            }
        )
    return rows
