"""What a source's Release says of it, which is all that pins, `-t` and unattended-upgrades go by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from splitter.base.text import printable
from splitter.formats.deb.repository import ORIGIN

_NAMES = ("Origin", "Label", "Suite", "Codename")
_FLAGS = ("NotAutomatic", "ButAutomaticUpgrades")


@dataclass(frozen=True)
class Release:
    """The fields that a suite of the repository copies from its source, so that apt gives both one priority."""

    fields: Mapping[str, str]

    def field(self, name: str) -> str:
        return self.fields.get(name, "")

    @property
    def pocket(self) -> str:
        """Ubuntu's suites share their codename. Debian's Suite is only an alias, which changes with each release."""
        return self.field("Suite") if self.field("Suite").startswith(self.field("Codename")) else ""

    @property
    def key(self) -> tuple[str, ...]:
        """What must stay the same for as long as a suite is published, because its users' apt refuses a change."""
        return self.pocket, *map(self.field, ("Origin", "Label", "Codename", *_FLAGS))

    @property
    def is_automatic(self) -> bool:
        return "NotAutomatic" not in self.fields

    @property
    def is_security(self) -> bool:
        return any("security" in self.field(name).lower() for name in _NAMES)

    @property
    def is_optional_update(self) -> bool:
        """Whether unattended-upgrades passes over it unless told otherwise."""
        return self.field("Suite").endswith(("-updates", "-proposed"))

    def answers_to(self, name: str) -> bool:
        """Whether apt's `PACKAGE/name` means it."""
        return name.lower() in (self.field(each).lower() for each in ("Suite", "Codename", "Version"))

    @property
    def pin(self) -> str:
        """What follows `Pin: release` to match it. Empty if one of its names could be taken for a pattern."""
        parts = {"o": self.field("Origin"), "a": self.pocket, "n": self.field("Codename"), "l": self.field("Label")}
        is_plain = all(re.fullmatch(r"[\w .+~:-]*", value, re.ASCII) for value in parts.values())
        return ",".join(f"{key}={value}" for key, value in parts.items() if value and is_plain)


# For a source that says nothing of itself, and for the index that 0.2.0 published.
ANONYMOUS = Release({"Origin": ORIGIN, "Label": ORIGIN})


def release_of(fields: Mapping[str, str]) -> Release:
    """From all the fields of a source's Release, or none if it has no such file."""

    def copied(*names: str) -> dict[str, str]:
        return {name: value for name in names if (value := printable(" ".join(fields.get(name, "").split())[:200]))}

    flags = {name: "yes" for name in _FLAGS if fields.get(name, "").lower() in ("yes", "true", "1")}
    return Release({**(copied(*_NAMES) or ANONYMOUS.fields), **copied("Version", "Architectures"), **flags})
