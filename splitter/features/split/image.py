"""`split IMAGE`: shared layers, one more for each family, and a tag for each GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from splitter.base.choices import Role
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.base.span import total_size
from splitter.features.split.division import Division, divide, nothing_to_split
from splitter.features.split.options import SplitOptions
from splitter.features.split.outcome import Original, Outcome, OutputPackage
from splitter.features.split.output import Destination, foreseen, original_of
from splitter.features.split.plan import plan_split
from splitter.features.split.write import fill_source
from splitter.formats.image.reading import Image, Json, read_images
from splitter.formats.image.unpacking import OpenImage, open_to_change
from splitter.formats.image.writing import Layer, LayoutWriter, dropped_warnings, open_output, tags_for
from splitter.formats.layers import new_tar
from splitter.formats.prefix import identity_of
from splitter.formats.protocol import Naming, PackagePlan
from splitter.formats.registry import IMAGE
from splitter.formats.tree_lists import TreeLists, split_files
from splitter.gpu.devices import Gpu, in_order, processors
from splitter.loader.build import build_loader, require_loader
from splitter.package import Package
from splitter.scan.classify import FileKind, classify
from splitter.tree import FileTree, Member, MemberType, in_archive_order


@dataclass
class _SplitImage:
    """One platform's layers."""

    shared: list[Layer] = field(default_factory=list)
    families: list[tuple[list[Gpu], Layer]] = field(default_factory=list)

    def layers_for(self, gpu: Gpu | None) -> list[Layer]:
        """With None, for every GPU."""
        return [*self.shared, *(layer for gpus, layer in self.families if not gpu or gpu in gpus)]


def split_image(source: Path, destination: Destination, options: SplitOptions, session: Session) -> Outcome:
    """Takes each platform's image in turn. One that has nothing to move stays as it is, under every tag."""
    if options.format or options.layout or options.naming != Naming() or not destination.with_loader:
        raise ArchsplitError("--format, --layout, --no-loader and the options that name a package are not for images")
    rows: list[tuple[Original | None, OutputPackage]] = []
    done: dict[Image, _SplitImage] = {}
    refusals: list[BadInputError] = []
    with open_output(destination.directory, source, destination.dry_run, session) as writer:
        images = read_images(source, session)
        tags = tags_for(images, destination.directory)
        for image, label in images.labels.items():
            with session.scratch_space():
                opened = open_to_change(image, label, options.config.everywhere, session)
                division = _divided(opened, options, session)
                if division.families:
                    done[image] = _split(opened, division, options, writer, rows, session)
                else:
                    refusals.append(nothing_to_split(division))
                    done[image] = _SplitImage(writer.edited_layers(opened, {}) if writer else [])
        if not rows:
            raise refusals[0]
        served = processors(gpu for _, row in rows for gpu in row.gpus)
        if lacking := [gpu.name for gpu in destination.gpus if gpu not in served]:
            raise BadInputError(images.origin, f"it has no code for {' '.join(lacking)} that could move")
        names = []
        for tag in tags:
            own = {gpu for image in tag.images for gpus, _ in done[image].families for gpu in gpus}
            for gpu in (None, *in_order(own.intersection(destination.gpus or served))):
                ending = f"-{gpu.name}" if gpu else ""
                if gpu and any(each.name == tag.name + ending for each in tags):
                    raise BadInputError(images.origin, f"it has the tag {tag.name}{ending}, which the split would make")
                names.append(tag.name + ending)
                if writer:
                    manifests: dict[Image, Json] = {i: writer.manifest(i, done[i].layers_for(gpu)) for i in tag.images}
                    writer.tag(tag, manifests, ending)
    warnings = [*session.warnings, *(f"{each.name} stays as it is: {each.cause}" for each in refusals)]
    warnings += (
        warning for original, row in rows if original and row.role is Role.COMMON for warning in original.warnings
    )
    return Outcome(tuple(rows), (*warnings, *dropped_warnings(images)), destination.dry_run, tags=tuple(names))


def _divided(opened: OpenImage, options: SplitOptions, session: Session) -> Division:
    """Only the files that concern GPUs are taken for the package, with the links that lead to them."""
    whole, settings = opened.package.tree, options.config.for_package(IMAGE.name)
    apart = split_files(whole) | TreeLists(whole, session.scratch).pinned()
    files = (file for file in classify(opened.package, settings) if file.path not in apart)
    concerned = (
        f
        for f in files
        if f.evidence or f.has_code or f.reading.unread or (f.reading.inventory and f.reading.inventory.kpack)
    )
    inodes = {file.member.inode for file in concerned if file.reading.kind is not FileKind.SPLIT}
    tree = FileTree(whole.origin)
    for member in whole.members.values():
        end = whole.resolve(member.path) if member.type is MemberType.SYMLINK else None
        # A link to a directory may be on the way to one of them.
        if member.inode in inodes or (end and (end.inode in inodes or end.type is MemberType.DIRECTORY)):
            tree.add(member, like=whole)
    for directory in (IMAGE.layout.libraries, IMAGE.layout.data):
        tree.add_parents(f"{directory}/archsplit", whole.newest_time, like=whole)
    package = Package(IMAGE.name, tree, identity_of(IMAGE.name, IMAGE.name), adopted=True)
    return divide(package, settings, session)


def _split(
    opened: OpenImage,
    division: Division,
    options: SplitOptions,
    writer: LayoutWriter | None,
    rows: list[tuple[Original | None, OutputPackage]],
    session: Session,
) -> _SplitImage:
    """Writes one image's layers, and adds a row for the shared ones and for each family's."""
    plan, machines = plan_split([division], options), {library.survey.machine for library in division.libraries}
    for machine in machines:
        require_loader(machine)
    whole, result = opened.package.tree, _SplitImage()
    rest = whole.disk_size - division.package.tree.disk_size
    original = replace(
        original_of(plan.packages[0]), download_size=opened.package.download_size, installed_size=whole.disk_size
    )
    outputs = (
        fill_source(plan, {m: build_loader(m, session.scratch) for m in machines}, session) if writer else plan.outputs
    )
    for output in outputs:
        row, layers = foreseen(output), list[Layer]()
        if writer and output.family:
            layers = [_added_layer(opened, output.package.tree, f"The code of {output.family.name}", writer)]
        elif writer:
            layers = result.shared = _shared_layers(opened, outputs, writer, session)
        if output.family:
            result.families.append((processors(row.gpus), layers[0] if layers else Layer({}, "")))
        size = (output.package.tree.disk_size if writer else row.installed_size) + (0 if output.family else rest)
        download = sum(layer.descriptor["size"] for layer in layers) if writer else None
        rows.append((original, replace(row, installed_size=size, download_size=download)))
    return result


def _shared_layers(
    opened: OpenImage, outputs: Sequence[PackagePlan], writer: LayoutWriter, session: Session
) -> list[Layer]:
    """The image's own less the code, and one with the loaders. Files that move leave the installers' lists."""
    whole, common = opened.package.tree, outputs[0].package.tree
    pairs = ((path, member.content) for path, member in common.members.items() if path in whole.members)
    contents = {path: content for path, content in pairs if content and content != whole.members[path].content}
    moved = {
        member.path for output in outputs[1:] for member in _files_and_links(output.package.tree)
    } & whole.members.keys()
    installed = TreeLists(whole, session.scratch)
    lists = installed.updated(contents, moved)
    session.warnings += installed.stale_warnings({*contents, *moved})
    added = FileTree(whole.origin)
    for member in (member for member in _files_and_links(common) if member.path not in whole.members):
        added.add(member, like=whole)
    layers = writer.edited_layers(opened, opened.stack.edits(contents | lists, moved))
    return [*layers, _added_layer(opened, added, "The loaders, which find each GPU's code", writer)]


def _files_and_links(tree: FileTree) -> Iterator[Member]:
    return (member for member in tree.members.values() if member.type is not MemberType.DIRECTORY)


def _added_layer(opened: OpenImage, tree: FileTree, comment: str, writer: LayoutWriter) -> Layer:
    """Its directories have the attributes that the image gives them, since an upper layer's would win."""
    members = [member for member in in_archive_order(tree.members.values()) if member.path]
    size = total_size(content for _, content in tree.files())
    codec = "zstd" if all(layer.codec == "zstd" for layer in opened.image.layers) else "gzip"
    return writer.new_layer(new_tar(members, opened.stack.visible()), codec, size, comment)
