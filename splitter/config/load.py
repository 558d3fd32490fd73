"""Reading archsplit.toml. docs/config.md is the reference."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

from splitter.base.choices import By, Compression
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.resources import shipped_table
from splitter.base.span import Span
from splitter.base.text import read_text
from splitter.config.check_table import check_settings
from splitter.config.data_rules import DataRule
from splitter.config.settings import Config, Settings
from splitter.config.table import Table
from splitter.gpu.devices import AmdGpu, Gpu, parse_gpu
from splitter.gpu.families import DATA_PREFIX, PTX_FAMILY, SPIRV_FAMILY, major_tag

VERSION = 1
_DEFAULT_PATHS = (Path("archsplit.toml"), Path("debian/archsplit.toml"))
_SETTINGS_KEYS = ("by", "compression", "version-suffix", "embedded", "exclude", "families", "data", "file", "check")


def default_config() -> Path | None:
    """./archsplit.toml or debian/archsplit.toml, if there is one."""
    return next(filter(Path.is_file, _DEFAULT_PATHS), None)


def load_config(path: Path | None, flags: Settings | None = None) -> Config:
    """The settings in a file, or else in the default one, below the flags."""
    return read_config(path or default_config(), flags)


def read_config(path: Path | None, flags: Settings | None = None) -> Config:
    """The built-in settings, below those in the file if there is one, below the flags."""
    shipped = Table(shipped_table("config/data_rules.toml"), "data_rules.toml").tables("data")
    built_in = Settings(data=tuple(replace(_data_rule(table), is_built_in=True) for table in shipped))
    config = Config(everywhere=built_in, flags=flags or Settings())
    if not path:
        return config
    try:
        top = Table(tomllib.loads(read_text(Span.of_file(path))), str(path))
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


def _settings(table: Table) -> Settings:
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
    return replace(
        check_settings(table.table("check")),
        by=table.choice("by", By),
        compression=table.choice("compression", Compression),
        version_suffix=table.get("version-suffix", str),
        embedded=table.get("embedded", bool),
        families=_families(table.table("families")) if "families" in table.values else None,
        data=(*rules, *map(_data_rule, table.tables("data"))),
        exclusions=(*exclusions, *((pattern, True) for pattern in table.strings("exclude"))),
    )


def _plain_gpus(table: Table, key: str) -> tuple[Gpu, ...]:
    gpus = table.gpus(key)
    if any(isinstance(gpu, AmdGpu) and gpu.features for gpu in gpus):
        raise table.error(key, "xnack and sramecc are set at run time, so a package holds every mode of a GPU")
    return gpus


def _data_rule(table: Table) -> DataRule:
    table.allow(("name", "patterns", "directories", "gpus", "shared", "optional", "essential", "code-only"))
    patterns, gpus, shared = table.strings("patterns"), _plain_gpus(table, "gpus"), bool(table.get("shared", bool))
    if not patterns:
        raise table.error("patterns", "is missing")
    for pattern in patterns:
        count = pattern.count("{gpu}")
        if count > 1 or not (count or gpus or shared):
            raise table.error("patterns", f"'{pattern}' needs one {{gpu}}, or the rule needs `gpus` or `shared = true`")
    optional, essential = bool(table.get("optional", bool)), table.strings("essential")
    if any(pattern.count("{gpu}") != 1 for names in essential for pattern in names.split("|")):
        raise table.error("essential", "each pattern needs one {gpu}")
    directories = table.strings("directories")
    if any("{gpu}" in directory for directory in directories):
        raise table.error("directories", "{gpu} belongs in the patterns")
    name, code_only = table.get("name", str) or patterns[0], bool(table.get("code-only", bool))
    return DataRule(name, patterns, shared, gpus, optional, essential, code_only, directories)


def _families(table: Table) -> dict[str, tuple[Gpu, ...]]:
    families: dict[str, tuple[Gpu, ...]] = {}
    owners: dict[Gpu, str] = {}
    for key in table.values:
        name, gpus = key.lower(), _plain_gpus(table, key)
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]{0,40}", name):
            raise table.error(key, "a family's name becomes part of a package's: use letters, digits, + . and -")
        if name in ("all", "gpu", "dev", "dbgsym", PTX_FAMILY, SPIRV_FAMILY, *families) or name.startswith(DATA_PREFIX):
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
