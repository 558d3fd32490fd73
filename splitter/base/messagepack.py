"""MessagePack, in which ROCm keeps its tables."""

from collections.abc import Iterable
from typing import Any

import msgpack

from splitter.base import limits
from splitter.base.span import Span
from splitter.base.stream import Stream


def first_value(span: Span, what: str) -> Any:
    """The value at the start, whatever follows it."""
    limits.ELF_TABLE_SIZE.check(span.size, span.name)
    unpacker = msgpack.Unpacker(Stream(span.windows(), span.name), max_buffer_size=max(span.size, 1024))
    try:
        return unpacker.unpack()
    except (msgpack.UnpackException, ValueError, TypeError) as error:
        raise span.error(f"truncated or damaged: {what} is not whole MessagePack") from error


def is_whole(chunks: Iterable[bytes], name: str) -> bool:
    """Whether they start with a complete value. None of it is kept in memory."""
    try:
        msgpack.Unpacker(Stream(chunks, name)).skip()
    except (msgpack.UnpackException, ValueError):
        return False
    return True
