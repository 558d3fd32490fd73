"""`archsplit select`: a package that makes every split library follow one choice of GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter import __version__
from splitter.base.errors import ArchsplitError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.text import read_text
from splitter.features.system.installed import InstalledLibrary, installed_libraries
from splitter.features.system.selection import Selection, select_devices, select_named
from splitter.formats.deb.control import MAINTAINER, Fields
from splitter.formats.deb.format import DebFormat
from splitter.formats.deb.metadata import with_fields
from splitter.formats.deb.templates import Templates
from splitter.formats.protocol import Parcel
from splitter.gpu.machine import Device, find_devices
from splitter.package import Package
from splitter.tree import FIXED_TIME, FileTree, new_file

# The loader's advice goes by this file. See loader/hint.c.
SELECTION_FILE = "usr/share/archsplit/selection"
SELECTION_HEADER = "archsplit-selection 1"
NAME_PREFIX = "archsplit-only-"
LONGEST_NAME = 100


@dataclass(frozen=True)
class Selector:
    path: Path
    selection: Selection
    # The split libraries that are installed, whose metapackages must be installed with it.
    libraries: Sequence[InstalledLibrary]
    # The machine's GPUs, whether they were chosen or not.
    devices: Sequence[Device]


def installed_selection(root: Path | None) -> list[str] | None:
    """The labels of the installed selector. None if there is none."""
    path = (root or Path("/")) / SELECTION_FILE
    return read_text(Span.of_file(path)).partition("\n")[2].split() if path.is_file() else None


def select(names: Sequence[str], none: bool, root: Path | None, output: Path, session: Session) -> Selector:
    """For the GPUs or families named, for `none`, or else for the GPUs of the machine at `root`."""
    if none and names:
        raise ArchsplitError("--none cannot be combined with GPUs or families")
    devices = [] if none else find_devices(root)
    selection = select_named(names, devices) if names else select_devices(devices)
    if not selection.labels and not none:
        raise ArchsplitError("no GPU was named or found", "name one, or pass --none to install no GPU code")
    libraries = installed_libraries(root)
    package, format = _selector_package(selection, libraries), DebFormat()
    assert package.identity
    name = format.file_name(package.identity, False)
    with session.staging(output, []) as stage:
        format.write([Parcel(package, stage / name)], session)
    return Selector(output / name, selection, libraries, devices)


def selector_fields(values: Mapping[str, str]) -> Fields:
    """`values` has all that differs between selectors."""
    return Templates().fields("selector.control", {"version": __version__, "maintainer": MAINTAINER, **values})


def _selector_package(selection: Selection, libraries: Sequence[InstalledLibrary]) -> Package:
    label = "-".join(selection.labels) or "none"
    values = {
        "name": f"{NAME_PREFIX}{label}"[:LONGEST_NAME].rstrip("-"),
        "choice": ", ".join(selection.labels) or "no GPU",
        "skipped": ", ".join(selection.skipped_tags()),
        "forbidden": ", ".join(selection.forbidden_tags()),
        # A library that has one family but not its metapackage would not gain the others that were chosen.
        "metapackages": ", ".join(library.metapackage for library in libraries),
    }
    tree = FileTree(values["name"])
    tree.add(new_file(SELECTION_FILE, f"{SELECTION_HEADER}\n{' '.join(selection.labels)}\n".encode(), FIXED_TIME))
    return with_fields(Package(DebFormat.name, tree), selector_fields(values))
