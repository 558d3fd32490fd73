"""Carrying out the plan for one library: its packs, its hollowed file and its record."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from splitter.base.checksum import Checksum
from splitter.base.output import Scratch
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.elf.hollow import hollow
from splitter.gpu.picks import fits
from splitter.packs.record import RecordWriter
from splitter.packs.writer import PackPlan, PackWriter
from splitter.plan.families import Family
from splitter.plan.library import LibraryPlan, describe


@dataclass(frozen=True)
class SplitLibrary:
    hollowed: Span
    checksum: str
    # The pack directory within the package.
    directory: str
    record: Span
    # Both by family.
    packs: dict[str, Span]
    gpus: dict[str, list[str]]


def split_library(plan: LibraryPlan, families: Sequence[Family], scratch: Scratch, workers: Workers) -> SplitLibrary:
    containers = plan.containers
    pack_plans, pack_targets = {}, {}
    for family in families:
        if picks := family.picks.get(plan.path):
            entries = [c.entries[index] for c, indexes in zip(containers, picks, strict=True) for index in indexes]
            targets = {entry.target for entry in entries} & family.targets
            pack_plans[family.name] = PackPlan([gpu.tag for gpu in family.gpus if fits(targets, gpu)], picks)
            pack_targets[family.name] = sorted(target.id for target in targets)

    packs = PackWriter(containers, pack_plans, scratch)
    packs.copy_code(workers)
    record = RecordWriter(plan.survey, packs.checksums, plan.recipes)
    # The path tells apart two copies of one file, whose pack directories would otherwise collide.
    parts = [plan.path, record.host_checksum, *record.compressed_checksums.values()]
    parts += [checksum for row in packs.checksums for checksum in row]
    identity = hashlib.sha256(os.fsencode("\0".join(parts))).digest()[:16]

    descriptor = describe(plan.path, plan.survey, identity)
    editor = hollow(plan.survey, descriptor)
    checksum = Checksum()
    hollowed = scratch.store(checksum.watch(editor.chunks()))
    return SplitLibrary(
        hollowed,
        checksum.hex,
        descriptor.installed_path.lstrip("/"),
        scratch.store(record.encode(identity, editor, checksum.hex, pack_targets)),
        packs.seal(identity),
        {family: pack.gpus for family, pack in pack_plans.items()},
    )
