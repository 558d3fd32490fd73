"""What Debian wants in every package: a copyright file, a changelog, and answers to lintian."""

import email.utils
import gzip
import posixpath
import re
from dataclasses import replace

from splitter.base.text import as_bytes, read_text
from splitter.formats.deb.control import source_of
from splitter.formats.deb.templates import Templates
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.tree import FIXED_TIME, new_file


def doc_directory(name: str) -> str:
    return f"usr/share/doc/{name}"


def overrides_path(name: str) -> str:
    return f"usr/share/lintian/overrides/{name}"


def lintian_overrides(name: str, original: Package, family: Family | None, templates: Templates) -> bytes:
    """Tells lintian why the fields are as they are, and hands on what the original said of the moved files."""
    values = {"name": name, "package": original.name}
    text = templates.text("fields.lintian-overrides", values)
    if family:
        text += templates.text("family.lintian-overrides", values)
    theirs = original.tree.members.get(overrides_path(original.name))
    if family and family.data_files and theirs and theirs.content:
        renamed = re.sub(rf"(?m)^{re.escape(original.name)}(?=[: ])", name, read_text(theirs.content, keep_bytes=True))
        text += f"\n{renamed}"
    return as_bytes(text)


def add_documents(package: Package, original: Package, templates: Templates, mtime: int) -> None:
    """Copies the original's, and writes whichever of the two it lacks."""
    source, directory = doc_directory(original.name), doc_directory(package.name)
    found = {
        posixpath.basename(path): member
        for path, member in original.tree.members.items()
        if posixpath.dirname(path) == source and member.content
    }
    # A native package has only changelog.gz, and a binary-only upload adds changelog.Debian.ARCH.gz.
    changelogs = [name for name in found if name.startswith("changelog.Debian.")] or ["changelog.gz"]
    for name in ("copyright", *changelogs):
        if name in found:
            package.tree.add(replace(found[name], path=f"{directory}/{name}", link=""))
    if "copyright" not in found:
        text = templates.text("copyright", {"package": original.name})
        package.tree.add(new_file(f"{directory}/copyright", text.encode(), mtime))
    if changelogs[0] not in found:
        add_changelog(package, "Split by archsplit into one package per GPU family.", templates, mtime)


def add_changelog(package: Package, change: str, templates: Templates, mtime: int) -> None:
    values = {
        "source": source_of(package.metadata)[0],
        "version": package.version,
        "change": change,
        "maintainer": package.metadata.get("Maintainer", ""),
        # Not the input's time, because Multi-Arch: same needs this file to be equal on all architectures.
        "date": email.utils.formatdate(FIXED_TIME).replace("-0000", "+0000"),
    }
    name = "changelog.Debian.gz" if "-" in package.version else "changelog.gz"
    content = compressed(as_bytes(templates.text("changelog", values)))
    package.tree.add(new_file(f"{doc_directory(package.name)}/{name}", content, mtime))


def compressed(document: bytes) -> bytes:
    """The document compressed with gzip, to the same bytes on every machine."""
    content = bytearray(gzip.compress(document, mtime=0))
    content[9] = 3  # The operating system, which Python versions set differently.
    return bytes(content)
