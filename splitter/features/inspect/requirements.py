"""The oldest runtime or driver that can read a file's GPU code."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from splitter.base.errors import BadInputError
from splitter.base.limits import MIB
from splitter.base.resources import shipped_table
from splitter.base.span import Span
from splitter.containers.contents import code_objects
from splitter.containers.model import Container, Kind
from splitter.elf.code_objects import cuda_version
from splitter.gpu.targets import SPIRV, AmdTarget


@dataclass(frozen=True)
class Requirement:
    # "ROCm" or "CUDA"
    platform: str
    version: str
    reason: str
    # The requirement holds only for GPUs that have to compile PTX.
    jit_only: bool = False
    # The feature is newer than the table, so `version` is the last release known to be too old.
    later_than: bool = False

    @property
    def driver(self) -> int | None:
        drivers = _table()["cuda"]["driver"]
        is_listed = self.platform == "CUDA" and not _is_past(drivers, self.version)
        return _at_or_before(drivers, self.version) if is_listed else None


@cache
def _table() -> dict[str, Any]:
    return shipped_table("features/inspect/requirements.toml")


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _at_or_before(table: dict[str, Any], version: str) -> Any:
    earlier = [key for key in table if _numbers(key) <= _numbers(version)]
    return table[max(earlier, key=_numbers)] if earlier else None


def _is_past(table: dict[str, Any], version: str) -> bool:
    return _numbers(version) > max(map(_numbers, table))


def _listed(platform: str, table: dict[str, Any], feature: str, version: str) -> Iterator[Requirement]:
    """Nothing for a version that is older than all in the table."""
    if release := _at_or_before(table, version):
        yield Requirement(platform, release, f"{feature} {version}", platform == "CUDA", _is_past(table, version))


def requirements(containers: Sequence[Container]) -> list[Requirement]:
    """The strictest for each platform, and beside it a stricter one for PTX."""
    found = sorted(dict.fromkeys(_all(containers)), key=lambda r: (_numbers(r.version), r.later_than, not r.jit_only))
    strictest = {requirement.platform: requirement for requirement in found if not requirement.jit_only}
    last_cuda = [requirement for requirement in found if requirement.platform == "CUDA"][-1:]
    return [*strictest.values(), *(requirement for requirement in last_cuda if requirement.jit_only)]


def _all(containers: Sequence[Container]) -> Iterator[Requirement]:
    rocm, cuda = _table()["rocm"], _table()["cuda"]
    for number in {container.compression.version for container in containers if container.compression} - {0}:
        yield from _listed("ROCm", rocm["compressed-bundle"], "compressed bundle", str(number))
    entries = (entry for container in containers for entry in container.code)
    for kind, version, target, codec in dict.fromkeys(
        (e.kind, e.version, e.target, e.header and e.header.codec) for e in entries
    ):
        if kind is Kind.AMD_ELF and version:
            yield from _listed("ROCm", rocm["code-object"], "code object version", version)
        if isinstance(target, AmdTarget) and target.generic:
            yield Requirement("ROCm", rocm["generic-target"], "generic targets")
        if isinstance(target, AmdTarget) and target.processor == SPIRV:
            yield Requirement("ROCm", rocm["spirv"], "SPIR-V")
        if codec == "zstd" and not isinstance(target, AmdTarget):
            yield Requirement("CUDA", cuda["zstd"], "zstd compression")
        if kind is Kind.PTX and version:
            yield from _listed("CUDA", cuda["ptx"], "PTX ISA", version)
    yield from _toolkit_requirement(containers)


def _toolkit_requirement(containers: Sequence[Container]) -> Iterator[Requirement]:
    """A cubin loads on any driver of its toolkit's major version. The smallest one stands for all."""
    cubins = [(container, entry) for container in containers for entry in container.code if entry.kind is Kind.CUBIN]
    container, entry = min(cubins, key=lambda pair: pair[1].plain_size, default=(None, None))
    if container and entry and entry.plain_size <= 64 * MIB:
        with suppress(BadInputError):
            code = b"".join(chunk for _, chunks in code_objects(container, [entry]) for chunk in chunks)
            if version := cuda_version(Span.of_bytes(code)):
                yield Requirement("CUDA", f"{version[0]}.0", "cubins from CUDA {}.{}".format(*version))
