"""`archsplit detect`: which families this machine needs."""

from dataclasses import dataclass
from pathlib import Path

from splitter.features.system.advice import spare_devices
from splitter.features.system.installed import (
    InstalledFamily,
    InstalledLibrary,
    installed_libraries,
    installed_selection,
)
from splitter.features.system.selection import select_devices
from splitter.gpu.machine import Device, find_devices


@dataclass(frozen=True)
class Advice:
    """What one installed library needs on this machine."""

    library: InstalledLibrary
    wanted: list[InstalledFamily]
    # Installed, and of no use here.
    surplus: list[InstalledFamily]

    @property
    def lacking(self) -> list[InstalledFamily]:
        return [family for family in self.wanted if family.size is None]


@dataclass(frozen=True)
class Detection:
    devices: list[Device]
    advice: list[Advice]
    # What the installed selector was made for. None if there is no selector.
    selected: list[str] | None
    # Whether selecting again would choose something else, but for an integrated GPU that was left out.
    selector_is_stale: bool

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
    devices, selected = find_devices(root), installed_selection(root)
    left_out = [d for d in spare_devices(devices) if selected and d.gpu and d.gpu.tag not in selected]
    selection = select_devices(device for device in devices if device not in left_out)
    advice = []
    for library in installed_libraries(root):
        wanted = [family for family in library.families if selection.wants(family.name, family.gpus)]
        # apt would answer the removal of the last family by installing another.
        surplus = [family for family in library.families if wanted and family not in wanted and family.size is not None]
        advice.append(Advice(library, wanted, surplus))
    return Detection(devices, advice, selected, selected is not None and selected != list(selection.labels))
