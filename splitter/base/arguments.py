"""The arguments of the public functions, as callers may give them."""

import os
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TypeAlias, TypeVar

from splitter.base.errors import ArchsplitError
from splitter.base.text import parse_size

PathArgument: TypeAlias = str | os.PathLike[str]
# One alone stands for a list of one, here and below.
PathsArgument: TypeAlias = PathArgument | Iterable[PathArgument]
WordsArgument: TypeAlias = str | Iterable[str]

AnyEnum = TypeVar("AnyEnum", bound=StrEnum)


def as_path(path: PathArgument) -> Path:
    # Path("") is the current directory, which an unset variable in a script must not name.
    if "\0" in os.fspath(path) or not os.fspath(path):
        raise ArchsplitError(f"{path!r} is not a path", None if os.fspath(path) else "is a variable unset?")
    return Path(path)


def optional_path(path: PathArgument | None) -> Path | None:
    return None if path is None else as_path(path)


def as_paths(paths: PathsArgument) -> list[Path]:
    """The paths as a list. Raises if there is none."""
    listed = [as_path(paths)] if isinstance(paths, str | os.PathLike) else list(map(as_path, paths))
    if not listed:
        raise ArchsplitError("no input was given")
    return listed


def as_words(words: WordsArgument) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


def as_choice(value: str | None, choices: type[AnyEnum], keyword: str) -> AnyEnum | None:
    try:
        return None if value is None else choices(value)
    except ValueError:
        raise ArchsplitError(f"{keyword} must be one of {', '.join(choices)}, not '{value}'") from None


def as_size(size: int | str) -> int:
    """The bytes that a number or a text such as "2 GB" stands for."""
    parsed = parse_size(str(size))
    if parsed is None:
        raise ArchsplitError(f"'{size}' is not a size", "write it like 500KiB, 1MiB or 2GB")
    return parsed
