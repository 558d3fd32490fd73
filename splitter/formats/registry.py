"""The list of package formats."""

from dataclasses import replace

from splitter.base.choices import LayoutName
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.formats.conda import CondaRecord
from splitter.formats.deb.format import DebFormat
from splitter.formats.deb.installed import DpkgChecksums, DpkgConffiles, DpkgFiles
from splitter.formats.directory import DirectoryFormat
from splitter.formats.installed import InstalledList
from splitter.formats.prefix import ImageFormat, PrefixFormat
from splitter.formats.protocol import Archive, Packaging, Publisher, SealedDatabase
from splitter.formats.rpm.format import RpmFormat
from splitter.formats.wheel.format import WheelFormat
from splitter.formats.wheel.installed import InstalledRecord
from splitter.package import Package
from splitter.store.split_set import SplitPackage

# It also reads whatever no format recognises: a plain directory, or a lone file.
DIRECTORY = DirectoryFormat()
PREFIX, IMAGE = PrefixFormat(), ImageFormat()
FORMATS: list[Archive] = [DebFormat(), DIRECTORY, WheelFormat(), RpmFormat(), PREFIX]
# A list may vouch for those of the kinds before it.
INSTALLED_LISTS: list[type[InstalledList]] = [InstalledRecord, CondaRecord, DpkgFiles, DpkgChecksums, DpkgConffiles]


def format_named(name: str) -> Archive:
    for candidate in FORMATS:
        if candidate.name == name:
            return candidate
    raise ArchsplitError(f"format must be one of {', '.join(each.name for each in FORMATS)}, not '{name}'")


def format_of(package: Package) -> Archive:
    return IMAGE if package.format == IMAGE.name else format_named(package.format)


def packaging_of(package: Package) -> Packaging:
    """Raises if its format has no packages to split it into."""
    if isinstance(format := format_of(package), Packaging):
        return format
    raise BadInputError(package.origin, f"a {package.format} file cannot be split", "`archsplit prune` takes it")


def publishers() -> list[Publisher]:
    return [each for each in FORMATS if isinstance(each, Publisher)]


def sealed_databases() -> list[SealedDatabase]:
    return [each for each in FORMATS if isinstance(each, SealedDatabase)]


def format_of_split(split: SplitPackage) -> Packaging:
    """The format that made it. What was installed or moved is read as a plain directory, and goes by its layout."""
    if format_of(split.common) is not DIRECTORY:
        return packaging_of(split.common)
    known = (each for each in (DIRECTORY, IMAGE, *FORMATS) if isinstance(each, Packaging))
    return next((each for each in known if vars(each.layout) == vars(split.layout)), DIRECTORY)


def in_layout(package: Package, layout: LayoutName | None, format: str | None) -> Package:
    """An input that is no package, in the layout that was asked for. A package's format settles its layout."""
    if layout is LayoutName.DEBIAN and packaging_of(package).layout is not DIRECTORY.layout:
        raise BadInputError(package.origin, f"a {package.format} package cannot have Debian's layout")
    if layout is not LayoutName.PREFIX or format_of(package) is PREFIX:
        return package
    if package.identity or package.metadata_files:
        raise BadInputError(package.origin, "--layout prefix is for plain directories and files, and this is a package")
    if format not in (None, DIRECTORY.name):
        raise ArchsplitError(f"--layout prefix writes directories, so it cannot go with --format {format}")
    return replace(package, format=PREFIX.name)


def output_format(package: Package, asked: str | None) -> Packaging:
    """What the package is split into. Metadata is not translated, so that must be a form of the same thing."""
    if isinstance(own := format_of(package), PrefixFormat):
        return own
    default = packaging_of(package).default_output
    chosen = format_named(asked or default)
    if not isinstance(chosen, Packaging) or chosen.default_output != default:
        raise BadInputError(package.origin, f"a {package.format} package cannot be written as {chosen.name}")
    return chosen


def is_loader(package: Package) -> bool:
    return package.name == packaging_of(package).loader_name
