"""The whole job of `inspect`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.config.settings import Config, Settings
from splitter.features.inspect.summary import FileSummary, PerGpuFile, UnreadFile, summarise
from splitter.formats.inputs import find_readable, one_at_a_time, read_opened
from splitter.package import Package
from splitter.scan.classify import classify, require_readable
from splitter.scan.inventory import Inventory
from splitter.store.split_set import SplitSet
from splitter.tree import FileTree, new_file

CarrierFile = tuple[Package, str, Inventory]


@dataclass
class Inspection:
    # One for each file that holds GPU code or uses a GPU library.
    summaries: list[FileSummary] = field(default_factory=list)
    unread: list[UnreadFile] = field(default_factory=list)
    per_gpu: list[PerGpuFile] = field(default_factory=list)

    def add(self, packages: Sequence[Package], config: Config, with_kernels: bool, scratch: Scratch) -> None:
        for package, path, inventory in carriers(packages, scratch, self, config):
            each = summarise(package, path, inventory, scratch if with_kernels else None)
            if each.has_code or (each.needs and (each.needs.linked or each.needs.likely)):
                self.summaries.append(each)


def inspect(inputs: Sequence[Path], config: Config, with_kernels: bool, session: Session) -> Inspection:
    inspection = Inspection()
    for batch in one_at_a_time(find_readable(inputs)):
        with session.scratch_space():
            inspection.add(read_opened(batch, session), config, with_kernels, session.scratch)
    return inspection


def carriers(
    packages: Sequence[Package], scratch: Scratch, notes: Inspection, config: Config | None = None
) -> list[CarrierFile]:
    """Each file that can hold GPU code, with its path. A split library that is given alone brings its packs along.

    What is not read goes into `notes`, and with `config` so do the per-GPU files.
    """
    files = [file for package in packages for file in _carriers_in(package, scratch, notes, config)]
    seen = {inventory.span for _, _, inventory in files}
    given = SplitSet(packages)
    for package, _, inventory in list(files):
        if package.bare and inventory.descriptor:
            packs = given.index.pack_directory_of(inventory.descriptor, inventory.span).packs.values()
            for pack in (pack for pack in packs if pack not in seen):
                name = Path(pack.name).name
                tree = FileTree(pack.name, {name: new_file(name, pack, 0)})
                files += _carriers_in(Package(package.format, tree, bare=True), scratch, notes, None)
    return files


def _carriers_in(package: Package, scratch: Scratch, notes: Inspection, config: Config | None) -> Iterator[CarrierFile]:
    settings = Settings(data=config.for_package(package.name).data) if config else None
    for file in classify(package, settings, scratch):
        if not file.is_first_name:
            continue
        if (data := file.data) and (content := file.member.content) and not file.holder:
            place = package.label(file.path), package.origin, package.name or None
            notes.per_gpu.append(PerGpuFile(*place, content.size, data, has_code=bool(file.code)))
        if inventory := require_readable(package, file):
            yield package, file.path, inventory
        for cause in [file.unfollowed] if file.unfollowed else file.reading.unread:
            notes.unread.append(UnreadFile(package.label(file.path), package.origin, package.name or None, cause))
