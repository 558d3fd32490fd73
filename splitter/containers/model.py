"""What every container format is read into."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

from splitter.base.span import Span
from splitter.gpu.targets import Target

# Each entry's key in a pack: its fatbin kind (0 in a bundle), its ID, and how many such came before it.
EntryKey = tuple[int, str, int]


class Format(Enum):
    BUNDLE = "bundle"
    COMPRESSED_BUNDLE = "compressed-bundle"
    FATBIN = "fatbin"
    OFFLOAD_BINARY = "offload-binary"
    BUNDLE_SECTIONS = "bundle-sections"
    # What one of ROCm's kpack archives has of a bundle. Its span is the whole archive.
    KPACK = "kpack"
    LOOSE = "code-object"
    COMPRESSED_OBJECT = "compressed-code-object"
    # Any of the above as a blob in a split: one entry, which goes back to its address as it is.
    IN_PLACE = "in-place"


class Kind(Enum):
    """The values are the file name extensions that `extract` uses."""

    HOST = "host"
    AMD_ELF = "hsaco"
    SPIRV = "spv"
    BITCODE = "bc"
    CUBIN = "cubin"
    PTX = "ptx"
    LTO_IR = "ltoir"
    TILE_IR = "tileir"
    UNKNOWN = "bin"


# What a code object's first bytes say: its kind and its version.
Description = tuple[Kind, str | None]


@dataclass(frozen=True, slots=True)
class FatbinHeader:
    kind: int
    size: int
    codec: str | None
    compressed_size: int
    plain_size: int


@dataclass(frozen=True, slots=True)
class Entry:
    """One code object in its container, several that are stored as one, or a bundle's empty entry for the host."""

    # A bundle's ID exactly as it was read; elsewhere the target's ID.
    id: str
    # See `kind`.
    plain_kind: Kind
    target: Target
    # Within the container's plain bytes. A fatbin entry's range includes its header.
    offset: int
    size: int
    plain_version: str | None = None
    header: FatbinHeader | None = None
    # The code objects that `nvcc --concat` has compressed into this one entry. Their ranges are within its payload.
    parts: tuple["Entry", ...] = ()
    # Of such a part: where in the container its entry starts.
    within: int | None = None
    # In a compressed bundle: gives the kind and the version. That unpacks the bundle, which few callers need.
    look_inside: Callable[[], Description] | None = field(default=None, compare=False)

    @property
    def is_host(self) -> bool:
        return self.plain_kind is Kind.HOST

    @property
    def kind(self) -> Kind:
        """Raises if the entry is in a compressed bundle that is damaged."""
        return self.look_inside()[0] if self.look_inside else self.plain_kind

    @property
    def version(self) -> str | None:
        """The AMD code object version, or the PTX ISA version."""
        return self.look_inside()[1] if self.look_inside else self.plain_version

    @property
    def targets(self) -> frozenset[Target]:
        return frozenset(entry.target for entry in self.parts or [self])

    @property
    def payload_size(self) -> int:
        """As stored, without a fatbin's header."""
        return self.size - (self.header.size if self.header else 0)

    @property
    def plain_size(self) -> int:
        """The payload's, once it is decompressed."""
        return self.header.plain_size if self.header and self.header.codec else self.payload_size


@dataclass(frozen=True, slots=True)
class BundleCompression:
    """How a whole bundle, or a code object on its own, is compressed."""

    version: int
    # "zlib" or "zstd"; "deflate" for the piece of a zlib bundle in a pack.
    codec: str
    header_size: int
    plain_size: int


@dataclass(frozen=True)
class Container:
    format: Format
    span: Span
    entries: tuple[Entry, ...]
    compression: BundleCompression | None = None
    # What one that is IN_PLACE holds.
    inner: "Container | None" = None
    # False if it only starts like GPU code, so that some of its bytes may be anyone's.
    is_exact: bool = True

    def in_place(self, padded: Span) -> "Container":
        """The container as a blob. `padded` has its bytes, and any zeros that move with them."""
        parts = tuple(replace(entry, within=0) for entry in self.code)
        whole = Entry(parts[0].target.id, parts[0].kind, parts[0].target, 0, padded.size, parts=parts)
        return Container(Format.IN_PLACE, padded, (whole,), inner=self)

    @property
    def is_chosen_by_host(self) -> bool:
        """If so, a GPU needs all that it could run, and not only the best. OpenMP takes the first image that fits."""
        return self.format in (Format.IN_PLACE, Format.OFFLOAD_BINARY, Format.LOOSE)

    @property
    def code(self) -> list[Entry]:
        """One for each code object, however they are stored."""
        return [part for entry in self.entries if not entry.is_host for part in entry.parts or [entry]]

    def require_readable(self) -> None:
        """Raises now what asking for the entries' kinds would."""
        for entry in self.entries:
            if entry.look_inside:
                entry.look_inside()

    def holder_of(self, entry: Entry) -> Entry:
        """The entry that a part is stored in, or else the entry itself."""
        return entry if entry.within is None else next(each for each in self.entries if each.offset == entry.within)

    @cached_property
    def targets(self) -> frozenset[Target]:
        return frozenset(entry.target for entry in self.code)

    def keys(self) -> list[EntryKey]:
        """One for each entry, in their order."""
        seen: Counter[tuple[int, str]] = Counter()
        keys = []
        for entry in self.entries:
            name = (entry.header.kind if entry.header else 0, entry.id)
            keys.append((*name, seen[name]))
            seen[name] += 1
        return keys

    def stored_size(self, entry: Entry) -> int:
        """The entry's share of the file. What is compressed together is shared out by plain size."""
        if (holder := self.holder_of(entry)) is not entry:
            return holder.payload_size * entry.size // max(holder.plain_size, 1)
        if not self.compression:
            return entry.payload_size
        compressed = self.span.size - self.compression.header_size
        return compressed * entry.size // max(self.compression.plain_size, 1)
