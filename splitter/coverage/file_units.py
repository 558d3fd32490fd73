"""Sorting one file's containers into units, each with what the host registers from it."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from splitter.base.choices import Profile
from splitter.base.scratch import Scratch
from splitter.containers.model import Format, Kind
from splitter.coverage.unit import Kernels, Unit
from splitter.elf.descriptor import FORMATS
from splitter.elf.host import RELOCATABLE_SECTION, Host
from splitter.elf.reader import WORD
from splitter.elf.registrations import read_registrations
from splitter.gpu.devices import Gpu
from splitter.gpu.targets import Vendor
from splitter.gpu.verdicts import loadable
from splitter.scan.inventory import Inventory
from splitter.store.library import SplitLibrary

_FOR_LINKERS = (Format.BUNDLE_SECTIONS, Format.OFFLOAD_BINARY)


@dataclass(frozen=True)
class SplitView:
    library: SplitLibrary
    # What turns a family's name into what to install.
    prefix: str


def units_of(inventory: Inventory, split: SplitView | None, scratch: Scratch) -> list[Unit]:
    """Those that a GPU needs. The numbers count every container: first the GPU sections', then the pools."""
    numbers = itertools.count()
    pool_numbers = itertools.count(inventory.container_count + (len(split.library.descriptor.slots) if split else 0))
    units = []
    for member in inventory.parts():
        if member.host:
            units += _HostUnits(member.host, split, scratch).needed(numbers, pool_numbers)
            units += _kpack_units(member, member.host, scratch)
        else:
            own = (Unit(next(numbers), [each], scratch, _vendor_of(each.format)) for each in member.containers)
            units += (unit for unit in own if not unit.is_stub)
    return units


def units_with_kernels(inventory: Inventory, gpus: Collection[Gpu], scratch: Scratch) -> list[Unit] | None:
    """Those of a host file that has its own code, with the kernels read that the GPUs will be judged by.

    Without GPUs, those are all. None for any other file.
    """
    if (
        inventory.descriptor
        or inventory.kpack
        or not inventory.all_containers
        or not (inventory.host or inventory.members)
    ):
        return None
    units = units_of(inventory, None, scratch)
    for unit in (unit for unit in units if unit.expected):
        picks = (target for gpu in gpus for target in loadable(unit.targets, gpu, Profile.STOCK))
        unit.kernels_of(target for target in (picks if gpus else unit.targets) if target.is_readable)
    if not inventory.members:
        # Last, since it costs nothing for the bundles whose kernels were read.
        inventory.readable()
    return units


def _kpack_units(library: Inventory, host: Host, scratch: Scratch) -> list[Unit]:
    """One for each container that a wrapper asks the archives for, whether or not any has it."""
    if not host.kpack:
        return []
    first, units = library.container_count - len(host.kpack.numbers), {}
    registered = read_registrations(host.elf, host.kpack.wrappers).by_container
    for number in host.kpack.numbers:
        own = registered.get(number, frozenset())
        units[first + number] = Unit(first + number, [], scratch, Vendor.AMD, registered=own, is_wrapped=True)
    for number, piece in zip(library.numbers or (), library.containers, strict=False):
        if piece.format is Format.KPACK:
            units[number].parts.append(piece)
    return list(units.values())


def _vendor_of(format: Format) -> Vendor | None:
    return {Format.FATBIN: Vendor.NVIDIA, Format.BUNDLE: Vendor.AMD, Format.COMPRESSED_BUNDLE: Vendor.AMD}.get(format)


class _HostUnits:
    def __init__(self, host: Host, split: SplitView | None, scratch: Scratch) -> None:
        self._host, self._split, self._scratch = host, split, scratch
        wrappers = {wrapper.place - WORD.size: wrapper.container for wrapper in host.wrappers}
        self._registrations = read_registrations(host.elf, wrappers)
        moved = (address for address, _ in (host.descriptor.slots if host.descriptor else ()))
        self._wrapped = {*wrappers.values(), *self._registrations.by_container, *moved}

    def needed(self, numbers: Iterator[int], pool_numbers: Iterator[int]) -> list[Unit]:
        placed = self._placed()
        for (address, unit), number in zip(placed.items(), numbers, strict=False):
            unit.number, unit.is_wrapped = number, address in self._wrapped
            unit.registered = self._registrations.by_container.get(address, frozenset())
        units = self._after_device_link(placed)
        pools = list(self._pools(pool_numbers))
        if self._host.elf.is_linked:
            takers = [unit for unit in units if unit.is_wrapped and not unit.registered]
        else:
            takers = [pool for pool in pools if all(part.format in _FOR_LINKERS for part in pool.parts)]
        _share_out(self._registrations.for_link, takers)
        return [*units, *pools]

    def _after_device_link(self, placed: dict[int, Unit]) -> list[Unit]:
        """Without the stubs, and with CUDA's relocatable code behind the images that were linked from it."""
        host = self._host
        relocatable = [a for a in placed if host.elf.is_linked and host.gpu_section_at(a) == RELOCATABLE_SECTION]
        inputs = [placed.pop(address) for address in relocatable]
        inputs = [unit for unit in inputs if unit.registered or not unit.is_stub]
        linked = {wrapper.container for wrapper in host.wrappers if wrapper.is_device_linked}
        images = [unit for address, unit in placed.items() if address in linked]
        for unit in inputs:
            unit.is_unlinked = not images
        for image in images:
            image.inputs = inputs
        _share_out(frozenset().union(*(unit.expected for unit in inputs)), images)
        kept = (unit for address, unit in placed.items() if unit.registered or not _is_idle(unit, address in linked))
        return [*kept, *(() if images else inputs)]

    def _placed(self) -> dict[int, Unit]:
        """By the key of the registrations, in the order that the containers had before any split."""
        host = self._host
        placed = [
            (
                address if host.elf.is_linked else container.span.offset - host.elf.span.offset,
                Unit(0, [container], self._scratch, _vendor_of(container.format)),
            )
            for gpu in host.gpu_sections
            for address, container in gpu.containers.items()
        ]
        if split := self._split:
            for number, (address, shape) in enumerate(split.library.descriptor.slots):
                placed.append((address, self._moved(split, number, FORMATS[shape[0]])))
        return dict(sorted(placed, key=lambda pair: pair[0]))

    def _moved(self, split: SplitView, number: int, format: Format) -> Unit:
        library, record = split.library, split.library.record
        parts = [own[number].inner or own[number] for _, own in library.packs.values() if number in own]
        absent = {
            split.prefix + family: targets & record.containers[number]
            for family, targets in (record.packs.items() if record else ())
            if record and family not in library.packs
        }
        return Unit(0, parts, self._scratch, _vendor_of(format), absent)

    def _pools(self, numbers: Iterator[int]) -> Iterator[Unit]:
        """Without wrappers the host code or the linker chooses among the containers, so only their sum is judged."""
        members = [Unit(0, [container], self._scratch) for _, container in self._host.embedded]
        if split := self._split:
            descriptor = split.library.descriptor
            numbered = range(len(descriptor.slots), len(descriptor.shapes))
            members += (self._moved(split, number, Format.IN_PLACE) for number in numbered)
        pools: dict[object, Unit] = {}
        for member in members:
            is_for_linker = any(part.format in _FOR_LINKERS for part in member.parts)
            kinds = {entry.kind for part in member.parts for entry in part.code}
            if is_for_linker or kinds - {Kind.UNKNOWN} or (not kinds and member.all_targets):
                key = (frozenset(target.vendor for target in member.all_targets), is_for_linker)
                pool = pools.get(key) or pools.setdefault(key, Unit(next(numbers), [], self._scratch))
                # Several packs may have one blob.
                pool.parts += member.parts[:1]
                for package, targets in member.absent.items():
                    pool.absent[package] = pool.absent.get(package, frozenset()) | targets
        return iter(pools.values())


def _is_idle(unit: Unit, is_image: bool) -> bool:
    """nvcc links an empty image into every file, for its default target alone. Its code may be pruned or in a pack."""
    return unit.is_stub or (is_image and not unit.inputs and not unit.targets)


def _share_out(kernels: Kernels, takers: list[Unit]) -> None:
    """Nothing says which link took which kernel, so each answers for its own, and the first for those that none has."""
    if len(takers) > 1 and kernels:
        for unit in takers:
            unit.registered |= kernels & unit.all_kernels
        kernels = kernels.difference(*(unit.registered for unit in takers))
    for unit in takers[:1]:
        unit.registered |= kernels
