"""LLVM offload binaries, which the new offload driver and OpenMP put in `.llvm.offloading`."""

import struct

from splitter.base import limits
from splitter.base.span import Span
from splitter.containers import loose
from splitter.containers.bundle import decode_id
from splitter.containers.model import Container, Entry, Format, Kind
from splitter.gpu.targets import parse_target

MAGIC = b"\x10\xff\x10\xad"
_HEADER = struct.Struct("<4xIQQ8x")
_IMAGE = struct.Struct("<H6xQQQQ")
_STRING_PAIR = struct.Struct("<QQ")
_PTX_IMAGE = 5


def read_offload_binary(span: Span) -> Container:
    """Reads the binary at the start of `span`. It holds one image."""
    version, size, image_header = span.unpack(_HEADER, 0, "the offload binary's header")
    if version != 1:
        raise span.unread(f"unknown offload binary version {version}")
    span = span.part(0, size, "the offload binary")
    image_kind, strings_offset, string_count, offset, image_size = span.unpack(_IMAGE, image_header, "its image header")
    limits.CONTAINER_ENTRIES.check(string_count, span.name)

    def string(position: int) -> str:
        return decode_id(span.after(position).head(limits.ID_LENGTH.most).partition(b"\0")[0])

    pairs = span.part(strings_offset, string_count * _STRING_PAIR.size, "its strings").rows(_STRING_PAIR)
    strings = {string(key): string(value) for key, value in pairs}
    target = strings.get("arch") or strings.get("triple", "unknown")
    kind, code_version = loose.describe(span.part(offset, image_size, f"the image for {target}").head(loose.HEAD_SIZE))
    if image_kind == _PTX_IMAGE:
        kind, target = Kind.PTX, target.replace("sm_", "compute_")
    entry = Entry(target, kind, parse_target(target), offset, image_size, code_version)
    return Container(Format.OFFLOAD_BINARY, span, (entry,))
