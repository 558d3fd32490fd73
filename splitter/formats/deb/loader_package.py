"""libarchsplit1, and what archsplit's own packages share. Nothing in them depends on what was split."""

from splitter import __version__
from splitter.base.resources import shipped
from splitter.elf.machines import LOADER_SONAME, Machine
from splitter.formats.deb.control import MAINTAINER
from splitter.formats.deb.documents import add_changelog, doc_directory
from splitter.formats.deb.metadata import LDCONFIG_TRIGGER, new_control_files, with_fields
from splitter.formats.deb.relations import LOADER_PACKAGE, loader_relation
from splitter.formats.deb.templates import Templates
from splitter.loader.build import FIRST_RELEASES
from splitter.package import Package
from splitter.tree import FIXED_TIME, FileTree, new_file

# It only reads whether an upgrade is under way, inside a program that may not start dpkg-query.
_LINTIAN_OVERRIDE = b"libarchsplit1: uses-dpkg-database-directly [*]\n"


def loader_package(format: str, machine: Machine, path: str, loader: bytes) -> Package:
    """libarchsplit1, with the loader at that path."""
    tree = FileTree(LOADER_PACKAGE)
    tree.add(new_file(path, loader, FIXED_TIME))
    tree.add(new_file(f"usr/share/lintian/overrides/{LOADER_PACKAGE}", _LINTIAN_OVERRIDE, FIXED_TIME))
    texts = {
        "shlibs": f"libarchsplit 1 {loader_relation(1)}\n".encode(),
        "symbols": f"{LOADER_SONAME} {LOADER_PACKAGE} #MINVER#\n archsplit_attach@Base {FIRST_RELEASES[1]}~\n".encode(),
        "triggers": LDCONFIG_TRIGGER,
    }
    unnamed = Package(format, tree, metadata_files=new_control_files(texts, FIXED_TIME))
    return own_package(unnamed, "loader.control", machine.debian_name, "the loader")


def own_package(unnamed: Package, template: str, architecture: str, what: str) -> Package:
    """One of archsplit's own packages, with its fields and its documents. `what` is for the changelog."""
    templates = Templates()
    # Sorts before any distribution's build of the same release.
    values = {"version": f"{__version__}~local", "architecture": architecture, "maintainer": MAINTAINER}
    package = with_fields(unnamed, templates.fields(template, values))
    package.tree.add(new_file(f"{doc_directory(package.name)}/copyright", shipped("LICENSE").read_bytes(), FIXED_TIME))
    add_changelog(package, f"Local build of {what}, made by archsplit.", templates, FIXED_TIME)
    return package
