"""Rules that tie a file's path to a GPU. The built-in ones are in data_rules.toml."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from splitter.base.globs import compile_glob
from splitter.gpu import tables
from splitter.gpu.devices import Gpu
from splitter.gpu.lists import UNLISTED_CAPABILITY
from splitter.gpu.targets import GENERIC_PATTERN, PROCESSOR_PATTERN

_CAPABILITIES = "|".join([*map(str, tables.CAPABILITIES), UNLISTED_CAPABILITY])
_GPU_IN_PATH = re.compile(
    # A word of its own, also in camel case: fmhaSm100aKernel.
    r"(?:(?<![a-zA-Z0-9])|(?<=[a-z0-9])(?=Sm|Gfx))"
    rf"(?P<gpu>(?i:{GENERIC_PATTERN}|{'|'.join(tables.AMD_GROUPS)}|{PROCESSOR_PATTERN})"
    rf"|(?i:sm[_-]?|compute_)(?:{_CAPABILITIES})(?![0-9])[af]?)(?:[-:](?:xnack|sramecc)[+-])*"
)
# Much quicker, and few paths pass it.
_MAY_NAME_GPU = re.compile(r"gfx[0-9]|sm[_-]?[0-9]|compute_[0-9]")
_PLACEHOLDERS = {
    "{gpu}": _GPU_IN_PATH.pattern,
    "{version}": r"[0-9]+(?:\.[0-9]+)*",
    # MIOpen's number of compute units, in hexadecimal where it has no separator: gfx90878, gfx1030_36.
    "{units}": r"(?:_nosramecc)?(?:_[0-9]{1,3}|[0-9a-f]{2,3})?",
}


@dataclass(frozen=True)
class DataRule:
    """Says which GPU the files at some paths are for."""

    name: str
    patterns: tuple[str, ...]
    # Matching files are every GPU's, whatever they hold.
    shared: bool = False
    # For patterns without {gpu}.
    gpus: tuple[Gpu, ...] = ()
    # The library works without these files, if more slowly.
    optional: bool = False
    # If one GPU has a file that matches such a pattern, every GPU needs one.
    essential: tuple[str, ...] = ()
    # It matches only files that are GPU code from their first byte to their last.
    code_only: bool = False
    # If there are any, the patterns count only right below one of them.
    directories: tuple[str, ...] = ()
    is_built_in: bool = False

    @cached_property
    def needs_gpu(self) -> bool:
        """Whether it matches only paths that name a GPU."""
        return all("{gpu}" in pattern for pattern in self.patterns)

    @cached_property
    def anywhere(self) -> list[re.Pattern[str]]:
        """Its patterns, in whatever directory."""
        return list(map(compile_data_glob, self.patterns))

    @cached_property
    def in_place(self) -> list[re.Pattern[str]]:
        """Its patterns, in its directories."""
        return self._placed(self.patterns) if self.directories else self.anywhere

    @cached_property
    def gpu_directories(self) -> list[re.Pattern[str]]:
        """The directories that its patterns name after a GPU."""
        parts = (pattern.partition("{gpu}/") for pattern in self.patterns)
        return self._placed(dict.fromkeys(f"{start}{{gpu}}" for start, found, _ in parts if found))

    @cached_property
    def essentials(self) -> dict[str, Callable[[str], bool]]:
        """Whether a path is that file, for each essential one. `|` parts names of which any will do."""

        def matcher(names: list[str]) -> Callable[[str], bool]:
            patterns = list(map(compile_data_glob, names))
            return lambda path: any(pattern.fullmatch(path) for pattern in patterns)

        choices = ([name.strip() for name in text.split("|")] for text in self.essential)
        return {" or ".join(names): matcher(names) for names in choices}

    def _placed(self, patterns: Iterable[str]) -> list[re.Pattern[str]]:
        if not self.directories:
            return list(map(compile_data_glob, patterns))
        places = "|".join(compile_data_glob(directory.rstrip("/")).pattern for directory in self.directories)
        placeholders = {**_PLACEHOLDERS, "{directory}": f"(?:{places})"}
        return [compile_glob(f"/{{directory}}/{pattern}", placeholders) for pattern in patterns]


def compile_data_glob(pattern: str) -> re.Pattern[str]:
    """What `{gpu}` matches is the group `gpu`."""
    return compile_glob(pattern, _PLACEHOLDERS)


def gpu_in(path: str) -> str | None:
    """What the path calls a GPU, in lower case. The last, if it names several."""
    names = _GPU_IN_PATH.findall(path) if _MAY_NAME_GPU.search(path.lower()) else []
    return names[-1].lower() if names else None


def series_of(path: str) -> str:
    """The path with `{gpu}` for the GPU and its mode: the same for the files that stand in for each other."""
    return _GPU_IN_PATH.sub("{gpu}", path)


def directory_of_series(path: str) -> str:
    """The deepest directory that holds a file together with its stand-ins for other GPUs."""
    return posixpath.dirname(series_of(path).partition("{gpu}")[0])
