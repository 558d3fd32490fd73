"""Proving that one pruned file is its original, less code that the chosen GPUs would never use."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from splitter.base import archive
from splitter.base.checksum import checksum_of
from splitter.base.findings import Finding, FindingKind
from splitter.base.scratch import Scratch
from splitter.base.span import Span, same_bytes
from splitter.containers import find
from splitter.containers.contents import stored_entries
from splitter.containers.model import Container, Entry, Format
from splitter.elf.blobs import Blob, all_blobs
from splitter.elf.descriptor import shape_of
from splitter.elf.host import Host
from splitter.elf.images import COUNT
from splitter.elf.reader import RELOCATION, WORD, Elf, Section
from splitter.elf.second_opinion import View, second_views
from splitter.features.verify.grounds import targets_if_only_code
from splitter.features.verify.host import host_findings, in_memory, unloaded_findings
from splitter.features.verify.removals import could_run
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import candidates
from splitter.gpu.targets import NvidiaTarget, Target
from splitter.scan.classify import classify_bytes
from splitter.scan.inventory import CodeFileKind, Inventory


@dataclass
class PrunedProof:
    gpus: Sequence[Gpu]
    # Those whose PTX had to stay.
    with_ptx: Sequence[Gpu]
    scratch: Scratch
    # Of the pruned libraries and programs.
    views: Mapping[Span, View | None]
    # How many were found intact.
    code_objects: int = 0

    def file(self, before: Inventory | None, pruned: Span) -> Iterator[Finding]:
        """What is wrong with a file whose bytes differ from the original's."""
        after = classify_bytes(pruned).unless_damaged()
        if not before or not after or before.carrier is not after.carrier or not before.has_code or after.descriptor:
            yield Finding(FindingKind.DAMAGE, pruned.name, "it differs from the original, and is no pruned form of it")
        elif before.carrier is CodeFileKind.ARCHIVE:
            yield from self._archive(before.span, pruned)
        elif before.host and after.host:
            yield from self._containers(before.containers, after.containers, pruned.name)
            prove = self._linked if before.host.elf.is_linked else _object_findings
            yield from prove(before.host, after.host)
        elif before.carrier is not CodeFileKind.CONTAINER or after.unknown_bytes or not self._only_code(before.span):
            yield Finding(FindingKind.DAMAGE, pruned.name, "it differs from the original, and is no pruned form of it")
        else:
            yield from self._containers(before.containers, after.containers, pruned.name)

    def _only_code(self, span: Span) -> frozenset[Target] | None:
        return targets_if_only_code(span, self.scratch)

    def _archive(self, original: Span, pruned: Span) -> Iterator[Finding]:
        before, after = list(archive.members(original)), list(archive.members(pruned))
        if [name for name, _ in before] != [name for name, _ in after]:
            yield Finding(FindingKind.DAMAGE, pruned.name, "its members are not the original's")
            return
        if _index_of(original) != _index_of(pruned):
            yield Finding(FindingKind.DAMAGE, pruned.name, "its index of symbols is not the original's")
        for (_, old), (_, new) in zip(before, after, strict=True):
            yield from () if same_bytes(old, new) else self.file(classify_bytes(old).unless_damaged(), new)

    def _containers(self, before: Sequence[Container], after: Sequence[Container], name: str) -> Iterator[Finding]:
        if len(before) != len(after):
            yield Finding(FindingKind.DAMAGE, name, f"it has {len(after)} containers, and the original {len(before)}")
            return
        for number, (old, new) in enumerate(zip(before, after, strict=True)):
            yield from self._container(old, new, old.is_chosen_by_host, name, f"container {number}")

    def _container(self, old: Container, new: Container, takes_all: bool, name: str, what: str) -> Iterator[Finding]:
        """Its entries are some of the original's, in their order, and all that the GPUs need are among them."""
        originals = iter(_fingerprints(old))
        if _kind_of(old) != _kind_of(new) or not all(each in originals for each in _fingerprints(new)):
            yield Finding(
                FindingKind.DAMAGE, name, f"{what} holds code that is not the original's, or not in its order"
            )
            return
        self.code_objects += len(new.code)
        needed = self._needed(old.targets, takes_all)
        kept = [entry.target for entry in new.code]
        for target in sorted(needed, key=lambda each: each.id):
            if kept.count(target) < sum(entry.target == target for entry in old.code):
                yield Finding(FindingKind.PICK, name, f"{what} has lost {target.id}, which a chosen GPU needs")

    def _needed(self, targets: frozenset[Target], takes_all: bool) -> set[Target]:
        nvidia = [target for target in targets if isinstance(target, NvidiaTarget)]
        lto, ptx = (frozenset(target for target in nvidia if target.form == form) for form in ("lto", "compute"))
        offers = [frozenset([target]) for target in targets] if takes_all else [targets, lto]
        picks = [candidates(offer, gpu) for offer in offers for gpu in self.gpus]
        # Later GPUs can use only the PTX that has no suffix.
        portable = frozenset(target for target in ptx if not target.suffix)
        picks += (candidates(offer, gpu) for offer in (ptx, portable) for gpu in self.with_ptx)
        return {target for target in targets if not target.vendor}.union(*picks)

    def _linked(self, before: Host, after: Host) -> Iterator[Finding]:
        pruned = after.elf.span
        view, blobs = self.views[pruned] if pruned in self.views else second_views([pruned])[pruned], all_blobs(before)
        if _wrapper_targets(before) != _wrapper_targets(after):
            yield Finding(FindingKind.DAMAGE, pruned.name, "a wrapper leads to another container than it did")
        places = {wrapper.place for wrapper in before.wrappers}.union(
            before.image_table.places if before.image_table else ()
        )
        if _relocations(before.elf, places) != _relocations(after.elf, places):
            yield Finding(FindingKind.HOST, pruned.name, "its relocations are not the original's")
        excepted = [range(place, place + WORD.size) for place in places]
        excepted += (range(s.sh_addr, s.end_address) for s in before.elf.of_type("SHT_RELA") if s.loaded)
        excepted += (range(blob.address, blob.end) for blob in blobs)
        if table := before.image_table:
            excepted.append(range(table.address, table.address + COUNT.size))
            count = int.from_bytes(after.elf.at_address(table.address).head(COUNT.size), "little")
            if replace(table, count=count) != (after.image_table or replace(table, count=0)):
                yield Finding(FindingKind.DAMAGE, pruned.name, "OpenMP's table does not list the images that it has")
        yield from host_findings(before, pruned, view, [], excepted)
        yield from unloaded_findings(before.elf, after.elf)
        assert view
        for blob in blobs:
            yield from self._blob(blob, after, view)

    def _blob(self, blob: Blob, after: Host, view: View) -> Iterator[Finding]:
        """It is as it was, or a smaller container and then zeros."""
        name, what = after.elf.span.name, f"the code at {blob.address:#x}"

        def checksum(start: int, end: int) -> str | None:
            chunks = in_memory(after.elf.span, view, range(blob.address + start, blob.address + end))
            return None if chunks is None else checksum_of(chunks)

        if checksum(0, blob.span.size) == checksum_of(blob.span.windows()):
            self.code_objects += len(blob.container.code)
            return
        there = after.elf.at_address(blob.address)
        left = find.read_container(there.part(0, min(there.size, blob.span.size)))
        size = left.span.size if left else 0
        blank = in_memory(after.elf.span, view, range(blob.address + size, blob.address + blob.own_size))
        is_blank = blank is not None and not any(chunk.strip(b"\0") for chunk in blank)
        if not is_blank or checksum(blob.own_size, blob.span.size) != checksum_of(
            blob.span.after(blob.own_size).windows()
        ):
            yield Finding(FindingKind.DAMAGE, name, f"{what} is neither the original's nor blank")
        elif not (targets := self._only_code(blob.span)):
            yield Finding(
                FindingKind.DAMAGE, name, f"{what} is gone, and was not GPU code from its first byte to its last"
            )
        elif not left and (users := [gpu.name for gpu in self.gpus if could_run(targets, gpu)]):
            yield Finding(
                FindingKind.PICK, name, f"{what} has lost {min(t.id for t in targets)}, which {users[0]} can run"
            )
        else:
            yield from self._container(blob.container, left or replace(blob.container, entries=()), True, name, what)


def _kind_of(container: Container) -> object:
    return shape_of(container) if container.format is Format.COMPRESSED_BUNDLE else container.format


def _fingerprints(container: Container) -> list[tuple[str, str]]:
    wanted: list[Entry] = [entry for entry in container.entries if not entry.is_host]
    sums = {entry: checksum_of(chunks) for entry, chunks in stored_entries(container, wanted)} if wanted else {}
    return [(entry.id, sums.get(entry, "")) for entry in container.entries]


def _wrapper_targets(host: Host) -> dict[int, object]:
    """For each, the number of its container, or its address if that is embedded. OpenMP's table is left out."""
    addresses = sorted(address for gpu in host.gpu_sections for address in gpu.containers)
    numbers = {address: f"container {number}" for number, address in enumerate(addresses)}
    rows = host.image_table.rows if host.image_table else None
    return {each.place: numbers.get(each.container, each.container) for each in host.wrappers if each.place != rows}


def _relocations(elf: Elf, repointed: set[int]) -> str:
    """Their checksum, without the addends at those places."""
    rows = (RELOCATION.pack(at, kind, symbol, 0 if at in repointed else n) for at, kind, symbol, n in elf.relocations())
    return checksum_of(rows)


def _object_findings(before: Host, after: Host) -> Iterator[Finding]:
    for old, new in itertools.zip_longest(_object_sections(before), _object_sections(after)):
        if old != new:
            yield Finding(
                FindingKind.HOST, after.elf.span.name, f"section {(old or new)[0]} differs from the original's"
            )
            return


def _object_sections(host: Host) -> Iterator[tuple[str, object]]:
    """Each one's meaning, in which a place in a GPU section is the number of its container."""
    elf = host.elf
    numbers = {gpu.section.index: {at: n for n, at in enumerate(gpu.containers)} for gpu in host.gpu_sections}

    def place(section: int, offset: int) -> object:
        return ("container", numbers[section].get(offset)) if section in numbers else offset

    def meaning(section: Section) -> object:
        if section.sh_type == "SHT_SYMTAB":
            return [
                (*each[:4], place(each.section, each.value), 0 if each.section in numbers else each.size)
                for each in elf.symbols(section)
            ]
        if section.sh_type == "SHT_RELA":
            symbols = list(elf.symbols(elf.linked(section)))
            rows = (row for row in elf.content(section).rows(RELOCATION) if row[2] < len(symbols))
            return [(at, kind, n, place(symbols[n].section, symbols[n].value + addend)) for at, kind, n, addend in rows]
        return None if section.index in numbers else (section.sh_size, checksum_of(elf.content(section).windows()))

    for section in elf.sections:
        yield section.name, (section.sh_type, section.sh_flags, meaning(section))


def _index_of(span: Span) -> list[tuple[int | None, str]]:
    return [(member, checksum_of(symbols.names.windows())) for member, symbols in archive.index(span)]
