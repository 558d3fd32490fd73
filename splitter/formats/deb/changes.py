"""The packages that a .changes file lists."""

import hashlib
import re
from pathlib import Path

from debian.deb822 import Changes

from splitter.base.span import Span
from splitter.base.text import read_text


def is_changes(span: Span) -> bool:
    head = span.head(4096).replace(b"\0", b"")
    return bool(re.match(rb"[\x80-\xff]*\s*(?:-----BEGIN PGP SIGNED MESSAGE-----(?s:.*?)\n)?Format: *1\.[0-9]", head))


def listed_packages(path: Path) -> list[Path]:
    """Each is checked against its checksum. The signature is not checked."""
    span = Span.of_file(path)
    try:
        rows = Changes(read_text(span).split("\n")).get("Checksums-Sha256", [])
        listed = [(row["name"], row["sha256"]) for row in ([rows] if not isinstance(rows, list) else rows)]
    except (ValueError, KeyError, TypeError) as error:
        raise span.error("cannot read its Checksums-Sha256 field") from error
    packages = []
    for name, expected in listed:
        if not name.endswith((".deb", ".ddeb")):
            continue
        if "/" in name or "\0" in name:
            raise span.error(f"the file name {name} leads outside its directory")
        with (path.parent / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != expected.lower():
                raise span.error(f"{name} does not match its checksum")
        packages.append(path.parent / name)
    if not packages:
        raise span.error("it lists no binary package")
    return packages
