"""An image as the tree that a container would see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from splitter.base import limits
from splitter.base.errors import BadInputError
from splitter.base.files import write_file
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.config.settings import Settings
from splitter.formats.image.reading import Image, ImageBlob
from splitter.formats.layers import LayerStack, TarEntry
from splitter.formats.registry import DIRECTORY, IMAGE
from splitter.formats.tree_lists import is_list_file
from splitter.package import Package
from splitter.scan.classify import FileKind, classify, contents_of, read_ahead
from splitter.tree import FileTree


@dataclass(frozen=True)
class OpenImage:
    image: Image
    stack: LayerStack
    package: Package
    # The layers of which only the installers' lists are still in scratch space. Their other files read as zeros.
    released: frozenset[int] = frozenset()


def plain_layer(layer: ImageBlob, session: Session) -> Span:
    """Its tar, once its digest has been checked."""

    def watched() -> Iterator[bytes]:
        total, stage = 0, f"Reading layer {layer.digest.partition(':')[2][:12]}"
        for chunk in layer.plain_chunks():
            total += len(chunk)
            limits.IMAGE_SIZE.check(total, layer.span.name)
            # The unpacked size is not known yet, and is seldom over three times the packed one.
            session.workers.progress(stage, total, max(3 * layer.span.size, total))
            yield chunk

    if layer.codec:
        return session.scratch.store(watched(), layer.span.name)
    for _ in watched():
        pass
    return layer.span


def open_image(image: Image, origin: str, plain_of: Callable[[ImageBlob], Span]) -> OpenImage:
    """`plain_of` is `plain_layer`, with a cache where images share layers."""
    stack = LayerStack(origin, is_image=True)
    for layer in image.layers:
        stack.add(plain_of(layer))
    return OpenImage(image, stack, _as_package(stack, image))


def open_to_change(image: Image, origin: str, settings: Settings, session: Session) -> OpenImage:
    """Like `open_image`, but a layer that has nothing to do with GPUs gives back its scratch space at once.

    Raises if it is split.
    """
    stack, released = LayerStack(origin, is_image=True), set()
    for number, layer in enumerate(image.layers):
        stack.add(plain_layer(layer, session))
        if layer.codec and not _concerns_gpus(stack, stack.entries[number], settings, session):
            stack.plain[number] = _only_lists(stack.plain[number], stack.entries[number], session)
            released.add(number)
    # A later layer's hard link may give a file the name that makes it some GPU's.
    links = (entry for own in stack.entries for entry in own if entry.target)
    for number in released & {entry.file.layer for entry in links if entry.file and entry.file.layer != entry.layer}:
        stack.plain[number] = plain_layer(image.layers[number], session)
        released.remove(number)
    package = _as_package(stack, image)
    if IMAGE.layout.manifest_path(IMAGE.name) in package.tree.members:
        raise BadInputError(origin, "the image is already split", "for one GPU, use the tag that ends in its name")
    return OpenImage(image, stack, package, frozenset(released))


def _as_package(stack: LayerStack, image: Image) -> Package:
    size = sum(layer.span.size for layer in image.layers)
    return Package(DIRECTORY.name, stack.tree(), download_size=size, is_system=True)


def files_of(stack: LayerStack, entries: list[TarEntry]) -> Package:
    """Those entries' files on their own, seen or not. Of two with one path, the later gets a number."""
    tree = FileTree(stack.plain[entries[0].layer].name if entries else "")
    for number, entry in enumerate(entry for entry in entries if entry.file is entry):
        path = f"{entry.path}~{number}" if entry.path in tree.members else entry.path
        tree.members[path] = stack.member(entry, path)
    return Package(DIRECTORY.name, tree)


def _concerns_gpus(stack: LayerStack, entries: list[TarEntry], settings: Settings, session: Session) -> bool:
    with session.scratch_space():
        package = files_of(stack, entries)
        read_ahead(contents_of(package), session.workers)
        files = classify(package, replace(settings, exclusions=()), session.scratch)
        return any(
            file.evidence
            or file.has_code
            or file.reading.problem
            or file.reading.unread
            or file.kind is FileKind.SPLIT
            or (file.code and file.code.kpack)
            for file in files
        )


def _only_lists(plain: Span, entries: list[TarEntry], session: Session) -> Span:
    """A sparse file takes the tar's place."""
    write_file(path := session.scratch.new_path(), [])
    with path.open("r+b") as file:
        file.truncate(plain.size)
        for info in (entry.info for entry in entries if entry.file is entry and is_list_file(entry.path)):
            file.seek(info.offset_data)
            file.writelines(plain.part(info.offset_data, info.size).windows())
    session.scratch.discard(plain)
    return Span.of_scratch(path, plain.name)
