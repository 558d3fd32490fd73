"""Object files and static archives, whose builds are matched member by member."""

from splitter.base import archive
from splitter.base.checksum import checksum_of
from splitter.base.span import Span
from splitter.elf.host import Host
from splitter.sameness.objects import fingerprint
from splitter.scan.classify import classify_bytes


def is_archive(span: Span) -> bool:
    return span.head(len(archive.MAGIC)) == archive.MAGIC and not span.head(32).startswith(
        b"debian", len(archive.MAGIC)
    )


def object_in(span: Span) -> Host | None:
    """The object file of host code that the span is. None for anything else."""
    inventory = classify_bytes(span).unless_damaged()
    return inventory.host if inventory and inventory.host and not inventory.host.elf.is_linked else None


def identity_of(span: Span) -> str:
    """The same for two builds of one source. What has no GPU section must have the very same bytes."""
    host = object_in(span)
    return fingerprint(host).whole if host and host.gpu_sections else checksum_of(span.windows())
