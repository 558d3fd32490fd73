"""Whole wheels: the common wheel with some of its families inside, and an extra for each of the others."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from splitter.base import zips
from splitter.base.errors import BadInputError
from splitter.base.workers import Workers
from splitter.formats.wheel import label, names, zip_file
from splitter.formats.wheel.planning import common_file_name, wheel_file
from splitter.formats.wheel.reading import WheelFile
from splitter.formats.wheel.record import digest_of, digests_in, encode_record
from splitter.formats.wheel.stack import Condition
from splitter.gpu.devices import Gpu, in_order, processors
from splitter.gpu.families import DATA_PREFIX
from splitter.store.layout import SITE_PACKAGES
from splitter.tree import new_file

# Extras came with 2.1.
_OLD_METADATA_VERSION = re.compile(rb"(?im)^Metadata-Version:[ \t]*(1\.[0-9]|2\.0)\b")
_VERSION_LINE = re.compile(rb"(?im)^Version:.*\n?")
# The names of some of a wheel's families.
Held = tuple[str, ...]


@dataclass(frozen=True)
class SplitWheel:
    """What one wheel has become, as it was written: the common wheel without any family, and each family's by name."""

    common: WheelFile
    families: Mapping[str, WheelFile]

    @cached_property
    def gpus(self) -> dict[str, list[Gpu]]:
        """By family."""
        members = ((name, wheel.label.membership) for name, wheel in self.families.items())
        return {name: processors([member.gpus]) for name, member in members if member}

    def serving(self, *gpus: Gpu) -> Held:
        return tuple(name for name, own in self.gpus.items() if not set(own).isdisjoint(gpus))

    def build_tag(self, held: Held) -> str:
        """A GPU's own has the higher one, so that it wins where the installer is shown the top directory too."""
        build = self.common.label.metadata["build"]
        if len(held) == len(self.families):
            return build
        users = (gpu for gpu in in_order(gpu for name in held for gpu in self.gpus[name]) if self.serving(gpu) == held)
        return f"{build}_{next((gpu.tag for gpu in users), 'none')}"

    def file_name(self, held: Held) -> str:
        return common_file_name(self.common.label, self.build_tag(held))


class WholeWriter:
    """Writes copies of one common wheel. It compresses nothing but their metadata."""

    def __init__(self, split: SplitWheel, gpus: Sequence[Gpu], below: Sequence[tuple[str, Condition]]) -> None:
        """`gpus` are those of the whole stack, and `below` the split projects that the wheel needs."""
        self._split, self._label, self._below = split, split.common.label, below
        self._extras = _gpus_by_extra(split, gpus)
        self._digests = {
            wheel: digests_in(names.bytes_of(wheel.small_file(names.RECORD)))
            for wheel in (split.common, *split.families.values())
        }

    def write(self, held: Held, path: Path, workers: Workers) -> None:
        common, rows = self._split.common, {}
        own = [(label.VERSION_FIELD, label.VERSION), (label.HOLDS_FIELD, " ".join(held))]
        texts = {
            names.METADATA: self._metadata(held),
            names.WHEEL: wheel_file(self._label, self._split.build_tag(held), own),
        }
        # The metadata comes last, so that installers can fetch it with one short request.
        members = sorted(self._members(held), key=lambda each: (each[0].startswith(f"{common.dist_info}/"), each[0]))
        with zip_file.writing(path, workers) as writer:
            for name, wheel, entry in members:
                writer.copy(name, entry, zips.packed_bytes(wheel.archive, entry))
                if not entry.is_dir():
                    rows[name] = self._digests[wheel][entry.filename], entry.file_size
            for name, text in texts.items():
                model = self._label.metadata_files[name]
                writer.add(new_file(f"{common.dist_info}/{name}", text, model.mtime, model.mode))
                rows[f"{common.dist_info}/{name}"] = digest_of([text]), len(text)
            record = f"{common.dist_info}/{names.RECORD}"
            writer.add(new_file(record, encode_record(rows, record), model.mtime))

    def _members(self, held: Held) -> Iterator[tuple[str, WheelFile, zipfile.ZipInfo]]:
        common = self._split.common
        yield from ((entry.filename, common, entry) for entry in common.directories.values())
        yield from ((path, common, common.files[name]) for path, name in common.contents().items())
        for family in map(self._split.families.__getitem__, held):
            yield from ((path, family, family.files[name]) for path, name in moved_files(family).items())

    def _metadata(self, held: Held) -> bytes:
        declared = set(map(canonicalize_name, label.core_metadata(self._label).get("provides_extra", ())))
        added = []
        for extra, gpus in self._extras.items():
            added += [] if canonicalize_name(extra) in declared else [("Provides-Extra", extra)]
            added += [("Requires-Dist", text) for text in self._needs(extra, gpus, held)]
        # The rest stays as it was written. After the version is the one place that is surely among the fields.
        text = names.metadata_bytes(self._label, names.METADATA)
        text = _OLD_METADATA_VERSION.sub(b"Metadata-Version: 2.1", text, count=1)
        if not (line := _VERSION_LINE.search(text)):
            raise BadInputError(self._label.name, "wrong METADATA: its version is not on a line of its own")
        return text[: line.start()] + line[0].rstrip(b"\n") + b"\n" + label.encode_fields(added) + text[line.end() :]

    def _needs(self, extra: str, gpus: Sequence[Gpu], held: Held) -> Iterator[str]:
        families, is_all = self._split.families, extra == names.EVERY_GPU
        wanted = {
            *self._split.serving(*gpus),
            *(name for name in families if is_all or canonicalize_name(name) == extra),
        }
        for wheel in (wheel.label for name, wheel in families.items() if name in wanted and name not in held):
            yield f'{wheel.name}=={wheel.version}; extra == "{extra}"'
        # With no more of a version than the wheel itself asks for, because the installer may have chosen another.
        passed_on = extra if is_all else ",".join(gpu.tag for gpu in gpus)
        for project, condition in self._below if passed_on else ():
            markers = "".join(f"({marker}) and " for marker in sorted(condition))
            yield f'{project}[{passed_on}]{self._bounds.get(project, "")}; {markers}extra == "{extra}"'

    @cached_property
    def _bounds(self) -> dict[str, str]:
        """Those that all the wheel's requirements of a project agree on. Without its own extra, none would hold."""
        stated: dict[str, list[set[str]]] = defaultdict(list)
        for need in label.requirements(self._label):
            stated[canonicalize_name(need.name)].append(set(map(str, need.specifier)))
        return {project: ",".join(sorted(set.intersection(*own))) for project, own in stated.items()}


def moved_files(family: WheelFile) -> dict[str, str]:
    """As `contents`, for the packs and data files alone."""
    own = (f"{family.dist_info}/", SITE_PACKAGES.note_path(family.label.name))
    return {path: name for path, name in family.contents().items() if not path.startswith(own)}


def _gpus_by_extra(split: SplitWheel, gpus: Sequence[Gpu]) -> dict[str, list[Gpu]]:
    """A name that is both a GPU's and a family's stands for the GPU, as it does in the other wheels of a stack."""
    extras: dict[str, list[Gpu]] = {
        canonicalize_name(name): own for name, own in split.gpus.items() if not name.startswith(DATA_PREFIX)
    }
    for gpu in gpus:
        # sm_90 is not normalised to sm-90, which pip before 23.3 would take for another extra.
        extras[gpu.tag] = extras[gpu.name] = [gpu]
    return {**extras, names.EVERY_GPU: []}
