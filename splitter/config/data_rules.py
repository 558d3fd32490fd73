"""Rules that tie a file's path to a GPU. The built-in ones are in data_rules.toml."""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property

from splitter.base.globs import compile_glob
from splitter.gpu import tables
from splitter.gpu.devices import Gpu
from splitter.gpu.lists import UNLISTED_CAPABILITY
from splitter.gpu.targets import GENERIC_PATTERN, PROCESSOR_PATTERN

_CAPABILITIES = "|".join([*map(str, tables.CAPABILITIES), UNLISTED_CAPABILITY])
_GPU_IN_PATH = (
    # A word of its own, also in camel case: fmhaSm100aKernel.
    r"(?:(?<![a-zA-Z0-9])|(?<=[a-z0-9])(?=Sm|Gfx))"
    rf"(?P<gpu>(?i:{GENERIC_PATTERN}|{'|'.join(tables.AMD_GROUPS)}|{PROCESSOR_PATTERN})"
    rf"|(?i:sm[_-]?|compute_)(?:{_CAPABILITIES})(?![0-9])[af]?)(?:[-:](?:xnack|sramecc)[+-])*"
)


@dataclass(frozen=True)
class DataRule:
    name: str
    patterns: tuple[str, ...]
    # Matching files stay in common.
    shared: bool = False
    # For patterns without {gpu}.
    gpus: tuple[Gpu, ...] = ()
    # The library works without these files, if more slowly.
    optional: bool = False
    # If one GPU has a file that matches such a pattern, every GPU needs one.
    essential: tuple[str, ...] = ()
    # It matches only loose GPU code, which is known by its content or by its extension.
    code_only: bool = False

    @cached_property
    def compiled(self) -> list[re.Pattern[str]]:
        return list(map(compile_data_glob, self.patterns))


def compile_data_glob(pattern: str) -> re.Pattern[str]:
    """What `{gpu}` matches is the group `gpu`."""
    return compile_glob(pattern, {"{gpu}": _GPU_IN_PATH})


def series_of(path: str) -> str:
    """The path with `{gpu}` for the GPU and its mode: the same for the files that stand in for each other."""
    return re.sub(_GPU_IN_PATH, "{gpu}", path)


def directory_of_series(path: str) -> str:
    """The deepest directory that holds a file together with its stand-ins for other GPUs."""
    return posixpath.dirname(series_of(path).partition("{gpu}")[0])
