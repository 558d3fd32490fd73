"""The whole job of `extract`."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry
from splitter.features.extract.report import MANIFEST_NAME, ExtractedObject, extract_json
from splitter.features.inspect.run import Inspection, carrier_batches
from splitter.gpu.devices import parse_gpu
from splitter.gpu.lists import list_words, members_of
from splitter.gpu.targets import AmdTarget, NvidiaTarget, Target, parse_target, target_ids
from splitter.package import Package
from splitter.scan.inventory import Inventory
from splitter.store.pack_format import Piece
from splitter.store.pack_reader import Pack


@dataclass(frozen=True)
class _Job:
    package: Package
    path: str
    number: int
    container: Container
    # The name of the file for each wanted entry.
    names: dict[Entry, str]
    # If the container is part of a pack.
    stored: tuple[Pack, Piece] | None


def extract(inputs: Sequence[Path], output: Path, targets: Sequence[str], session: Session) -> list[ExtractedObject]:
    """Writes the code objects for those targets, or with none for all, into `output`."""
    filters = {text: _matcher(text) for text in list_words(targets)}
    jobs_for = _Namer(list(filters.values())).jobs_for
    present: set[Target] = set()
    objects: list[ExtractedObject] = []
    notes = Inspection()
    with session.staging(output, inputs) as stage, closing(carrier_batches(inputs, session, notes)) as batches:
        for batch in batches:
            files = [file for file in batch if file[2].has_code]
            present.update(*(container.targets for _, _, each in files for container in each.all_containers))
            jobs = [job for file in files for job in jobs_for(*file)]
            done = session.workers.map("Extracting", lambda j: _write(j, stage), jobs, lambda j: j.container.span.size)
            objects += (each for written in done for each in written)
        session.warnings += (file.warning for file in notes.unread)
        if not present:
            raise BadInputError(
                ", ".join(map(str, inputs)), notes.unread[0].warning if notes.unread else "no GPU code found"
            )
        for text, matches in filters.items():
            if not any(map(matches, present)):
                listed = " ".join(target_ids(present))
                raise ArchsplitError(f"no code object is for {text}", f"the targets present are {listed}")
        (stage / MANIFEST_NAME).write_text(json.dumps(extract_json(objects), indent=2) + "\n")
    return objects


def _matcher(text: str) -> Callable[[Target], bool]:
    """A full target ID matches itself, and a GPU's name matches its native code in any mode."""
    if not parse_target(text).is_readable and (words := members_of(text)):
        members = list(map(_matcher, words))
        return lambda target: any(matches(target) for matches in members)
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


class _Namer:
    """Names depend on the input alone, not on the filters."""

    def __init__(self, filters: Sequence[Callable[[Target], bool]]) -> None:
        self._filters = filters
        self._used = Counter([MANIFEST_NAME])

    def jobs_for(self, package: Package, path: str, inventory: Inventory) -> Iterator[_Job]:
        directory = self._unique(_safe(path.rpartition("/")[2], 240))
        for index, container in enumerate(inventory.all_containers):
            stored = (inventory.pack, inventory.pack.index.pieces[index]) if inventory.pack else None
            number = stored[1].container if stored else inventory.number_of(index)
            stems = {e: self._unique(f"{directory}/{number:04}.{_safe(e.target.id, 100)}") for e in container.code}
            if names := {e: f"{stem}.{e.kind.value}" for e, stem in stems.items() if self._is_wanted(e.target)}:
                yield _Job(package, path, number, container, names, stored)

    def _is_wanted(self, target: Target) -> bool:
        return not self._filters or any(matches(target) for matches in self._filters)

    def _unique(self, name: str) -> str:
        self._used[name] += 1
        return name if self._used[name] == 1 else f"{name}~{self._used[name]}"


def _write(job: _Job, stage: Path) -> list[ExtractedObject]:
    if job.stored:
        pack, piece = job.stored
        pack.require_intact(piece, job.names)
    written = []
    for entry, chunks in code_objects(job.container, job.names):
        path = stage / job.names[entry]
        path.parent.mkdir(exist_ok=True)
        digest = hashlib.sha256()
        with path.open("xb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        written.append(
            ExtractedObject(
                file=job.names[entry],
                source=job.path,
                package=job.package.name or None,
                container=job.number,
                id=entry.id,
                target=entry.target.id,
                kind=entry.kind.value,
                size=path.stat().st_size,
                sha256=digest.hexdigest(),
            )
        )
    return written
