"""The whole job of `inspect`."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from splitter.base.scratch import Scratch
from splitter.base.session import Session
from splitter.config.settings import Config, Settings
from splitter.features.inspect.layers import LayerSummary, layer_summaries
from splitter.features.inspect.summary import FileSummary, PerGpuFile, UnreadFile, summarise
from splitter.formats.image.unpacking import OpenImage
from splitter.formats.inputs import find_readable, one_at_a_time, read_opened
from splitter.package import Package
from splitter.scan.classify import classify, contents_of, read_ahead, require_readable
from splitter.scan.inventory import Inventory
from splitter.scan.kpacks import Kpacks
from splitter.store.split_set import SplitSet
from splitter.tree import FileTree, new_file

CarrierFile = tuple[Package, str, Inventory]


@dataclass
class Inspection:
    # One for each file that holds GPU code or uses a GPU library.
    summaries: list[FileSummary] = field(default_factory=list)
    unread: list[UnreadFile] = field(default_factory=list)
    per_gpu: list[PerGpuFile] = field(default_factory=list)
    layers: list[LayerSummary] = field(default_factory=list)

    def add(self, packages: Sequence[Package], config: Config, with_kernels: bool, scratch: Scratch) -> None:
        files = _with_kpacks(carriers(packages, scratch, self, config), packages, self)
        self.summarise(files, scratch if with_kernels else None)

    def summarise(self, files: Sequence[CarrierFile], kernel_scratch: Scratch | None) -> None:
        for package, path, inventory in files:
            each = summarise(package, path, inventory, kernel_scratch)
            if each.has_code or (each.needs and (each.needs.linked or each.needs.likely)):
                self.summaries.append(each)


def inspect(inputs: Sequence[Path], config: Config, with_kernels: bool, session: Session) -> Inspection:
    inspection = Inspection()
    with closing(carrier_batches(inputs, session, inspection, config)) as batches:
        for files in batches:
            inspection.summarise(files, session.scratch if with_kernels else None)
    return inspection


def carrier_batches(
    inputs: Sequence[Path], session: Session, notes: Inspection, config: Config | None = None
) -> Generator[list[CarrierFile], None, None]:
    """`carriers` of one input after the other, each good until the next is taken.

    Those that kpack has split come last and together, because a library and its archives are in different packages.
    """
    waiting, their_packages = list[CarrierFile](), list[Package]()
    with ExitStack() as scratch_of_waiting:
        for batch in one_at_a_time(find_readable(inputs)):
            with ExitStack() as own:
                own.enter_context(session.scratch_space())
                packages = read_opened(batch, session, images := list[OpenImage]())
                read_ahead(contents_of(*packages), session.workers, _look_inside)
                files = carriers(packages, session.scratch, notes, config)
                notes.layers += (row for image in images if config for row in layer_summaries(image, files))
                if any(each.kpack or each.keys for _, _, each in files):
                    waiting += files
                    their_packages += packages
                    scratch_of_waiting.push(own.pop_all())
                else:
                    yield files
        if waiting:
            yield _with_kpacks(waiting, their_packages, notes)


def _with_kpacks(files: Sequence[CarrierFile], packages: Sequence[Package], notes: Inspection) -> list[CarrierFile]:
    """Each library gets its code, and each archive keeps only that of libraries which are not among the inputs."""
    kpacks = Kpacks(packages)
    files = [(package, path, kpacks.followed(package, path, e) if e.kpack else e) for package, path, e in files]
    for package, path, each in files:
        if each.kpack and not each.has_code:
            cause = f"kpack has moved its GPU code to {' or '.join(each.kpack.search_paths)}, where there is none"
            notes.unread.append(UnreadFile(package.label(path), package.origin, package.name or None, cause))
    return [(package, path, replace(e, containers=kpacks.untaken(e)) if e.keys else e) for package, path, e in files]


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


def _look_inside(inventory: Inventory) -> None:
    """The kinds of a compressed bundle's entries take a pass through it, which is best made on every core."""
    inventory.readable()
