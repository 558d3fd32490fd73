"""A published library's containers, and how the entries of a new build fit into them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from splitter.base.choices import Verdict
from splitter.containers.model import Container, EntryKey
from splitter.features.merge.union import EntryPurpose, purposes_in
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import Fit, candidates, match
from splitter.gpu.targets import AmdTarget, Target
from splitter.gpu.verdicts import judge
from splitter.store.file_index import PackDirectory
from splitter.store.pack_format import SORT_KEY_STEP, Label
from splitter.store.pack_reader import Pack
from splitter.store.record import read_entries, read_summary

# Those that `check` passes without being told to.
COVERED = (Verdict.NATIVE, Verdict.COMPATIBLE)


@dataclass(frozen=True)
class PublishedEntry:
    label: Label
    checksum: str


@dataclass(frozen=True)
class Slot:
    """One container as it was published, and as the new build has it."""

    published: dict[EntryPurpose, PublishedEntry]
    built: Container

    @cached_property
    def old_targets(self) -> frozenset[Target]:
        return frozenset().union(*(purpose.targets for purpose in self.published))

    @cached_property
    def new_targets(self) -> frozenset[Target]:
        return self.built.targets

    def labels(self) -> list[Label]:
        """A label for each of the build's entries. One that is published keeps its own, so that it is loaded once."""
        purposes = purposes_in(self.built)
        ranks = {purpose: rank for rank, purpose in enumerate(sorted(purposes, key=lambda purpose: purpose.position))}
        return [
            self.published[purpose].label
            if purpose in self.published
            else self._new_label(key, purpose, ranks[purpose])
            for key, purpose in zip(self.built.keys(), purposes, strict=True)
        ]

    def _new_label(self, key: EntryKey, purpose: EntryPurpose, rank: int) -> Label:
        """Where a full merge would put it. In a container of another order, generic code still comes last."""
        places = [(entry.label.sort_key // SORT_KEY_STEP, other.position) for other, entry in self.published.items()]
        if purpose.is_generic:
            after = max((number for number, position in places if position < purpose.position), default=0)
        else:
            last = max((number for number, _ in places), default=0)
            # An entry that was added earlier lies between two numbers.
            later = [e.label.sort_key - 1 for other, e in self.published.items() if other.position > purpose.position]
            after = min(later) // SORT_KEY_STEP if later else last
        # So native code also precedes the generic code of an addition that this one knows nothing of.
        return Label(key, after * SORT_KEY_STEP + (3 if purpose.is_generic else 1) * SORT_KEY_STEP // 4 + rank)


def read_slots(directory: PackDirectory, built: Sequence[Container]) -> list[Slot]:
    """What is published of each container, from the record and from the packs that were added since."""
    assert directory.record
    rows: list[dict[EntryPurpose, PublishedEntry]] = [
        {
            EntryPurpose.of(entry.key, entry.targets, entry.is_concatenated): PublishedEntry(
                Label.at(entry.key, index), entry.checksum
            )
            for index, entry in enumerate(entries)
        }
        for entries in read_entries(directory.record)
    ]
    summary = read_summary(directory.record)
    if len(rows) != len(built):
        raise directory.record.error("the record belongs to another build")
    for pack in (Pack(span) for family, span in directory.packs.items() if family not in summary.packs):
        if pack.index.identity != summary.identity or any(p.container >= len(rows) for p in pack.index.pieces):
            raise pack.span.error("the pack belongs to another build")
        for piece in pack.index.pieces:
            for purpose, entry in zip(purposes_in(pack.container(piece)), piece.entries, strict=True):
                added = PublishedEntry(Label(entry.key, entry.sort_key), entry.checksum)
                rows[piece.container].setdefault(purpose, added)
    return list(map(Slot, rows, built))


def gains(gpu: Gpu, old: frozenset[Target], new: frozenset[Target]) -> bool:
    """Whether the GPU is not covered in a container, and the new targets mend that or are its first code."""
    before, after = judge(old, gpu), judge(old | new, gpu)
    return before not in COVERED and (after in COVERED or before is Verdict.NOT_COVERED is not after)


def displacing(gpu: Gpu, old: frozenset[Target], added: Iterable[Target]) -> set[Target]:
    """Those of the added targets that the GPU might take in place of what it takes now."""
    found = set()
    newcomers = frozenset(added) - old
    for mode in gpu.modes():
        fits_now = {each.fit for target in old if (each := match(target, mode)) and each.fit.certain}
        for target in newcomers & candidates(old | newcomers, mode) if fits_now else ():
            # New generic code is put behind all native code.
            yields = isinstance(target, AmdTarget) and target.generic and Fit.NATIVE in fits_now
            if not yields and (fit := match(target, mode)) and fit.fit.certain:
                found.add(target)
    return found
