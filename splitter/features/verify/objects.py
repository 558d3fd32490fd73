"""Proving that a merged object file or static archive holds one of its builds."""

from collections import Counter

from splitter.base import archive
from splitter.base.checksum import checksum_of
from splitter.base.span import Span
from splitter.containers.contents import code_objects
from splitter.elf.reader import MAGIC
from splitter.scan.objects import identity_of, is_archive, object_in

_RELOCATABLE = b"\1\0"


def is_mergeable(span: Span) -> bool:
    """Whether its first bytes are those of an object file or an archive."""
    return is_archive(span) or (span.head(len(MAGIC)) == MAGIC and span.head(18)[16:] == _RELOCATABLE)


def lost_in_merge(build: Span, merged: Span) -> str | None:
    """The first thing of the build that the merged file lacks."""
    ours = _holdings(merged)
    for name, _, what, _ in _holdings(build) - ours:
        return f"it lacks {what}{f' of its member {name}' if name else ''}, as {build.name} has it"
    return None


def _holdings(span: Span) -> Counter[tuple[str, str, str, str]]:
    """A member's name and identity, and each of its parts with a checksum."""
    found: Counter[tuple[str, str, str, str]] = Counter()
    listed = archive.symbols_by_member(span) if is_archive(span) else []
    for number, (name, content) in enumerate(archive.members(span) if is_archive(span) else [("", span)]):
        identity, host = identity_of(content), object_in(content)
        if host and host.skipped:
            continue
        found[name, identity, "the host code", ""] += 1
        if listed:
            names = b"".join(each.names.read() for each in listed[number]).split(b"\0")
            symbols = sorted(symbol for symbol in names if not symbol.startswith(b"__hip_"))
            found[name, identity, "the index", checksum_of([b"\0".join(symbols)])] += 1
        containers = (each for gpu in host.gpu_sections for each in gpu.containers.values()) if host else ()
        for position, container in enumerate(containers):
            for entry, chunks in code_objects(container, container.code):
                found[name, identity, f"the {entry.target.id} code in container {position}", checksum_of(chunks)] += 1
    return found
