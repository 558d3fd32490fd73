"""libarchsplit1. Nothing in it depends on what was split."""

from splitter import __version__
from splitter.base.errors import ArchsplitError
from splitter.base.resources import shipped
from splitter.base.span import Span
from splitter.deb.bare import LDCONFIG_TRIGGER, MAINTAINER
from splitter.deb.documents import add_changelog, doc_directory
from splitter.deb.package import FIXED_TIME, Package, new_file
from splitter.deb.templates import Templates
from splitter.elf.machines import LOADER_SONAME, Machine
from splitter.elf.reader import MAGIC, Elf
from splitter.loader.build import REQUIRED_VERSION, find_compiler

LOADER_PACKAGE = "libarchsplit1"
# The tilde lets the local build satisfy it.
LOADER_RELATION = f"{LOADER_PACKAGE} (>= {REQUIRED_VERSION}~)"


def loader_package(machine: Machine, loader: bytes) -> Package:
    # Not in `build_loader`, which must start before the ELF reader is imported.
    if not loader.startswith(MAGIC) or Elf(Span.of_bytes(loader, LOADER_SONAME)).machine != machine:
        compiler = find_compiler(machine)[0]
        raise ArchsplitError(f"{compiler} does not build for {machine.debian_name}", "set CC to one that does")
    templates = Templates()
    # Sorts before any distribution's build of the same release.
    values = {"version": f"{__version__}~local", "architecture": machine.debian_name, "maintainer": MAINTAINER}
    package = Package(LOADER_PACKAGE, fields=templates.fields("loader.control", values))
    package.add(new_file(f"usr/lib/{machine.triplet}/{LOADER_SONAME}", loader, FIXED_TIME))
    package.add(new_file(f"{doc_directory(LOADER_PACKAGE)}/copyright", shipped("LICENSE").read_bytes(), FIXED_TIME))
    add_changelog(package, "Local build of the loader, made by archsplit.", templates, FIXED_TIME)
    control_files = {
        "shlibs": f"libarchsplit 1 {LOADER_RELATION}\n".encode(),
        "symbols": f"{LOADER_SONAME} {LOADER_PACKAGE} #MINVER#\n archsplit_attach@Base {REQUIRED_VERSION}~\n".encode(),
        "triggers": LDCONFIG_TRIGGER,
    }
    package.control_files = {name: new_file(name, text, FIXED_TIME) for name, text in control_files.items()}
    package.write_control()
    return package
