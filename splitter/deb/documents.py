"""The copyright file and the changelog that every package needs."""

import email.utils
import gzip
import posixpath
from dataclasses import replace

from splitter.deb.control import source_of
from splitter.deb.package import FIXED_TIME, Package, new_file
from splitter.deb.templates import Templates


def doc_directory(name: str) -> str:
    return f"usr/share/doc/{name}"


def add_documents(package: Package, original: Package, templates: Templates, mtime: int) -> None:
    """Copies the original's, and writes whichever of the two it lacks."""
    source, directory = doc_directory(original.name), doc_directory(package.name)
    found = {
        posixpath.basename(path): member
        for path, member in original.members.items()
        if posixpath.dirname(path) == source and member.content
    }
    # A native package has only changelog.gz, and a binary-only upload adds changelog.Debian.ARCH.gz.
    changelogs = [name for name in found if name.startswith("changelog.Debian.")] or ["changelog.gz"]
    for name in ("copyright", *changelogs):
        if name in found:
            package.add(replace(found[name], path=f"{directory}/{name}", link=""))
    if "copyright" not in found:
        text = templates.text("copyright", {"package": original.name})
        package.add(new_file(f"{directory}/copyright", text.encode(), mtime))
    if changelogs[0] not in found:
        add_changelog(package, "Split by archsplit into one package per GPU family.", templates, mtime)


def add_changelog(package: Package, change: str, templates: Templates, mtime: int) -> None:
    values = {
        "source": source_of(package.fields)[0],
        "version": package.version,
        "change": change,
        "maintainer": package.fields.get("Maintainer", ""),
        # Not the input's time, because Multi-Arch: same needs this file to be equal on all architectures.
        "date": email.utils.formatdate(FIXED_TIME).replace("-0000", "+0000"),
    }
    name = "changelog.Debian.gz" if "-" in package.version else "changelog.gz"
    content = bytearray(gzip.compress(templates.text("changelog", values).encode(), mtime=0))
    content[9] = 3  # The operating system, which Python versions set differently.
    package.add(new_file(f"{doc_directory(package.name)}/{name}", bytes(content), mtime))
