"""libarchsplit1. Nothing in it depends on what was split."""

from splitter import __version__
from splitter.base.resources import shipped
from splitter.elf.machines import LOADER_SONAME, Machine
from splitter.formats.deb.control import MAINTAINER
from splitter.formats.deb.documents import add_changelog, doc_directory
from splitter.formats.deb.metadata import LDCONFIG_TRIGGER, new_control_files, with_fields
from splitter.formats.deb.relations import LOADER_PACKAGE, LOADER_RELATION
from splitter.formats.deb.templates import Templates
from splitter.loader.build import REQUIRED_VERSION
from splitter.package import Package
from splitter.tree import FIXED_TIME, FileTree, new_file


def loader_package(format: str, machine: Machine, path: str, loader: bytes) -> Package:
    """`path` is the loader's within the package."""
    templates = Templates()
    tree = FileTree(LOADER_PACKAGE)
    tree.add(new_file(path, loader, FIXED_TIME))
    tree.add(new_file(f"{doc_directory(LOADER_PACKAGE)}/copyright", shipped("LICENSE").read_bytes(), FIXED_TIME))
    texts = {
        "shlibs": f"libarchsplit 1 {LOADER_RELATION}\n".encode(),
        "symbols": f"{LOADER_SONAME} {LOADER_PACKAGE} #MINVER#\n archsplit_attach@Base {REQUIRED_VERSION}~\n".encode(),
        "triggers": LDCONFIG_TRIGGER,
    }
    # Sorts before any distribution's build of the same release.
    values = {"version": f"{__version__}~local", "architecture": machine.debian_name, "maintainer": MAINTAINER}
    unnamed = Package(format, tree, metadata_files=new_control_files(texts, FIXED_TIME))
    package = with_fields(unnamed, templates.fields("loader.control", values))
    add_changelog(package, "Local build of the loader, made by archsplit.", templates, FIXED_TIME)
    return package
