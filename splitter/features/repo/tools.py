"""The two packages that every repository has: the loader, and the program that chooses the GPUs."""

from pathlib import Path

from splitter import __version__
from splitter.base.session import Session
from splitter.elf.machines import Machine
from splitter.features.repo.builder import entries_in
from splitter.features.repo.state import SourceBuild
from splitter.features.system.select_program import select_package
from splitter.formats.deb.format import DebFormat
from splitter.loader.build import build_loader

TOOLS_SOURCE = "archsplit"


def tools_order(machine: Machine) -> list[str]:
    return [f"{TOOLS_SOURCE} {__version__} {machine.debian_name}"]


def make_tools(machine: Machine, stage: Path, session: Session) -> SourceBuild:
    format = DebFormat()
    packages = format.loader_package(machine, build_loader(machine, session.scratch)), select_package()
    format.write({stage / format.file_name(each.identity, False): each for each in packages if each.identity}, session)
    return SourceBuild(TOOLS_SOURCE, __version__, tools_order(machine), entries_in(stage, session))
