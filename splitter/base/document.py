"""The envelope of records and manifests: a version, compressed JSON, and an optional tail of bytes."""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from splitter.base import checksum, limits
from splitter.base.span import Span
from splitter.base.stream import Stream, decompress

_HEADER = struct.Struct("<8sII")


@dataclass(frozen=True)
class DocumentFormat:
    what: str
    magic: bytes
    # The newest. All from 1 on are read.
    version: int

    def encode(self, fields: dict[str, Any], tail: Iterable[bytes] = (), version: int = 1) -> Iterator[bytes]:
        """The stored bytes. `version` is the oldest that can say all this, so that most releases read it."""
        text = json.dumps({"checksum_algorithm": checksum.ALGORITHM, **fields}, separators=(",", ":")).encode()
        yield _HEADER.pack(self.magic, version, len(text))
        encoder = zlib.compressobj()
        yield encoder.compress(text)
        yield from map(encoder.compress, tail)
        yield encoder.flush()

    @contextmanager
    def reading(self, span: Span) -> Iterator[tuple[Any, Stream]]:
        """Yields the JSON and the tail. A missing or mistyped field met in the block is reported as damage."""
        magic, version, size = span.unpack(_HEADER, 0, f"the {self.what}'s header")
        if magic != self.magic:
            raise span.error(f"not an archsplit {self.what}")
        if not 1 <= version <= self.version:
            raise span.unread(f"unknown {self.what} version {version}", "it needs a newer archsplit")
        limits.METADATA_SIZE.check(size, span.name)
        stream = Stream(decompress(span.after(_HEADER.size), "zlib"), span.name)
        try:
            fields = json.loads(stream.exactly(size, f"the {self.what}"))
            if fields.pop("checksum_algorithm") != checksum.ALGORITHM:
                raise span.unread("unknown checksum algorithm", "it needs a newer archsplit")
            yield fields, stream
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise span.error(f"damaged {self.what}: {error!r}") from error
