"""Typed access to a table of archsplit.toml, with errors that name the key."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from splitter.base.arguments import AnyEnum
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.gpu.devices import Gpu
from splitter.gpu.lists import GpuList, parse_list

_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a number", list: "a list", dict: "a table"}

Value = TypeVar("Value")


class Table:
    """An absent key gives None, or nothing; one of the wrong type is an error."""

    def __init__(self, values: dict[str, Any], origin: str, name: str = "") -> None:
        self.values, self.origin, self.name = values, origin, name

    def error(self, key: str, cause: str, hint: str | None = None) -> BadInputError:
        return BadInputError(self.origin, f"{self.name}{key}: {cause}", hint)

    def allow(self, keys: Iterable[str]) -> None:
        """Refuses any other key."""
        keys = list(keys)
        for key in self.values:
            if key not in keys:
                (nearest,) = difflib.get_close_matches(key.lower(), keys, n=1, cutoff=0)
                raise self.error(key, f"unknown key; did you mean '{nearest}'?", f"the keys here are {', '.join(keys)}")

    def get(self, key: str, kind: type[Value]) -> Value | None:
        value = self.values.get(key)
        if value is not None and type(value) is not kind:
            raise self.error(key, f"must be {_TYPE_NAMES[kind]}")
        return value

    def choice(self, key: str, choices: type[AnyEnum]) -> AnyEnum | None:
        value = self.get(key, str)
        try:
            return None if value is None else choices(value.strip().lower())
        except ValueError:
            raise self.error(key, f"must be one of {', '.join(choices)}, not '{value}'") from None

    def strings(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) and item for item in values):
            raise self.error(key, "must be a string or a list of strings")
        return tuple(values)

    def gpus(self, key: str) -> tuple[Gpu, ...]:
        return tuple(self.gpu_list(key).gpus)

    def gpu_list(self, key: str) -> GpuList:
        value = self.values.get(key, [])
        try:
            listed = parse_list(map(str, value if isinstance(value, list) else [value]))
        except ArchsplitError as error:
            raise self.error(key, str(error), error.hint) from error
        # An empty text is most likely a variable that was not set.
        if not listed and value != []:
            raise self.error(key, "it names no GPU", "list some, or leave the key out")
        return listed

    def table(self, key: str) -> "Table":
        return Table(self.get(key, dict) or {}, self.origin, f"{self.name}{key}.")

    def tables(self, key: str) -> Iterator["Table"]:
        for number, values in enumerate(self.get(key, list) or [], 1):
            if not isinstance(values, dict):
                raise self.error(key, f"must be written as [[{key}]] tables")
            yield Table(values, self.origin, f"{self.name}{key}[{number}].")
