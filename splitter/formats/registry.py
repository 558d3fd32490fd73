"""The list of package formats."""

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.formats.deb.format import DebFormat
from splitter.formats.directory import DirectoryFormat
from splitter.formats.protocol import PackageFormat
from splitter.formats.wheel.format import WheelFormat
from splitter.package import Package

# It also reads whatever no format recognises: a plain directory, or a lone file.
DIRECTORY = DirectoryFormat()
FORMATS: list[PackageFormat] = [DebFormat(), DIRECTORY, WheelFormat()]


def format_named(name: str) -> PackageFormat:
    for candidate in FORMATS:
        if candidate.name == name:
            return candidate
    raise ArchsplitError(f"format must be one of {', '.join(each.name for each in FORMATS)}, not '{name}'")


def format_of(package: Package) -> PackageFormat:
    return format_named(package.format)


def output_format(package: Package, asked: str | None) -> PackageFormat:
    """What the package is split into. Metadata is not translated, so that must be a form of the same thing."""
    default = format_of(package).default_output
    chosen = format_named(asked or default)
    if chosen.default_output != default:
        raise BadInputError(package.origin, f"a {package.format} package cannot be written as {chosen.name}")
    return chosen


def is_loader(package: Package) -> bool:
    return package.name == format_of(package).loader_name
