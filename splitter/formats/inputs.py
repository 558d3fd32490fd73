"""Opening what the user names: packages, directories of them, indexes of them, plain directories and lone files."""

import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.scratch import PREFIX
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.elf import reader
from splitter.formats.image.reading import is_image, read_images
from splitter.formats.image.unpacking import OpenImage, open_image, plain_layer
from splitter.formats.protocol import Archive, LabelError, Naming
from splitter.formats.registry import DIRECTORY, FORMATS, packaging_of, publishers
from splitter.package import Package
from splitter.scan import packed
from splitter.scan.classify import FileKind, classify_bytes
from splitter.store.split_set import require_unsplit

_INDEX_NAME = re.compile(r"(?:Packages|(?:In)?Release|index\.html|[A-Z0-9]+SUMS)(?:\.\w+)?|.*\.changes")


def find_inputs(paths: Sequence[Path]) -> list[Path]:
    """One path for each package, plain directory or lone file."""
    return [part for path in paths for part in _packages_in(path) or [path]]


def strays_in(paths: Sequence[Path]) -> list[Path]:
    """The files beside a directory's packages that `find_inputs` leaves out, though they may hold GPU code."""
    directories = (path for path in paths if path.is_dir() and _packages_in(path))
    files = (child for path in directories for child in sorted(path.iterdir()) if child.is_file())
    others = (file for file in files if not _recognised(file))
    # A download that has failed leaves a page of text, or nothing, under a package's name.
    endings = {child.suffix for path in paths if path.is_dir() for child in _packages_in(path) if child.is_file()} - {
        ""
    }
    return [f for f in others if f.suffix in endings or classify_bytes(Span.of_file(f)).kind is not FileKind.PLAIN]


def index_of(folder: Path) -> Path | None:
    """The file with the checksums of what `find_inputs` takes for several packages. It may be that path itself."""
    return next(filter(_is_index, sorted(folder.iterdir())), None) if folder.is_dir() else folder


def others_beside(folder: Path) -> list[Path]:
    """The files in a folder of packages that are none and are no index of them, such as source archives."""
    files = (child for child in sorted(folder.iterdir()) if child.is_file()) if folder.is_dir() else ()
    return [
        file for file in files if not _recognised(file) and not _is_index(file) and not file.name.startswith(PREFIX)
    ]


def _is_index(path: Path) -> bool:
    return (
        any(each.is_index(path) for each in publishers()) if path.is_dir() else bool(_INDEX_NAME.fullmatch(path.name))
    )


def stray_warnings(paths: Sequence[Path]) -> list[str]:
    """A warning for each stray, for the commands that take only the packages."""
    strays = (stray for stray in strays_in(paths) if not any(each.accompanies(stray) for each in publishers()))
    return [f"{stray} is not read: it lies among packages, and is none" for stray in strays]


def accompanying(inputs: Sequence[Path]) -> list[Path]:
    """The files that an installer needs beside the packages that were given, such as source archives beside wheels."""
    paths = find_inputs(inputs)
    formats = [each for each in publishers() if isinstance(each, Archive) and any(map(each.recognises, paths))]
    beside = (file for path in inputs if path.is_dir() and _packages_in(path) for file in sorted(path.iterdir()))
    return [file for file in (*beside, *paths) if file.is_file() and any(each.accompanies(file) for each in formats)]


def _packages_in(path: Path) -> list[Path]:
    """Empty unless it is an index, or holds packages and at most files such as an apt index."""
    if listed := [package for candidate in publishers() for package in candidate.listed_in(path)]:
        return listed
    if not path.is_dir() or _recognised(path):
        return []
    packages = []
    for child in sorted(path.iterdir()):
        if child.name.startswith(PREFIX):
            continue
        if _recognised(child):
            packages.append(child)
        elif _is_elf(child) or (
            child.is_dir() and not any(each.is_place(child) or each.is_index(child) for each in publishers())
        ):
            return []
    return packages


def _is_elf(path: Path) -> bool:
    return path.is_file() and Span.of_file(path).head(len(reader.MAGIC)) == reader.MAGIC


def _recognised(path: Path) -> Archive | None:
    return next((candidate for candidate in FORMATS if candidate.recognises(path)), None)


def is_package(path: Path) -> bool:
    return bool(_recognised(path))


def read_input(path: Path, session: Session) -> Package:
    return (_recognised(path) or DIRECTORY).read(path, session)


def read_inputs(paths: Sequence[Path], session: Session) -> list[Package]:
    """Reads what `find_inputs` has found. The result is good while the session's present scratch space is."""
    return session.workers.map("Reading", lambda path: read_input(path, session), paths)


def find_readable(paths: Sequence[Path]) -> list[Path]:
    """Like `find_inputs`, for the commands that only read, and so have a use for everything."""
    packages = find_inputs(paths)
    copies = {path for each in publishers() for path in each.held_twice(packages)}
    return [*(path for path in packages if path not in copies), *strays_in(paths)]


def read_opened(paths: Sequence[Path], session: Session, images: list[OpenImage] | None = None) -> list[Package]:
    """Like `read_inputs`, but a zip or a tar file is taken for the directory that it would unpack to.

    So is each image of a layout, which is also added to `images`.
    """
    plain_of = cache(lambda layer: plain_layer(layer, session))

    def read_all(path: Path) -> list[Package]:
        if not is_image(path):
            return [read(path)]
        opened = [
            open_image(image, label, plain_of) for image, label in read_images(path, session).distinct_labels.items()
        ]
        if images is not None:
            images.extend(opened)
        return [each.package for each in opened]

    def read(path: Path) -> Package:
        with suppress(LabelError):
            package = read_input(path, session)
            if not (package.bare and packed.is_packed(Span.of_file(path))):
                return package
        span = Span.of_file(path)
        return Package(DIRECTORY.name, packed.unpack(span, session.scratch), download_size=span.size)

    return [package for own in session.workers.map("Reading", read_all, paths) for package in own]


def identified(package: Package, naming: Naming, templates: Path | None) -> Package:
    """The package with an identity, which is made up if it has none."""
    if not package.identity:
        return packaging_of(package).adopt(package, naming, templates)
    if naming != Naming():
        raise BadInputError(package.origin, "it is a package, so its name, version and maintainer cannot be set")
    return package


def read_labels(paths: Sequence[Path], session: Session) -> list[Package | None]:
    """Who each input is, without unpacking it. None if it is no package, or if `read_input` will have to say why."""

    def label(path: Path) -> Package | None:
        found = _recognised(path)
        try:
            with session.scratch_space():
                return found.read_label(path, session) if found else None
        except BadInputError:
            return None

    # A single input has nothing to be grouped with.
    return list(map(label, paths)) if len(paths) > 1 else [None] * len(paths)


def by_source(paths: Sequence[Path], session: Session) -> list[list[Path]]:
    """Groups that `split` can take one at a time. What is no package is a source of its own."""
    labels = read_labels(paths, session)
    # Before any other source has been worked on for nothing.
    for label in filter(None, labels):
        require_unsplit(label)
    keys = [label.identity.source if label and label.identity else n for n, label in enumerate(labels)]
    return [[paths[n] for n in group] for group in _grouped(keys)]


def by_split(paths: Sequence[Path], session: Session) -> list[list[int]]:
    """The positions of the inputs, in groups of one original and all that was made from it."""
    return in_batches(paths, read_labels(paths, session), lambda p: p.membership.common if p.membership else p.name)


def one_at_a_time(paths: Sequence[Path]) -> list[list[Path]]:
    """Each input alone, unless a lone ELF file is among them, whose packs could be in any of the others."""
    if any(map(_is_elf, paths)):
        return [list(paths)]
    return [[path] for path in paths]


def in_batches(
    paths: Sequence[Path], labels: Sequence[Package | None], key: Callable[[Package], Hashable]
) -> list[list[int]]:
    """The positions of the inputs, grouped by key if all are archives, whose unpacking is what takes room.

    Anything else could be part of any group, so then there is only one.
    """
    keys = [key(label) for path, label in zip(paths, labels, strict=True) if label and path.is_file()]
    return _grouped(keys) if len(keys) == len(paths) else [list(range(len(paths)))]


def _grouped(keys: Sequence[Hashable]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return list(groups.values())
