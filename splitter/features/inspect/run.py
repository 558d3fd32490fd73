"""The whole job of `inspect`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from splitter.base.session import Session
from splitter.features.inspect.summary import FileSummary, summarise
from splitter.formats.inputs import find_inputs, one_at_a_time, read_inputs
from splitter.package import Package
from splitter.scan.classify import inventories
from splitter.scan.inventory import Inventory
from splitter.store.split_set import SplitSet
from splitter.tree import FileTree, new_file


def inspect(inputs: Sequence[Path], with_kernels: bool, session: Session) -> list[FileSummary]:
    summaries = []
    for batch in one_at_a_time(find_inputs(inputs)):
        with session.scratch_space():
            summaries += summaries_of(read_inputs(batch, session), with_kernels, session)
    return summaries


def summaries_of(packages: Sequence[Package], with_kernels: bool, session: Session) -> list[FileSummary]:
    """One for each file that holds GPU code or uses a GPU library."""
    scratch = session.scratch if with_kernels else None
    summaries = (summarise(package, path, inventory, scratch) for package, path, inventory in carriers(packages))
    return [each for each in summaries if each.has_code or (each.needs and (each.needs.linked or each.needs.likely))]


def carriers(packages: Sequence[Package]) -> list[tuple[Package, str, Inventory]]:
    """Each file that can hold GPU code, with its path. A split library that is given alone brings its packs along."""
    files = [file for package in packages for file in _carriers_in(package)]
    seen = {inventory.span for _, _, inventory in files}
    given = SplitSet(packages)
    for package, _, inventory in list(files):
        if package.bare and inventory.descriptor:
            packs = given.index.pack_directory_of(inventory.descriptor, inventory.span).packs.values()
            for pack in (pack for pack in packs if pack not in seen):
                name = Path(pack.name).name
                tree = FileTree(pack.name, {name: new_file(name, pack, 0)})
                files += _carriers_in(Package(package.format, tree, bare=True))
    return files


def _carriers_in(package: Package) -> Iterator[tuple[Package, str, Inventory]]:
    return ((package, path, inventory) for path, inventory in inventories(package))
