"""`archsplit detect`: which families this machine needs."""

from dataclasses import dataclass
from pathlib import Path

from splitter.features.system.installed import InstalledFamily, InstalledLibrary, installed_libraries
from splitter.features.system.machine import Device, find_devices
from splitter.features.system.selection import select_devices
from splitter.features.system.selector import SELECTION_FILE


@dataclass(frozen=True)
class Advice:
    """What one installed library needs on this machine."""

    library: InstalledLibrary
    wanted: list[InstalledFamily]
    # Installed, and of no use here.
    surplus: list[InstalledFamily]
    # The GPUs for which the library has no code in any family.
    unserved: list[Device]

    @property
    def lacking(self) -> list[InstalledFamily]:
        return [family for family in self.wanted if family.size is None]


@dataclass(frozen=True)
class Detection:
    devices: list[Device]
    advice: list[Advice]
    has_selector: bool

    @property
    def apt_arguments(self) -> list[str]:
        """A name that ends in `-` is removed. Empty if nothing needs to change."""
        changing = [advice for advice in self.advice if advice.lacking or advice.surplus]
        wanted = [family.package for advice in changing for family in advice.wanted]
        return wanted + [f"{family.package}-" for advice in changing for family in advice.surplus]

    @property
    def saved_bytes(self) -> int:
        return sum(family.size or 0 for advice in self.advice for family in advice.surplus)


def detect(root: Path | None = None) -> Detection:
    devices = find_devices(root)
    selection = select_devices(devices)
    advice = []
    for library in installed_libraries(root):
        wanted = [family for family in library.families if selection.wants(family.name, family.gpus)]
        # apt would answer the removal of the last family by installing another.
        surplus = [family for family in library.families if wanted and family not in wanted and family.size is not None]
        served = {gpu for family in library.families for gpu in family.gpus}
        unserved = [d for d in devices if d.gpu and d.gpu not in served and type(d.gpu) in set(map(type, served))]
        advice.append(Advice(library, wanted, surplus, unserved))
    return Detection(devices, advice, ((root or Path("/")) / SELECTION_FILE).exists())
