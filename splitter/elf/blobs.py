"""Embedded code, which the host reaches by address: what of it can be taken out, while every address stays."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from elftools.elf.constants import SH_FLAGS

from splitter.base.span import Span
from splitter.containers.model import Container, Format, Kind
from splitter.elf.host import Host
from splitter.elf.pointers import pointers
from splitter.elf.reader import WORD, Elf, Section
from splitter.elf.wrappers import is_wrapper_start

_LONGEST_PADDING = 4096
# A linker lets other strings, such as "}\n", share the end of a longer one.
_SHARED_STRING_END = 256


@dataclass(frozen=True)
class Blob:
    """One container or code object, at its address."""

    address: int
    container: Container
    section: Section
    # Its bytes, and the zeros that align the next blob.
    span: Span

    @property
    def end(self) -> int:
        return self.address + self.span.size

    @property
    def own_size(self) -> int:
        """How much of it can be blanked."""
        is_string = self.container.format is Format.LOOSE and self.container.entries[-1].kind is Kind.PTX
        return max(1, self.container.span.size - _SHARED_STRING_END) if is_string else self.span.size


def all_blobs(host: Host) -> list[Blob]:
    """Those that are loaded as ordinary data, by address."""
    elf = host.elf
    sections = sorted((s for s in elf.sections if _holds_plain_data(s)), key=lambda section: section.sh_offset)
    starts = [section.sh_offset for section in sections]
    found = []
    for _, container in host.embedded if elf.is_linked else ():
        offset = container.span.offset - elf.span.offset
        index = bisect.bisect_right(starts, offset) - 1
        if index >= 0 and offset < (section := sections[index]).end_offset:
            found.append(Blob(section.sh_addr + offset - section.sh_offset, container, section, container.span))
    return sorted(found, key=lambda blob: blob.address)


def _holds_plain_data(section: Section) -> bool:
    """A thread's variables are copied before the loader runs."""
    is_thread_local = section.sh_flags & SH_FLAGS.SHF_TLS
    return section.loaded and section.in_file and section.sh_size > 0 and not section.executable and not is_thread_local


def unreferenced_blobs(host: Host) -> list[Blob]:
    """The blobs, but for those that anything but the host's own code is known to read or write."""
    blobs = all_blobs(host)
    if not blobs:
        return []
    elf, starts = host.elf, [blob.address for blob in blobs]
    padded = list(_padded(elf, blobs))
    pinned, unpadded = set(), set()

    def index_at(address: int) -> int | None:
        index = bisect.bisect_right(starts, address) - 1
        return index if index >= 0 and address < padded[index].end else None

    def reaches(address: int, size: int) -> None:
        """The dynamic linker writes there, or may copy from there, before the loader has run."""
        for index in range(
            max(bisect.bisect_right(starts, address) - 1, 0), bisect.bisect_left(starts, address + size)
        ):
            if address < blobs[index].end:
                pinned.add(index)
            elif address < padded[index].end:
                unpadded.add(index)

    first, last = starts[0] - WORD.size, padded[-1].end
    for place in (*(row[0] for row in elf.relocations() if first < row[0] < last), *elf.packed_relocations()):
        reaches(place, WORD.size)
    for symbol in elf.symbols(elf.dynamic_symbols) if elf.dynamic_symbols else ():
        if symbol.section and symbol.size:
            reaches(symbol.value, symbol.size)
    for place, target in pointers(elf):
        if first < target < last and (index := index_at(target)) is not None:
            blob = blobs[index]
            # What a wrapper leads to is registered at start-up, whatever the GPU.
            is_wrapped = target == blob.address and is_wrapper_start(elf.at_address(place - WORD.size).head(WORD.size))
            if is_wrapped or blob.address < target < blob.address + blob.own_size:
                pinned.add(index)
    pinned.update(index for wrapper in host.wrappers if (index := index_at(wrapper.container)) is not None)
    return [blobs[n] if n in unpadded else padded[n] for n in range(len(blobs)) if n not in pinned]


def _padded(elf: Elf, blobs: Sequence[Blob]) -> Iterator[Blob]:
    for blob, following in zip(blobs, [*blobs[1:], None], strict=True):
        gap = following.address - blob.end if following and following.section is blob.section else 0
        whole = elf.span.part(blob.span.offset - elf.span.offset, blob.span.size + gap)
        is_padding = 0 < gap < _LONGEST_PADDING and not any(whole.after(blob.span.size).read())
        yield replace(blob, span=whole) if is_padding else blob
