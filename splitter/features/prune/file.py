"""Taking from one file the code that the chosen GPUs would never pick."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from splitter.base import archive
from splitter.base.reasons import Reason, UnsplittableError
from splitter.base.scratch import Scratch
from splitter.base.span import Span, align_up, total_size
from splitter.base.text import human_size, plural
from splitter.base.workers import ONE_THREAD, Workers
from splitter.containers import bundle, fatbin
from splitter.containers.model import Container, Entry, Format
from splitter.containers.write import container_parts
from splitter.elf.blobs import Blob, movable_blobs
from splitter.elf.compact import compact_linked, compact_object
from splitter.elf.descriptor import WRAPPED_FORMATS
from splitter.elf.host import Host, read_host
from splitter.elf.survey import survey
from splitter.features.prune.embedded import blanks_for, unusable_size
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import candidates, ptx_for, runnable
from splitter.gpu.targets import Target
from splitter.report.reasons import why
from splitter.scan.classify import classify_bytes
from splitter.scan.inventory import Carrier, Inventory
from splitter.scan.kernels import is_stub


@dataclass
class Pruner:
    """With no GPUs, it empties every container."""

    gpus: Sequence[Gpu]
    scratch: Scratch
    workers: Workers = ONE_THREAD
    # The GPUs whose PTX is kept even beside a cubin.
    with_ptx: Sequence[Gpu] = ()
    # Whether code that the host reaches by address goes too.
    embedded: bool = False
    # A warning for each file in which other GPUs' code has had to stay.
    staying: list[str] = field(default_factory=list)
    _stubs: dict[Span, bool] = field(default_factory=dict)

    def _wanted(self, container: Container) -> frozenset[Target]:
        targets = container.targets
        needs = runnable if container.is_chosen_by_host else candidates
        picks = [*(needs(targets, gpu) for gpu in self.gpus), *(ptx_for(targets, gpu) for gpu in self.with_ptx)]
        # Any GPU might pick a target of no known vendor.
        wanted = frozenset(target for target in targets if not target.vendor).union(*picks)
        # Emptied, a container that no GPU needs would look like one that has lost its kernels.
        return targets if self.gpus and not wanted and self._is_stub(container) else wanted

    def _is_stub(self, container: Container) -> bool:
        if container.span not in self._stubs:
            self._stubs[container.span] = is_stub([container], self.scratch)
        return self._stubs[container.span]

    def _kept(self, container: Container) -> list[Entry]:
        wanted = self._wanted(container)
        return [entry for entry in container.entries if entry.is_host or entry.targets & wanted]

    def _shrinks(self, containers: Sequence[Container]) -> list[Container]:
        return [container for container in containers if len(self._kept(container)) < len(container.entries)]

    def _unusable(self, embedded: Sequence[Container]) -> list[Container]:
        return [container for container in embedded if unusable_size(container, self.gpus)]

    def _note_concatenated(self, inventory: Inventory) -> None:
        holders = ((c, entry) for c in inventory.all_containers for entry in c.entries if entry.parts)
        if mixed := sum(frozenset() < entry.targets & self._wanted(c) < entry.targets for c, entry in holders):
            self.staying.append(
                f"{inventory.span.name}: other GPUs' code stays in {plural(mixed, 'blob')} "
                "in which nvcc --concat has compressed it together with these GPUs'"
            )

    def prune(self, inventory: Inventory) -> Span:
        """The pruned file; the same span if nothing could be taken."""
        span = inventory.span
        if inventory.carrier is not Carrier.ARCHIVE:
            self._note_concatenated(inventory)
        if not self._shrinks(inventory.containers) and not self._unusable([each for _, each in inventory.embedded]):
            return span
        try:
            if inventory.carrier is Carrier.ARCHIVE:
                return self._archive(span)
            if inventory.host:
                return self._host(inventory.host)
            return self._loose(inventory)
        except UnsplittableError as refusal:
            self.staying.append(f"{span.name} stays whole: {why(refusal)}")
            return span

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
        embedded = self._unusable([container for _, container in host.embedded])
        blobs = movable_blobs(host) if embedded else []
        span, pruned = self._linked(host, blobs) if host.elf.is_linked else self._object(host)
        wrapped = self._shrinks([container for gpu in host.gpu_sections for container in gpu.containers.values()])
        movable = {blob.container.span for blob in blobs}
        if left := sum(each.span not in pruned and each.span not in movable for each in (*wrapped, *embedded)):
            self.staying.append(
                f"{span.name}: other GPUs' code stays in {plural(left, 'container')} that cannot be moved"
            )
        saving = sum(unusable_size(container, self.gpus) for container in embedded if container.span in movable)
        if saving and not self.embedded:
            self.staying.append(
                f"{span.name}: --embedded would remove {human_size(saving)} more, which the host reaches by address"
            )
        return span

    def _linked(self, host: Host, blobs: Sequence[Blob]) -> tuple[Span, set[Span]]:
        """The pruned file, and the containers of its GPU sections that have lost all that they could."""
        sections = [gpu for gpu in host.gpu_sections if self._shrinks(list(gpu.containers.values()))]
        blanks = blanks_for(blobs, self.gpus, self.scratch) if self.embedded else []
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
            if self._shrinks(list(gpu.containers.values())):
                editor = compact_object(host.elf, gpu, self._contents(gpu.containers))
                host = read_host(self.scratch.concatenate(editor.spans(), host.elf.span.name))
        return host.elf.span, everything

    def _loose(self, inventory: Inventory) -> Span:
        if inventory.unknown_bytes:
            raise UnsplittableError(Reason.OTHER_DATA, holder="it")

        def parts() -> Iterator[Span]:
            position = 0
            for container in inventory.containers:
                start = align_up(
                    position, fatbin.ALIGNMENT if container.format is Format.FATBIN else bundle.CODE_ALIGNMENT
                )
                content = self._rewritten(container)
                yield from (Span.of_bytes(bytes(start - position)), *content)
                position = start + total_size(content)

        return self.scratch.concatenate(parts(), inventory.span.name)

    def _archive(self, span: Span) -> Span:
        def member(content: Span) -> Span:
            inventory = classify_bytes(content).unless_damaged()
            return self.prune(inventory) if inventory else content

        replaced = {content.offset: member(content) for _, content in archive.members(span)}
        return self.scratch.concatenate(archive.with_contents(span, replaced), span.name)
