"""Proving that a rewritten file has the original's host code, by the view of a reader that did not write it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from splitter.base.checksum import checksum_of
from splitter.base.findings import Finding, FindingKind
from splitter.base.span import Span, same_bytes, zeros
from splitter.elf.host import Host
from splitter.elf.reader import Elf
from splitter.elf.second_opinion import View, own_view, reader_name

# The rewrite changes or moves these. Everything else must be where it was, and as it was.
_REWRITTEN = (".dynstr", ".dynsym", ".dynamic")
_LONGEST_PADDING, _LARGEST_PAGE = 64, 1 << 16
_SLIDING = (".interp", ".note", ".hash", ".gnu.hash", ".gnu.version")


def host_findings(
    original: Host,
    changed: Span,
    after: View | None,
    added_needs: Sequence[str],
    excepted: Iterable[range],
    added_run_path: str = "",
) -> Iterator[Finding]:
    """Where the host code differs, but at the `excepted` addresses, which the caller proves in another way."""
    if not after:
        raise changed.error(f"{reader_name(changed.size)} cannot read the file")
    before, skipped = own_view(original.elf), sorted(excepted, key=lambda each: each.start)
    gpu_sections = {gpu.section.name for gpu in original.gpu_sections}
    in_file = {section.name for section in original.elf.sections if section.in_file}
    for name, (address, offset, size) in before.sections.items():
        new_address, _, new_size = after.sections.get(name, (-1, 0, -1))
        own = [each for each in skipped if address <= each.start < address + size]
        if name in _REWRITTEN or (name in gpu_sections and 0 <= new_size < size):
            continue
        # A hole ends a section, and the rest gets another name.
        has_size = new_size == size or any(each.start <= address + new_size <= each.stop for each in own)
        if not has_size or (new_address != address and not name.startswith(_SLIDING)):
            yield Finding(FindingKind.HOST, changed.name, f"section {name} has moved or changed its size")
            continue
        for part in _between(range(address, address + size), own) if name in in_file else ():
            loaded = in_memory(
                changed, after, range(part.start - address + new_address, part.stop - address + new_address)
            )
            if loaded is None:
                yield Finding(FindingKind.HOST, changed.name, f"section {name} is not loaded at its address")
                break
            expected = original.elf.span.part(offset + part.start - address, len(part))
            if checksum_of(loaded) != checksum_of(expected.windows()):
                yield Finding(FindingKind.HOST, changed.name, f"section {name} differs from the original's")
                break
    if not _keeps_appended_data(original, changed):
        yield Finding(FindingKind.HOST, changed.name, "the data that was appended to it has moved or changed")
    if after.soname != before.soname:
        yield Finding(FindingKind.HOST, changed.name, "the SONAME has changed")
    if after.needed != [*before.needed, *added_needs]:
        then = "".join(f", and then {name}" for name in added_needs)
        yield Finding(FindingKind.HOST, changed.name, f"it must need the original's libraries{then}")
    if after.run_paths != _with_directory(before.run_paths, added_run_path):
        then = f", and then {added_run_path}" if added_run_path else ""
        yield Finding(FindingKind.HOST, changed.name, f"its run path must be the original's{then}")
    yield from _export_findings(original, changed, before.exports ^ after.exports, is_split=bool(added_needs))


def unloaded_findings(before: Elf, after: Elf) -> Iterator[Finding]:
    """Where a pruned file has lost or changed a section that is not loaded, or has gained appended data."""
    sections = {section.name: section for section in after.sections}
    for old in (each for each in before.sections if each.in_file and not each.loaded and each.name != ".shstrtab"):
        new = sections.get(old.name)
        # Containers move within their section, and their symbols with them.
        is_fixed = old.sh_type != "SHT_SYMTAB" and sum(each.name == old.name for each in before.sections) == 1
        if not new or (is_fixed and not same_bytes(before.content(old), after.content(new))):
            yield Finding(FindingKind.HOST, after.span.name, f"section {old.name} is gone, or is not the original's")
    if _appended_data(after) and not _appended_data(before):
        yield Finding(FindingKind.HOST, after.span.name, "data has been appended to it")


def _appended_data(elf: Elf) -> Span | None:
    """Whatever follows all that the headers describe, unless that is a little padding."""
    ends = [section.end_offset for section in elf.sections if section.in_file]
    ends += [
        elf.header.e_shoff + elf.header.e_shentsize * len(elf.sections),
        *(s.p_offset + s.p_filesz for s in elf.loads),
    ]
    appended = elf.span.after(min(max(ends), elf.span.size))
    return None if appended.size <= _LONGEST_PADDING and appended.skip_zeros(0) == appended.size else appended


def _keeps_appended_data(original: Host, changed: Span) -> bool:
    """It still ends the file, at the same place in a page of any size."""
    span, appended = original.elf.span, _appended_data(original.elf)
    if not appended:
        return True
    is_aligned = appended.size <= changed.size and (span.size - changed.size) % _LARGEST_PAGE == 0
    return is_aligned and same_bytes(appended, changed.after(changed.size - appended.size))


def _with_directory(run_paths: dict[str, str], directory: str) -> dict[str, str]:
    """Where there are both, the dynamic linker reads only DT_RUNPATH."""
    tag = "DT_RUNPATH" if "DT_RUNPATH" in run_paths else "DT_RPATH"
    extended = f"{run_paths[tag]}:{directory}" if run_paths.get(tag) else directory
    return {**run_paths, tag: extended} if directory else run_paths


def _export_findings(
    original: Host, changed: Span, differing: set[tuple[str, int]], is_split: bool
) -> Iterator[Finding]:
    """Pruning moves containers within their section, and their symbols with them."""
    sections = [gpu.section for gpu in original.gpu_sections if not is_split]
    names = Counter(name for name, _ in differing)
    for name, address in sorted(differing):
        if names[name] != 2 or not any(each.sh_addr <= address <= each.end_address for each in sections):
            yield Finding(FindingKind.HOST, changed.name, f"the exported symbol {name} has changed")
            return


def _between(whole: range, skipped: Sequence[range]) -> Iterator[range]:
    position = whole.start
    for each in [*skipped, range(whole.stop, whole.stop)]:
        if position < each.start:
            yield range(position, each.start)
        position = max(position, each.stop)


def in_memory(file: Span, view: View, addresses: range) -> Iterator[bytes] | None:
    """What the dynamic linker puts at those addresses before it relocates. None if it leaves some of them out."""
    parts: list[Iterator[bytes]] = []
    position = addresses.start
    for address, offset, file_size, memory_size in sorted(view.loads):
        end = min(addresses.stop, address + memory_size)
        if address <= position < end:
            stored = max(0, min(end, address + file_size) - position)
            parts += [file.part(offset + position - address, stored).windows()] if stored else []
            parts.append(zeros(end - position - stored))
            position = end
    return (chunk for part in parts for chunk in part) if position >= addresses.stop else None
