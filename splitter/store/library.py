"""One split library, read back with its record and its packs."""

from dataclasses import dataclass, field

from splitter.base.findings import Finding, noting_damage
from splitter.base.span import Span
from splitter.containers.model import Container
from splitter.elf.descriptor import Descriptor
from splitter.store.file_index import PackDirectory
from splitter.store.pack_reader import Pack
from splitter.store.record import RecordSummary, read_summary


@dataclass
class SplitLibrary:
    descriptor: Descriptor
    record: RecordSummary | None = None
    # The sound packs of this library by family, each with its containers by number.
    packs: dict[str, tuple[Pack, dict[int, Container]]] = field(default_factory=dict)


def read_split_library(
    span: Span, descriptor: Descriptor, directory: PackDirectory, findings: list[Finding], look_inside: bool = False
) -> SplitLibrary:
    """A record or a pack that is damaged or foreign becomes a finding, and is left out.

    Damage within compressed code shows only with `look_inside`.
    """
    library = SplitLibrary(descriptor)
    with noting_damage(findings):
        if not directory.record:
            raise span.error("its record is missing")
        record = read_summary(directory.record)
        if record.identity != descriptor.identity or len(record.containers) != len(descriptor.shapes):
            raise directory.record.error(f"the record belongs to another build than {span.name}")
        library.record = record
    shapes = dict(enumerate(descriptor.shapes))
    for family, pack_span in directory.packs.items():
        with noting_damage(findings):
            pack = Pack(pack_span)
            if pack.index.identity != descriptor.identity:
                raise pack_span.error(f"the pack belongs to another build than {span.name}")
            if any(shapes.get(piece.container) != piece.shape for piece in pack.index.pieces):
                raise pack_span.error("damaged pack: its containers are not those of its library")
            containers = {piece.container: pack.container(piece) for piece in pack.index.pieces}
            for container in containers.values() if look_inside else ():
                container.require_readable()
            library.packs[family] = pack, containers
    return library
