"""Carrying out the plan for one library: its packs, its hollowed file and its record."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from splitter.base.checksum import Checksum, checksum_of
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.containers.model import Container
from splitter.elf.debug_file import debug_file_of, renew_debuglink, with_first_segment_size
from splitter.features.split.library import LibraryPlan
from splitter.features.split.recipes import corrected_recipes, is_usual
from splitter.gpu.families import Family
from splitter.gpu.picks import fits
from splitter.gpu.targets import Target
from splitter.store.pack_writer import BlobAddresses, PackPlan, PackWriter
from splitter.store.record import BundleNote, RecordWriter, encode_merged_record, note_bundle


@dataclass(frozen=True)
class HollowedLibrary:
    """A library after the split, and the files that were made for it, all in scratch space."""

    content: Span
    checksum: str
    # The pack directory within the package.
    directory: str
    record: Span
    # Both by family.
    packs: dict[str, Span]
    gpus: dict[str, list[str]]
    # The new form of its debug file by path, if that was given and had to change.
    debug_files: dict[str, Span]


def pack_plans(
    path: str, containers: Sequence[Container], families: Sequence[Family], common: frozenset[Target] = frozenset()
) -> dict[str, PackPlan]:
    """Each family's pack of the library at `path`, if it takes any code. `common` is what that keeps for all."""
    plans = {}
    for family in families:
        if picks := family.picks.get(path):
            entries = [c.entries[index] for c, indexes in zip(containers, picks, strict=True) for index in indexes]
            targets = frozenset().union(*(entry.targets for entry in entries)) & family.targets
            gpus = [gpu.tag for gpu in family.gpus if fits(targets | common, gpu)]
            plans[family.name] = PackPlan(gpus, sorted(target.id for target in targets), picks)
    return plans


def split_library(
    plan: LibraryPlan, families: Sequence[Family], debug_files: Mapping[str, Span], session: Session
) -> HollowedLibrary:
    """Hollows one library and writes its packs. Its own debug file may be among `debug_files`, which are by path."""
    containers, scratch, workers = plan.containers, session.scratch, session.workers
    plans = pack_plans(plan.path, containers, families, plan.common_targets)
    addresses = {blob.span: blob.address for blob in plan.survey.blobs}
    packs = PackWriter(containers, plans, scratch, homes=BlobAddresses(addresses, plan.survey.machine.largest_page))
    record = None
    if plan.merged:
        packs.copy_code(workers)
    else:
        record = _copy_and_record(plan, packs, session)
    host = (
        [record.host_checksum, *record.compressed_checksums]
        if record
        else [checksum_of(plan.survey.elf.span.windows())]
    )
    # The path tells apart two copies of one file, whose pack directories would otherwise collide.
    parts = [plan.path + plan.release, *host, *(checksum for row in packs.checksums for checksum in row)]
    identity = hashlib.sha256(os.fsencode("\0".join(parts))).digest()[:16]

    editor, segments = plan.hollowed(identity)
    elf, mended = plan.survey.elf, {}
    first_size = next(segment.p_memsz for segment in segments if segment.p_type == "PT_LOAD")
    if first_size != elf.loads[0].p_memsz and (debug_path := debug_file_of(elf, plan.path, debug_files)):
        mended[debug_path] = scratch.store(with_first_segment_size(debug_files[debug_path], first_size).chunks())
        renew_debuglink(elf, editor, mended[debug_path])
    checksum = Checksum()
    hollowed = scratch.store(checksum.watch(editor.chunks()))
    targets = {family: pack.targets for family, pack in plans.items()}
    document = (
        record.encode(identity, editor, checksum.hex, targets)
        if record
        else encode_merged_record(identity, containers, packs.checksums, targets)
    )
    return HollowedLibrary(
        hollowed,
        checksum.hex,
        plan.descriptor(identity).installed_path.lstrip("/"),
        scratch.store(document),
        packs.seal(identity),
        {family: pack.gpus for family, pack in plans.items()},
        mended,
    )


def _copy_and_record(plan: LibraryPlan, packs: PackWriter, session: Session) -> RecordWriter:
    """Each compressed bundle is unpacked once, for its packs, its note and the proof of its recipe."""
    unusual: set[int] = set()
    notes: dict[int, BundleNote] = {}

    def tasks(number: int, plain: Span) -> list[Callable[[], None]]:
        def prove() -> None:
            if not is_usual(plan.containers[number], plain):
                unusual.add(number)

        def note() -> None:
            notes[number] = note_bundle(plan.containers[number], plain, session.scratch)

        return [prove, note] if number in plan.unproved else [note]

    packs.copy_code(session.workers, tasks)
    return RecordWriter(plan.survey, packs.checksums, corrected_recipes(plan, unusual, session), notes)
