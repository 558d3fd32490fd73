"""The .changes file: the packages that one lists, and a new one for what they became."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from debian.deb822 import Changes
from debian.debian_support import Version

from splitter.base.checksum import file_digest
from splitter.base.errors import BadInputError
from splitter.base.files import write_file
from splitter.base.span import Span
from splitter.base.text import as_bytes, read_text
from splitter.formats.deb.control import Fields, check_name, check_version, format_control, source_of
from splitter.package import ANY_ARCHITECTURE, Package

_KEPT_FIELDS = ("Date", "Distribution", "Urgency", "Maintainer", "Changed-By", "Built-For-Profiles")


def is_changes(span: Span) -> bool:
    head = span.head(4096).replace(b"\0", b"")
    return bool(re.match(rb"[\x80-\xff]*\s*(?:-----BEGIN PGP SIGNED MESSAGE-----(?s:.*?)\n)?Format: *1\.[0-9]", head))


def listed_packages(path: Path) -> list[Path]:
    """Each is checked against its checksum. The signature is not checked."""
    span, packages = Span.of_file(path), []
    for name, expected in _binaries(span)[1]:
        if file_digest(path.parent / name, "sha256") != expected.lower():
            raise span.error(f"{name} does not match its checksum")
        packages.append(path.parent / name)
    if not packages:
        raise span.error("it lists no binary package")
    return packages


def listed_paths(path: Path) -> list[Path]:
    """Like `listed_packages`, without reading them."""
    return [path.parent / name for name, _ in _binaries(Span.of_file(path))[1]]


def _binaries(span: Span) -> tuple[Changes, list[tuple[str, str]]]:
    """The fields, and the name and the SHA-256 of each binary package."""
    try:
        changes = Changes(read_text(span).split("\n"))
        rows = changes.get("Checksums-Sha256", [])
        listed = [(row["name"], row["sha256"]) for row in ([rows] if not isinstance(rows, list) else rows)]
    except (ValueError, KeyError, TypeError) as error:
        raise span.error("cannot read its Checksums-Sha256 field") from error
    binaries = [(name, checksum) for name, checksum in listed if name.endswith((".deb", ".ddeb"))]
    for name, _ in binaries:
        if "/" in name or "\0" in name:
            raise span.error(f"the file name {name} leads outside its directory")
    return changes, binaries


def write_changes(original: Path, packages: Mapping[Path, Package], directory: Path) -> None:
    """An unsigned, binary-only upload of the packages, which are given by their files and of one source."""
    old = _binaries(Span.of_file(original))[0]
    controls = {path: packages[path].metadata for path in sorted(packages)}
    source, source_version = source_of(next(iter(controls.values())))
    version = _upload_version(old.get("Version", source_version), [each.version for each in packages.values()])
    architectures = sorted({control["Architecture"] for control in controls.values()})
    source = check_name(source, str(original))

    def lines(rows: Iterable[str]) -> str:
        return "".join(f"\n {row}" for row in rows)

    def sums(algorithm: str) -> str:
        return lines(f"{file_digest(path, algorithm)} {path.stat().st_size} {path.name}" for path in controls)

    fields = Fields([("Format", "1.8"), *((key, old.get(key, "")) for key in _KEPT_FIELDS)])
    fields["Source"] = source if version == source_version else f"{source} ({source_version})"
    fields["Binary"] = " ".join(sorted({control["Package"] for control in controls.values()}))
    fields["Binary-Only"] = "" if version == source_version else "yes"
    fields["Architecture"] = " ".join(architectures)
    fields["Version"] = version
    fields["Description"] = lines(sorted(set(map(_synopsis, controls.values()))))
    fields["Changes"] = old.get("Changes", "")
    fields["Checksums-Sha1"], fields["Checksums-Sha256"] = sums("sha1"), sums("sha256")
    fields["Files"] = lines(
        f"{file_digest(path, 'md5')} {path.stat().st_size} {control.get('Section') or '-'} "
        f"{control.get('Priority') or '-'} {path.name}"
        for path, control in controls.items()
    )
    # As dpkg-genchanges names it.
    machines = [name for name in architectures if name != ANY_ARCHITECTURE] or architectures
    name = f"{source}_{check_version(version, str(original)).split(':', 1)[-1]}_{'+'.join(machines)}.changes"
    if (directory / name).exists():
        raise BadInputError(str(original), f"another input also gives {name}", "split them one at a time")
    write_file(directory / name, [as_bytes(format_control(fields))])


def _upload_version(old: str, new_versions: Sequence[str]) -> str:
    """That of the package which had the upload's version. If none had, the lowest stands in."""
    return min(new_versions, key=lambda version: (not version.startswith(old), Version(version)))


def _synopsis(control: Mapping[str, str]) -> str:
    first_line = control.get("Description", "").partition("\n")[0]
    return f"{control['Package']} - {first_line}"
