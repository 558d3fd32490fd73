"""The two packages that every repository has: the loader, and the program that chooses the GPUs."""

from pathlib import Path

from splitter import __version__
from splitter.base.session import Session
from splitter.elf.machines import Machine
from splitter.features.repo.state import Lot
from splitter.features.repo.workshop import entries_in
from splitter.features.system.select_program import select_package
from splitter.formats.deb.format import DebFormat
from splitter.formats.protocol import Parcel
from splitter.loader.build import build_loader

TOOLS_SOURCE = "archsplit"


def tools_order(machine: Machine) -> list[str]:
    return [f"{TOOLS_SOURCE} {__version__} {machine.debian_name}"]


def make_tools(machine: Machine, stage: Path, session: Session) -> Lot:
    format, parcels = DebFormat(), []
    loader = build_loader(machine, session.scratch)
    for package in (format.loader_package(machine, loader), select_package()):
        assert package.identity
        parcels.append(Parcel(package, stage / format.file_name(package.identity, False)))
    format.write(parcels, session)
    return Lot(TOOLS_SOURCE, __version__, tools_order(machine), entries_in(stage, session))
