"""Whether some bytes are GPU code and nothing else: scan/evidence.py's first ground, stated a second time.

If `verify` asked the code that found a removal, a fault in that would approve itself. So the ends and the targets of
cubins, AMD code objects and PTX are worked out here again. Only the readers of containers are shared, since a
container states both.
"""

import re
import struct
from contextlib import suppress

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.base.stream import Stream, codec_of, decompress
from splitter.containers.find import read_container
from splitter.containers.kpack import read_kpack
from splitter.gpu import tables
from splitter.gpu.targets import Target, parse_target

_HEADER = struct.Struct("<6s2xB9xH12xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQ24x")
_CUDA, _AMDGPU, _NO_BITS, _LAST_COMMON_TYPE = 190, 224, 8, 19
_COMMENT_OR_STRING = re.compile(rb'//[^\n]*|/\*.*?\*/|("(?:[^"\\\n]|\\.)*")', re.DOTALL)
_MODULE = re.compile(rb"\s*\.version\s+[\d.]+\s+\.target\s+sm_(\d+[af]?)(?:[ \t]*,\s*\w+)*")
# Outside all braces, with what those held left out.
_STATEMENT = re.compile(
    rb'\s*\.(?:address_size\s+\d+|file[ \t]+\d+(?:[ \t,]+(?:""|\d+))+|section\s+[\w.]+\s*\{\}'
    rb"|(?:(?:visible|extern|weak|common)\s+\.)*"
    rb'(?:(?:entry|func)\b(?:\.pragma[\s",]+;|[^;{}])*(?:;|\{\})|(?:global|const|shared|local|tex|alias|pragma)\b[^;]*;))'
)

# The size of a code object or a container, and its targets.
_Found = tuple[int, frozenset[Target]]


def targets_if_only_code(span: Span, scratch: Scratch) -> frozenset[Target] | None:
    """Its targets, if all its bytes once decompressed are code objects, containers or zeros between those."""
    with suppress(BadInputError, IndexError):
        if span.head(8) == b"KPAK\1\0\0\0":
            return frozenset().union(*(each.targets for each in read_kpack(span).values())) or None
        if not (codec := codec_of(span.head(8))):
            return _targets_of_sequence(span)
        plain = Stream(decompress(span, codec), span.name)
        with scratch.holding(plain.up_to(limits.DECOMPRESSED_SIZE.most), span.name) as unpacked:
            return None if plain.read(1) else _targets_of_sequence(unpacked)
    return None


def _targets_of_sequence(span: Span) -> frozenset[Target] | None:
    targets, position = frozenset[Target](), 0
    while position < span.size:
        rest = span.after(position)
        container = read_container(rest)
        found = (container.span.size, container.targets) if container else _elf(rest) or _ptx(rest)
        if not found:
            return None
        targets, position = targets | found[1], span.skip_zeros(position + found[0])
    return targets or None


def _elf(span: Span) -> _Found | None:
    if span.head(4) != b"\x7fELF":
        return None
    _, abi, machine, segments_at, sections_at, flags, segment_size, segment_count, section_size, count, names = (
        span.unpack(_HEADER, 0, "an ELF header")
    )
    if machine not in (_CUDA, _AMDGPU) or section_size != _SECTION.size:
        return None
    sections = list(span.part(sections_at, count * section_size).rows(_SECTION))
    ends = [sections_at + count * section_size, segments_at + segment_count * segment_size]
    ends += (at + size for _, kind, at, size in sections if kind != _NO_BITS and kind <= _LAST_COMMON_TYPE)
    code = span.part(0, max(ends))
    if machine == _AMDGPU:
        return code.size, frozenset([parse_target(_amd_target(abi, flags))])
    number = flags >> 8 & 0xFF if abi >= 8 else flags & 0xFF
    strings = code.part(*sections[names][2:])
    attributes = (
        code.part(at, size) for name, _, at, size in sections if strings.after(name).head(11) == b".nv.compat\0"
    )
    is_specific = flags & 8 if abi >= 8 else number >= 90 and flags & 0x800
    suffix = "a" if is_specific or (number >= 90 and any(each.head(4) == b"\2\x09\1\0" for each in attributes)) else ""
    return code.size, frozenset([parse_target(f"sm_{number}{suffix}")])


def _amd_target(abi: int, flags: int) -> str:
    name = processor = tables.AMD_MACHINES.get(flags & 0xFF, "amdgcn")
    for feature, shift, old_bit in (("sramecc", 10, 0x200), ("xnack", 8, 0x100)):
        if abi >= 2:
            name += ("", "", f":{feature}-", f":{feature}+")[flags >> shift & 3]
        elif feature in tables.AMD_FEATURES.get(processor, ()):
            name += f":{feature}{'+' if flags & old_bit else '-'}"
    return name


def _ptx(span: Span) -> _Found | None:
    """All the text up to the next binary data must be PTX modules."""
    size = 0
    for window in span.windows(1 << 16):
        binary = re.search(rb"[\0-\x08\x0e-\x1f\x7f]|\x50\xed\x55\xba|CCOB[\1-\3]\0|__CLANG_OFFLOAD_BUNDLE__", window)
        size += binary.start() if binary else len(window)
        limits.PTX_SIZE.check(size, span.name)
        if binary:
            break
    outline = _outside_braces(_COMMENT_OR_STRING.sub(lambda found: b'""' if found[1] else b" ", span.head(size)))
    targets, position = set[Target](), 0
    while outline and position < len(outline):
        module = _MODULE.match(outline, position)
        found = module or (_STATEMENT.match(outline, position) if targets else None)
        if not found:
            return None
        targets.update([parse_target(f"compute_{module[1].decode()}")] if module else [])
        position = found.end()
    return (size, frozenset(targets)) if targets else None


def _outside_braces(text: bytes) -> bytes | None:
    """None if they do not pair up."""
    parts, depth, start = [], 0, 0
    for brace in re.finditer(rb"[{}]", text):
        if brace[0] == b"{" and not depth:
            parts.append(text[start : brace.end()])
        depth, start = depth + (1 if brace[0] == b"{" else -1), brace.start()
        if depth < 0:
            return None
    return None if depth else b"".join([*parts, text[start:]]).rstrip()
