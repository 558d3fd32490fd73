"""Taking from one file the code that the chosen GPUs would never pick."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from splitter.base import archive
from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.scratch import Scratch
from splitter.base.span import Span, align_up, total_size
from splitter.base.workers import ONE_THREAD, Workers
from splitter.containers import bundle, fatbin
from splitter.containers.model import Container, Entry, Format
from splitter.containers.write import container_parts
from splitter.elf.compact import compact_linked, compact_object
from splitter.elf.descriptor import WRAPPED_FORMATS
from splitter.elf.holes import Blank
from splitter.elf.host import Host, read_host
from splitter.elf.survey import survey
from splitter.features.prune.embedded import blanks_for, usable_targets
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import candidates, lto_for, ptx_for, runnable
from splitter.gpu.targets import Target
from splitter.scan.classify import classify_bytes
from splitter.scan.evidence import proven_blobs
from splitter.scan.inventory import CodeFileKind, Inventory
from splitter.scan.kernels import is_stub

# A container, and those of its targets that the GPUs have a use for.
_Need = tuple[Container, frozenset[Target]]


@dataclass
class Pruner:
    """Prunes one file. With no GPUs, it empties every container."""

    gpus: Sequence[Gpu]
    scratch: Scratch
    workers: Workers = ONE_THREAD
    # The GPUs whose PTX is kept even beside a cubin.
    with_ptx: Sequence[Gpu] = ()
    # Whether code that the host reaches by address goes too.
    embedded: bool = False
    # After `prune`: the targets that went, the bytes of other GPUs' code that stay, and what says more of why.
    lost: set[Target] = field(default_factory=set)
    staying: Counter[Reason] = field(default_factory=Counter)
    details: dict[Reason, Mapping[str, object]] = field(default_factory=dict)
    _stubs: dict[Span, bool] = field(default_factory=dict)
    _picks: dict[tuple[frozenset[Target], bool], frozenset[Target]] = field(default_factory=dict)

    def serves(self, inventory: Inventory) -> bool:
        """Whether the file has code for any of the GPUs. A stub does not count, nor does a blob beside containers."""
        for containers in (inventory.containers, [container for _, container in inventory.embedded]):
            if any(usable_targets(each, self.gpus) and not self._is_stub(each) for each in containers):
                return True
            if any(each.code and not self._is_stub(each) for each in containers):
                return False
        return True

    def others_size(self, inventory: Inventory) -> int:
        """The bytes of the file's code that the GPUs have no use for."""
        return _unwanted_size(self._needs(inventory))

    def prune(self, inventory: Inventory) -> Span:
        """The pruned file; the same span if nothing could be taken."""
        needs = self._needs(inventory)
        if all(container.targets <= wanted for container, wanted in needs):
            return inventory.span
        try:
            if inventory.carrier is CodeFileKind.ARCHIVE:
                return self._archive(inventory.span)
            return self._host(inventory.host) if inventory.host else self._loose(inventory)
        except UnsplittableError as refusal:
            self.staying[refusal.reason] += _unwanted_size(needs)
            self.details[refusal.reason] = refusal.details
            return inventory.span

    def _needs(self, inventory: Inventory) -> list[_Need]:
        blobs = ((container, usable_targets(container, self.gpus)) for _, container in inventory.embedded)
        return [*((container, self._wanted(container)) for container in inventory.containers), *blobs]

    def _wanted(self, container: Container) -> frozenset[Target]:
        targets, key = container.targets, (container.targets, container.is_chosen_by_host)
        if key not in self._picks:
            needs = runnable if container.is_chosen_by_host else candidates
            picks = [choose(targets, gpu) for gpu in self.gpus for choose in (needs, lto_for)]
            picks += (ptx_for(targets, gpu) for gpu in self.with_ptx)
            # Any GPU might pick a target of no known vendor.
            self._picks[key] = frozenset(target for target in targets if not target.vendor).union(*picks)
        # Emptied, a container that no GPU needs would look like one that has lost its kernels.
        return targets if self.gpus and not self._picks[key] and self._is_stub(container) else self._picks[key]

    def _is_stub(self, container: Container) -> bool:
        if container.span not in self._stubs:
            self._stubs[container.span] = is_stub([container], self.scratch)
        return self._stubs[container.span]

    def _kept(self, container: Container) -> list[Entry]:
        wanted = self._wanted(container)
        return [entry for entry in container.entries if entry.is_host or entry.targets & wanted]

    def _shrinks(self, containers: Iterable[Container]) -> bool:
        return any(len(self._kept(container)) < len(container.entries) for container in containers)

    def _account(self, container: Container, wanted: frozenset[Target], why_whole: Reason | None = None) -> None:
        """Notes what went of a container and what stays. With a reason, it stayed as it was."""
        for entry in (entry for entry in container.code if entry.target not in wanted):
            if container.holder_of(entry).targets & wanted:
                self.staying[Reason.STORED_TOGETHER] += container.stored_size(entry)
            elif why_whole:
                self.staying[why_whole] += container.stored_size(entry)
            else:
                self.lost.add(entry.target)

    def _rewritten(self, container: Container) -> list[Span]:
        if container.format not in WRAPPED_FORMATS:
            raise UnsplittableError(Reason.UNPRUNABLE_FORMAT, format=container.format.value)
        if not self._shrinks([container]):
            return [container.span]
        return container_parts(container, [(container, entry) for entry in self._kept(container)], self.scratch)

    def _contents(self, containers: Mapping[int, Container]) -> dict[int, list[Span]]:
        # Only compressing is worth a thread.
        workers = self.workers if any(container.compression for container in containers.values()) else ONE_THREAD
        return dict(zip(containers, workers.map("Pruning", self._rewritten, containers.values()), strict=True))

    def _host(self, host: Host) -> Span:
        blobs = [(container, usable_targets(container, self.gpus)) for _, container in host.embedded]
        has_others = any(container.targets - usable for container, usable in blobs)
        movable = proven_blobs(host) if has_others else []
        blanks = blanks_for(movable, self.gpus, self.scratch)
        span, pruned = self._linked(host, blanks if self.embedded else []) if host.elf.is_linked else self._object(host)
        for container in (each for gpu in host.gpu_sections for each in gpu.containers.values()):
            self._account(container, self._wanted(container), None if container.span in pruned else Reason.IMMOVABLE)
        blankable = {blank.blob.container.span for blank in blanks}
        for container, usable in blobs:
            if container.span not in blankable:
                self._account(container, usable, Reason.IMMOVABLE)
            else:
                self._account(container, usable, None if self.embedded else Reason.NEEDS_EMBEDDED)
        return span

    def _linked(self, host: Host, blanks: Sequence[Blank]) -> tuple[Span, set[Span]]:
        """The pruned file, and the containers of its GPU sections that have lost all that they could."""
        sections = [gpu for gpu in host.gpu_sections if self._shrinks(gpu.containers.values())]
        if not sections and not blanks:
            return host.elf.span, set()
        found = survey(host, [blank.blob for blank in blanks], sections)
        images = {address: each for address, each in found.wrapped.items() if each.is_chosen_by_host}
        contents = self._contents({address: each for address, each in found.wrapped.items() if address not in images})
        kept_images = [entry for container in images.values() for entry in self._kept(container)]
        editor = compact_linked(found, host.wrappers, contents, kept_images, blanks)
        pruned = self.scratch.concatenate(editor.spans(), host.elf.span.name)
        return pruned, {container.span for container in found.wrapped.values()}

    def _object(self, host: Host) -> tuple[Span, set[Span]]:
        everything = {container.span for gpu in host.gpu_sections for container in gpu.containers.values()}
        for index in range(len(host.gpu_sections)):
            gpu = host.gpu_sections[index]
            if self._shrinks(gpu.containers.values()):
                editor = compact_object(host.elf, gpu, self._contents(gpu.containers))
                host = read_host(self.scratch.concatenate(editor.spans(), host.elf.span.name))
        return host.elf.span, everything

    def _loose(self, inventory: Inventory) -> Span:
        if inventory.unknown_bytes or not all(container.is_exact for container in inventory.containers):
            raise UnsplittableError(Reason.OTHER_DATA, holder="it")
        if any(each.format is Format.LOOSE and self._wanted(each) for each in inventory.containers):
            # A program may know each code object's offset.
            raise UnsplittableError(Reason.STORED_TOGETHER)

        def parts() -> Iterator[Span]:
            position = 0
            for container in inventory.containers:
                start = align_up(
                    position, fatbin.ALIGNMENT if container.format is Format.FATBIN else bundle.CODE_ALIGNMENT
                )
                content = self._rewritten(container)
                yield from (Span.of_bytes(bytes(start - position)), *content)
                position = start + total_size(content)

        shrinks = self._shrinks(inventory.containers)
        span = self.scratch.concatenate(parts(), inventory.span.name) if shrinks else inventory.span
        for container in inventory.containers:
            self._account(container, self._wanted(container))
        return span

    def _archive(self, span: Span) -> Span:
        def member(content: Span) -> Span:
            inventory = classify_bytes(content).unless_damaged()
            return self.prune(inventory) if inventory else content

        contents = [content for _, content in archive.members(span)]
        replaced = {content.offset: member(content) for content in contents}
        if list(replaced.values()) == contents:
            return span
        return self.scratch.concatenate(archive.with_contents(span, replaced), span.name)


def _unwanted_size(needs: Iterable[_Need]) -> int:
    return sum(each.stored_size(entry) for each, wanted in needs for entry in each.code if entry.target not in wanted)
