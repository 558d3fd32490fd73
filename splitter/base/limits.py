"""Bounds on what an input may ask for. docs/inputs.md sets each beside the largest real value."""

from dataclasses import dataclass

from splitter.base.errors import UnreadError

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Limit:
    most: int
    what: str

    def check(self, value: int, name: str) -> None:
        if value > self.most:
            raise UnreadError(name, f"{value:,} {self.what} is over the limit of {self.most:,}")


CONTAINER_ENTRIES = Limit(4096, "entries in one container")
FILE_ENTRIES = Limit(500_000, "containers and entries in one file")
ID_LENGTH = Limit(1024, "bytes in an entry's ID")
DECOMPRESSED_SIZE = Limit(16 * GIB, "bytes after decompression")
LZ4_SIZE = Limit(512 * MIB, "bytes in one LZ4 entry")
PTX_SIZE = Limit(512 * MIB, "bytes in one PTX module outside a fatbin")
FALSE_MAGICS = Limit(10_000, "stray container signatures")
ELF_HEADERS = Limit(200_000, "section or program headers")
ELF_TABLE_SIZE = Limit(256 * MIB, "bytes in one ELF table")
ARCHIVE_DEPTH = Limit(4, "levels of archives within archives")
MEMBERS = Limit(500_000, "members")
PATH_LENGTH = Limit(4095, "bytes in a path")
DIRECTORY_DEPTH = Limit(500, "levels of directories in a layer or an archive")
PACKAGE_SIZE = Limit(64 * GIB, "unpacked bytes")
IMAGE_SIZE = Limit(512 * GIB, "unpacked bytes in one layer or archive")
WHEEL_RATIO = Limit(100, "unpacked bytes for each byte of the wheel")
METADATA_SIZE = Limit(64 * MIB, "bytes of metadata")
TAR_HEADER_SIZE = Limit(64 * KIB, "bytes in one tar header")
