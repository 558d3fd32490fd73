"""The systems that a wheel promises to run on, and whether the loader does."""

import re
from collections.abc import Iterable

from packaging.tags import Tag, parse_tag

from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.elf.machines import LOADER_SONAME
from splitter.elf.reader import Elf
from splitter.package import Package

# For secure_getenv. It is also the oldest that arm64 has.
LOADER_GLIBC = (2, 17)
_OLD_NAMES = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
_PACKED_RELOCATIONS_GLIBC = (2, 36)


def _promise(tag: Tag) -> tuple[tuple[int, int], str] | None:
    """The oldest glibc, and the machine."""
    kind, _, rest = tag.platform.partition("_")
    found = re.fullmatch(r"manylinux_([0-9]{1,4})_([0-9]{1,4})_(.+)", f"{_OLD_NAMES.get(kind, kind)}_{rest}")
    return ((int(found[1]), int(found[2])), found[3]) if found else None


def fitted(tags: Iterable[Tag]) -> frozenset[Tag]:
    """The tags, with no promise of an older glibc than the loader's."""

    def raised(tag: Tag) -> Tag:
        promise = _promise(tag)
        if not promise or promise[0] >= LOADER_GLIBC:
            return tag
        return Tag(tag.interpreter, tag.abi, "manylinux_{}_{}_{}".format(*LOADER_GLIBC, promise[1]))

    return frozenset(map(raised, tags))


def as_text(tags: frozenset[Tag]) -> str:
    """The tags as a file's name has them."""
    columns = zip(*((tag.interpreter, tag.abi, tag.platform) for tag in tags), strict=True)
    return "-".join(".".join(sorted(set(column))) for column in columns)


def require_fit(wheel: Package, loader: bytes) -> None:
    versions = Elf(Span.of_bytes(loader, LOADER_SONAME)).dynamic_strings
    needed = [(int(major), int(minor)) for major, minor in re.findall(rb"GLIBC_([0-9]+)\.([0-9]+)", versions)]
    if b"GLIBC_ABI_DT_RELR" in versions:
        needed.append(_PACKED_RELOCATIONS_GLIBC)
    newest = max(needed, default=LOADER_GLIBC)
    for tag in sorted(parse_tag(wheel.metadata["tags"]), key=str):
        if (promise := _promise(tag)) and promise[0] < newest:
            raise BadInputError(
                wheel.origin,
                "it is for {}, and this compiler's loader needs glibc {}.{}".format(tag.platform, *newest),
                "set CC to another compiler, or split in a manylinux image",
            )
