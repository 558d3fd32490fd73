"""What `compile` leaves in the place of a container whose code this job does not build. See docs/formats.md."""

import hashlib
import os
import re
import struct
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from splitter.base.errors import BadInputError
from splitter.base.span import align_up
from splitter.containers import bundle, fatbin
from splitter.containers.model import Container, Entry

# As a host's entry, which no runtime or tool takes for code.
_ID = re.compile(r"host-archsplit1-shard-([0-9]{1,9})-of-([0-9]{1,9})-(.+)")
# An object file with this section is a stub, and stands for a whole source that another shard compiles.
STUB_SECTION = ".archsplit.skipped"
# In a promise: the source has none of the job's targets, so only its host code is to come.
ANY_TARGET = "any"
# It ends in a hash of what `compile` passes as -cuid, and so of the source.
CUID_SYMBOL = "__hip_cuid_"
_FATBIN_ENTRY = struct.Struct("<HHIQ48x")


@dataclass(frozen=True, order=True)
class ShardPromise:
    """Another shard builds this container's code for that target."""

    shard: int
    shards: int
    target: str

    def __str__(self) -> str:
        return f"{self.shard}/{self.shards}" + f" for {self.target}" * (self.target != ANY_TARGET)

    @property
    def id(self) -> str:
        return f"host-archsplit1-shard-{self.shard}-of-{self.shards}-{self.target}"


def promise_in(entry: Entry) -> ShardPromise | None:
    return _promise_of(entry.id) if entry.is_host else None


def _promise_of(text: str) -> ShardPromise | None:
    found = _ID.fullmatch(text)
    return ShardPromise(int(found[1]), int(found[2]), found[3]) if found else None


def as_bundle(promises: Sequence[ShardPromise]) -> bytes:
    return bundle.table([(0, bundle.make_entry(promise.id, 0, 0, b"")) for promise in promises])


def as_fatbin(promises: Sequence[ShardPromise]) -> bytes:
    entries = b""
    for promise in promises:
        text = promise.id.encode().ljust(align_up(len(promise.id) + 1, fatbin.ALIGNMENT), b"\0")
        entries += _FATBIN_ENTRY.pack(fatbin.PLACEHOLDER, 0x101, _FATBIN_ENTRY.size, len(text)) + text
    return fatbin.header(len(entries)) + entries


def require_kept(versions: Iterable[Sequence[Container]], name: str) -> None:
    """Raises if a shard is missing. Each of `versions` has one container as the builds have it."""
    broken: set[ShardPromise] = set()
    for containers in versions:
        promises = [promise for each in containers for entry in each.entries if (promise := promise_in(entry))]
        present = {target.id for each in containers for target in each.targets} if promises else set()
        unkept = {promise for promise in promises if promise.target not in present}
        if len(unkept) > len({promise.target for promise in unkept}):
            raise BadInputError(
                name,
                "the jobs disagree on which shard builds a source",
                "each needs the same sources, macros and number of shards",
            )
        broken |= unkept
    require_none_broken(broken, name)


def as_note(promises: Sequence[ShardPromise], cuid: str | None) -> str:
    """The content of a stub's section. With `cuid`, it has the symbol that clang would have made of that."""
    digest = hashlib.md5(os.fsencode(cuid), usedforsecurity=False).digest() if cuid else b""
    symbols = [f"{CUID_SYMBOL}{int.from_bytes(digest[:8], 'little'):x}"] if cuid else []
    return " ".join([*(promise.id for promise in promises), *symbols])


def promises_in_note(words: Iterable[str]) -> list[ShardPromise]:
    return list(filter(None, map(_promise_of, words)))


def require_none_broken(broken: Collection[ShardPromise], name: str) -> None:
    if broken:
        named = ", ".join(map(str, sorted(broken)))
        raise BadInputError(
            name,
            f"the shard {named} is missing" if len(broken) == 1 else f"the shards {named} are missing",
            "give `archsplit merge` the result of every job; all jobs need the same sources and the same --balance",
        )
