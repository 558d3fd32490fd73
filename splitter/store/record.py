"""The record: all that `join` needs beside the split file and its packs. See docs/formats.md."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from splitter.base.checksum import checksum_of
from splitter.base.document import DocumentFormat
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.containers.model import Container, EntryKey
from splitter.containers.recompress import Recipe
from splitter.elf.editor import Editor
from splitter.elf.survey import Survey
from splitter.gpu.targets import Target, parse_target

FILE_NAME = "record"
RECORD = DocumentFormat("record", b"ASPLRECD", 1)

# How to produce the next bytes of the original: ["host", offset in the split file, size], ["literal", size],
# ["entry", container, entry index] or ["compressed", container].
Step = list[Any]


@dataclass(frozen=True)
class _Range:
    """Bytes of the original that come from somewhere other than the record."""

    offset: int
    size: int
    step: Step


@dataclass(frozen=True)
class BundleNote:
    checksum: str
    plain_checksum: str
    # The plain bytes outside the code objects.
    literals: Span


@dataclass(frozen=True)
class RecordSummary:
    identity: bytes
    # The targets of each container of the original, and of each family's pack.
    containers: list[frozenset[Target]]
    packs: dict[str, frozenset[Target]]


@dataclass(frozen=True)
class RecordedEntry:
    key: EntryKey
    targets: frozenset[Target]
    is_concatenated: bool
    checksum: str


def _targets(names: Iterable[str | None]) -> frozenset[Target]:
    return frozenset(parse_target(name) for name in names if name is not None)


def read_entries(record: Span) -> list[list[RecordedEntry]]:
    """The entries of each container, in their order."""

    def entry_of(row: Any) -> RecordedEntry:
        kind, name, occurrence = row["key"]
        targets = _targets(row.get("parts", [row["target"]]))
        return RecordedEntry((int(kind), str(name), int(occurrence)), targets, "parts" in row, row["checksum"])

    with RECORD.reading(record) as (fields, _):
        return [list(map(entry_of, container["entries"])) for container in fields["containers"]]


def read_summary(record: Span) -> RecordSummary:
    with RECORD.reading(record) as (fields, _):
        return RecordSummary(
            bytes.fromhex(fields["identity"]),
            [
                _targets(name for entry in container["entries"] for name in entry.get("parts", [entry["target"]]))
                for container in fields["containers"]
            ],
            {family: _targets(names) for family, names in fields["packs"].items()},
        )


def encode_merged_record(
    identity: bytes, containers: Sequence[Container], checksums: Sequence[Sequence[str]], packs: dict[str, list[str]]
) -> Iterator[bytes]:
    """The record of a merged library. It has no layout, because no one file held all the code."""
    described = list(map(_describe_entries, containers, checksums))
    return RECORD.encode({"identity": identity.hex(), "packs": packs, "containers": described})


def _describe_entries(container: Container, checksums: Sequence[str]) -> dict[str, Any]:
    return {
        "entries": [
            {
                "key": key,
                "target": None if entry.is_host else entry.target.id,
                **({"parts": [part.target.id for part in entry.parts]} if entry.parts else {}),
                "checksum": checksum,
            }
            for key, entry, checksum in zip(container.keys(), container.entries, checksums, strict=True)
        ]
    }


class RecordWriter:
    def __init__(
        self,
        survey: Survey,
        checksums: Sequence[Sequence[str]],
        recipes: Sequence[Recipe | None],
        notes: Mapping[int, BundleNote],
    ) -> None:
        """`notes` are for the compressed containers, by number."""
        self._survey = survey
        self._original = original = survey.elf.span
        self._containers = survey.containers
        self._checksums = checksums
        self._recipes = recipes
        self._code = sorted(self._code_ranges(), key=lambda code: code.offset)
        between = _gaps(self._code, original.size)
        self.host_checksum = checksum_of(chunk for gap in between for chunk in original.part(*gap).windows())
        self._notes = notes
        self.compressed_checksums = [notes[number].checksum for number in sorted(notes)]

    def encode(
        self, identity: bytes, editor: Editor, split_checksum: str, packs: dict[str, list[str]]
    ) -> Iterator[bytes]:
        ranges = sorted([*self._code, *_kept_ranges(editor)], key=lambda found: found.offset)
        if any(size < 0 for _, size in _gaps(ranges, self._original.size)):
            raise self._original.error("damaged ELF file: its headers overlap its contents")
        fields = {
            "identity": identity.hex(),
            "size": self._original.size,
            "host_checksum": self.host_checksum,
            "split_checksum": split_checksum,
            "packs": packs,
            "layout": _steps(ranges, self._original.size),
            "containers": [self._describe(number) for number in range(len(self._containers))],
        }
        return RECORD.encode(fields, self._literals(ranges))

    def _code_ranges(self) -> Iterator[_Range]:
        for number, container in enumerate(self._containers):
            start = container.span.offset - self._original.offset
            if container.compression:
                yield _Range(start, room_for(self._survey, container), ["compressed", number])
            else:
                yield from _entry_ranges(number, container, start)

    def _describe(self, number: int) -> dict[str, Any]:
        container = self._containers[number]
        description = _describe_entries(container, self._checksums[number])
        if compression := container.compression:
            recipe = self._recipes[number]
            description["compressed"] = {
                "header": container.span.head(compression.header_size).hex(),
                "codec": compression.codec,
                "room": room_for(self._survey, container),
                "checksum": self._notes[number].checksum,
                "plain_checksum": self._notes[number].plain_checksum,
                "recipe": asdict(recipe) if recipe else None,
                "layout": _steps(_entry_ranges(number, container, 0), compression.plain_size),
            }
        return description

    def _literals(self, ranges: list[_Range]) -> Iterator[bytes]:
        """Every byte that is neither in a pack nor in the split file, in the order in which `join` needs them."""
        position = 0
        for found in ranges:
            yield from self._original.part(position, found.offset - position).windows()
            position = found.offset + found.size
            if found.step[0] == "compressed":
                yield from self._notes[found.step[1]].literals.windows()
        yield from self._original.after(position).windows()


def note_bundle(container: Container, plain: Span, scratch: Scratch) -> BundleNote:
    gaps = _gaps(_entry_ranges(0, container, 0), plain.size)
    literals = scratch.store(chunk for gap in gaps for chunk in plain.part(*gap).windows())
    return BundleNote(checksum_of(container.span.windows()), checksum_of(plain.windows()), literals)


def room_for(survey: Survey, container: Container) -> int:
    """A compressed bundle's bytes and the zeros after it, into which another encoding may grow."""
    sections = (survey.elf.content(vacancy.section) for vacancy in survey.vacancies)
    section = next(each for each in sections if each.offset <= container.span.offset < each.end)
    return section.skip_zeros(container.span.end - section.offset) - (container.span.offset - section.offset)


def _entry_ranges(number: int, container: Container, start: int) -> list[_Range]:
    ranges = [
        _Range(start + entry.offset, entry.size, ["entry", number, index])
        for index, entry in enumerate(container.entries)
        if entry.size
    ]
    return sorted(ranges, key=lambda found: found.offset)


def _kept_ranges(editor: Editor) -> Iterator[_Range]:
    position = 0
    for stretch in editor.stretches():
        if isinstance(stretch.source, int):
            yield _Range(stretch.source, stretch.size, ["host", position, stretch.size])
        position += stretch.size


def _gaps(ranges: Iterable[_Range], size: int) -> Iterator[tuple[int, int]]:
    position = 0
    for found in ranges:
        yield position, found.offset - position
        position = found.offset + found.size
    yield position, size - position


def _steps(ranges: list[_Range], size: int) -> list[Step]:
    steps: list[Step] = []
    for (_, gap), found in zip(_gaps(ranges, size), [*ranges, None], strict=True):
        steps += [["literal", gap]] if gap else []
        steps += [found.step] if found else []
    return steps
