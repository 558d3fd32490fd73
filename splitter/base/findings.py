"""What `check` and `verify` hold against their inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from splitter.base.errors import BadInputError


class FindingKind(StrEnum):
    """The values are part of the JSON."""

    # Of split output.
    DAMAGE = "damage"
    MISSING = "missing"
    STRAY = "stray"
    SPLIT = "split"
    PICK = "pick"
    HOST = "host"
    JOIN = "join"
    RELATION = "relation"
    # Of coverage.
    NO_CODE = "no-code"
    UNREAD = "unread"
    REQUEST = "request"
    NO_GPUS = "no-gpus"
    EXACT = "exact"
    HEADROOM = "headroom"
    BUDGET = "budget"
    BASELINE = "baseline"


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with `file`, which may also be a package."""

    kind: FindingKind
    file: str
    message: str

    def to_json(self) -> dict[str, str]:
        return {"kind": self.kind.value, "file": self.file, "message": self.message}


def damage_from(error: BadInputError) -> Finding:
    return Finding(FindingKind.DAMAGE, error.name, error.cause)


@contextmanager
def noting_damage(findings: list[Finding]) -> Iterator[None]:
    """Bad input ends the block, and becomes a finding."""
    try:
        yield
    except BadInputError as error:
        findings.append(damage_from(error))
