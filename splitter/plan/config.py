"""Reading archsplit.toml. docs/config.md is the reference."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from splitter.base.choices import By, Compression
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.resources import shipped_table
from splitter.base.span import Span
from splitter.base.text import read_text
from splitter.gpu.devices import AmdGpu, Gpu, parse_gpu, parse_gpus
from splitter.plan.families import PTX_FAMILY, SPIRV_FAMILY
from splitter.plan.relations import major_tag
from splitter.plan.settings import Config, Settings
from splitter.scan.data_files import DataRule

VERSION = 1
_DEFAULT_PATHS = (Path("archsplit.toml"), Path("debian/archsplit.toml"))
_SETTINGS_KEYS = ("by", "compression", "version-suffix", "exclude", "families", "data", "file")
_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a number", list: "a list", dict: "a table"}

Value = TypeVar("Value")
Choice = TypeVar("Choice", bound=StrEnum)


class _Table:
    """A TOML table that knows its own name, for error messages."""

    def __init__(self, values: dict[str, Any], origin: str, name: str = "") -> None:
        self.values, self.origin, self.name = values, origin, name

    def error(self, key: str, cause: str, hint: str | None = None) -> BadInputError:
        return BadInputError(self.origin, f"{self.name}{key}: {cause}", hint)

    def allow(self, keys: Iterable[str]) -> None:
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

    def choice(self, key: str, choices: type[Choice]) -> Choice | None:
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
        value = self.values.get(key, [])
        try:
            return tuple(parse_gpus(map(str, value if isinstance(value, list) else [value])))
        except ArchsplitError as error:
            raise self.error(key, str(error), error.hint) from error

    def table(self, key: str) -> "_Table":
        return _Table(self.get(key, dict) or {}, self.origin, f"{self.name}{key}.")

    def tables(self, key: str) -> Iterator["_Table"]:
        for number, values in enumerate(self.get(key, list) or [], 1):
            if not isinstance(values, dict):
                raise self.error(key, f"must be written as [[{key}]] tables")
            yield _Table(values, self.origin, f"{self.name}{key}[{number}].")


def load_config(path: Path | None, flags: Settings | None = None) -> Config:
    """Without a path, reads ./archsplit.toml or debian/archsplit.toml if there is one."""
    built_in = _settings(_Table(shipped_table("scan/data_rules.toml"), "data_rules.toml"))
    config = Config(everywhere=built_in, flags=flags or Settings())
    path = path or next(filter(Path.is_file, _DEFAULT_PATHS), None)
    if not path:
        return config
    try:
        top = _Table(tomllib.loads(read_text(Span.of_file(path))), str(path))
    except (ValueError, RecursionError) as error:
        raise BadInputError(str(path), f"not valid TOML: {error}") from error
    if top.get("version", int) not in (None, VERSION):
        raise top.error("version", f"this archsplit reads version {VERSION} only")
    top.allow(("version", *_SETTINGS_KEYS, "package"))
    packages = top.table("package")
    for name in packages.values:
        packages.table(name).allow(_SETTINGS_KEYS)
    per_package = {name.lower(): _settings(packages.table(name)) for name in packages.values}
    return replace(config, origin=str(path), everywhere=_settings(top).over(built_in), packages=per_package)


def _settings(table: _Table) -> Settings:
    files = table.table("file")
    rules, exclusions = [], []
    for pattern in files.values:
        file = files.table(pattern)
        file.allow(("exclude", "gpus"))
        gpus, excluded = _plain_gpus(file, "gpus"), file.get("exclude", bool)
        if gpus:
            rules.append(DataRule(pattern, (pattern,), gpus=gpus))
        if gpus or excluded is not None:
            exclusions.append((pattern, bool(excluded)))
    return Settings(
        by=table.choice("by", By),
        compression=table.choice("compression", Compression),
        version_suffix=table.get("version-suffix", str),
        families=_families(table.table("families")) if "families" in table.values else None,
        data=(*rules, *map(_data_rule, table.tables("data"))),
        exclusions=(*exclusions, *((pattern, True) for pattern in table.strings("exclude"))),
    )


def _plain_gpus(table: _Table, key: str) -> tuple[Gpu, ...]:
    gpus = table.gpus(key)
    if any(isinstance(gpu, AmdGpu) and gpu.features for gpu in gpus):
        raise table.error(key, "xnack and sramecc are set at run time, so a package holds every mode of a GPU")
    return gpus


def _data_rule(table: _Table) -> DataRule:
    table.allow(("name", "patterns", "gpus", "shared", "optional"))
    patterns, gpus, shared = table.strings("patterns"), _plain_gpus(table, "gpus"), bool(table.get("shared", bool))
    if not patterns:
        raise table.error("patterns", "is missing")
    for pattern in patterns:
        count = pattern.count("{gpu}")
        if count > 1 or not (count or gpus or shared):
            raise table.error("patterns", f"'{pattern}' needs one {{gpu}}, or the rule needs `gpus` or `shared = true`")
    return DataRule(table.get("name", str) or patterns[0], patterns, shared, gpus, bool(table.get("optional", bool)))


def _families(table: _Table) -> dict[str, tuple[Gpu, ...]]:
    families: dict[str, tuple[Gpu, ...]] = {}
    owners: dict[Gpu, str] = {}
    for key in table.values:
        name, gpus = key.lower(), _plain_gpus(table, key)
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]{0,40}", name):
            raise table.error(key, "a family's name becomes part of a package's: use letters, digits, + . and -")
        if name in ("all", "gpu", "dev", "dbgsym", PTX_FAMILY, SPIRV_FAMILY, *families):
            raise table.error(key, "that name is taken")
        if not gpus:
            raise table.error(key, "a family needs at least one GPU")
        if _misleads(name, gpus):
            raise table.error(key, "the name belongs to other GPUs than those listed")
        for gpu in gpus:
            if owners.setdefault(gpu, name) != name:
                raise table.error(key, f"{gpu.name} is in the family {owners[gpu]} too")
        families[name] = gpus
    return families


def _misleads(name: str, gpus: tuple[Gpu, ...]) -> bool:
    """Selectors go by the names of major versions, and users by those of GPUs."""
    if re.fullmatch(r"gfx[0-9]{1,2}", name):
        return any(not isinstance(gpu, AmdGpu) or major_tag(gpu) != name for gpu in gpus)
    try:
        return name.startswith(("gfx", "sm")) and parse_gpu(name) not in gpus
    except ArchsplitError:
        return False
