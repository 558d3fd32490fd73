"""One container with the code of several builds."""

from collections.abc import Sequence

from splitter.base.checksum import checksum_of
from splitter.base.errors import ArchsplitError
from splitter.base.scratch import Scratch
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Entry
from splitter.containers.placeholder import promise_in, require_kept
from splitter.containers.write import SourcedEntry, write_container
from splitter.features.merge.union import EntryPurpose, purposes_in, require_no_clash
from splitter.scan.kernels import is_stub


def united_container(versions: Sequence[Container], where: str, scratch: Scratch) -> Container:
    """One without code has no say in the format, since `compile` does not know how the compiler would compress."""
    require_kept([versions], where)
    filled = [each for each in versions if each.code] or versions[:1]
    if len({(each.format, each.compression and each.compression.codec) for each in filled}) > 1:
        raise ArchsplitError(f"the builds do not have the same formats in {where}", "build with the same compression")
    chosen: dict[EntryPurpose, SourcedEntry] = {}
    for container in filled:
        for purpose, entry in zip(purposes_in(container), container.entries, strict=True):
            if promise_in(entry):
                continue
            earlier = chosen.setdefault(purpose, (container, entry))
            if earlier[1] is entry or _checksum(*earlier) == _checksum(container, entry):
                continue
            # That of nvlink, which every shard has, records the command that made it.
            if not is_stub([earlier[0], container], scratch):
                raise ArchsplitError(
                    f"two builds have different {purpose.name} code in {where}", "build each target once"
                )
    require_no_clash(chosen, where)
    ordered = sorted(chosen, key=lambda purpose: purpose.position)
    return write_container(filled[0], [chosen[purpose] for purpose in ordered], scratch)


def _checksum(container: Container, entry: Entry) -> str:
    return checksum_of(next(code_objects(container, [entry]))[1])
