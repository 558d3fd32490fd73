"""What a code object was built for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from splitter.gpu import tables


class Vendor(StrEnum):
    """The values are part of the JSON."""

    AMD = "AMD"
    NVIDIA = "NVIDIA"


SPIRV = "amdgcnspirv"
# Major versions 6 to 9 have one digit and later ones two, so a name's length follows from its start.
PROCESSOR_PATTERN = r"gfx(?:[1-5][0-9]|[6-9])[0-9][0-9a-f]"
GENERIC_PATTERN = r"gfx[0-9]{1,2}(?:-[0-9])?-generic"
_AMD_ID = re.compile(
    rf"({GENERIC_PATTERN}|{PROCESSOR_PATTERN}(?:-[a-z0-9]{{1,16}})?|{SPIRV})((?::[a-z-]+[+-])*|(?:\+[a-z-]+)+)"
)
_NVIDIA_ID = re.compile(r"(sm|compute|lto|tile)_([1-9][0-9]{1,2})([af]?)")
_SIGNS_OF_VENDOR = {
    Vendor.AMD: re.compile(r"gfx[0-9]|.*amdgcn"),
    Vendor.NVIDIA: re.compile(r"(?:sm|compute|lto|tile|kind[0-9]+)_|.*nvptx"),
}

Features = tuple[tuple[str, bool], ...]


@dataclass(frozen=True)
class Target:
    """What code is built for. This base class is one that archsplit cannot read, so any of its vendor's GPUs may."""

    id: str

    @property
    def vendor(self) -> Vendor | None:
        return _vendor_of(self.id)

    @property
    def is_readable(self) -> bool:
        return type(self) is not Target

    @property
    def known(self) -> bool:
        return False

    @property
    def order(self) -> tuple[int, int, str]:
        return 2, 0, self.id


@dataclass(frozen=True)
class AmdTarget(Target):
    processor: str
    features: Features

    @property
    def generic(self) -> bool:
        return self.processor.endswith("-generic")

    @property
    def known(self) -> bool:
        return self.processor in (*tables.AMD_FEATURES, *tables.GENERIC_MEMBERS, *tables.AMD_VARIANTS, SPIRV)

    @property
    def order(self) -> tuple[int, int, str]:
        return 0, 99 if self.processor == SPIRV else amd_major(self.processor), self.id


@dataclass(frozen=True)
class NvidiaTarget(Target):
    # "sm" for a cubin, "compute" for PTX, "lto" for LTO IR, "tile" for Tile IR.
    form: str
    capability: int
    suffix: str

    @property
    def known(self) -> bool:
        return self.capability in tables.CAPABILITIES

    @property
    def order(self) -> tuple[int, int, str]:
        return 1, self.capability + (0 if self.form == "sm" else 1000), self.id


@cache
def _vendor_of(target_id: str) -> Vendor | None:
    return next((vendor for vendor, sign in _SIGNS_OF_VENDOR.items() if sign.match(target_id)), None)


@cache
def parse_target(text: str) -> Target:
    if nvidia := _NVIDIA_ID.fullmatch(text):
        return NvidiaTarget(text, nvidia[1], int(nvidia[2]), nvidia[3])
    if amd := _AMD_ID.fullmatch(text):
        return AmdTarget(text, amd[1], parse_features(amd[2]))
    return Target(text)


def target_ids(targets: Iterable[Target]) -> list[str]:
    """Their IDs in the order of all reports: AMD before NVIDIA, older before newer, and cubins before PTX."""
    return [target.id for target in sorted(targets, key=lambda target: target.order)]


def parse_features(text: str) -> Features:
    """Reads `:sramecc+:xnack-`, and the `+xnack+sram-ecc` of code object versions 2 and 3."""
    if text.startswith("+"):
        return tuple(sorted((name.replace("-", ""), True) for name in text[1:].split("+")))
    return tuple(sorted((item[:-1], item[-1] == "+") for item in text.split(":")[1:]))


def format_features(features: Features) -> str:
    return "".join(f":{name}{'+' if on else '-'}" for name, on in features)


def amd_major(processor: str) -> int:
    stem = processor.removeprefix("gfx").partition("-")[0]
    return int(stem if processor.endswith("-generic") else stem[:-2])
