"""What the user chooses for `split` and `merge`."""

from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.arguments import PathArgument, WordsArgument, as_choice, as_size, as_words, optional_path
from splitter.base.choices import By, Compression, LayoutName
from splitter.config.load import load_config
from splitter.config.settings import Config, Settings
from splitter.formats.protocol import Naming


@dataclass(frozen=True)
class SplitOptions:
    config: Config
    # The name of the output's format. None follows the input.
    format: str | None = None
    templates: Path | None = None
    naming: Naming = field(default_factory=Naming)
    # In bytes. A package that would save less is not split.
    min_saving: int = 0
    layout: LayoutName | None = None


def split_options(
    *,
    format: str | None,
    layout: str | None,
    by: str | None,
    config: PathArgument | None,
    compression: str | None,
    exclude: WordsArgument,
    version_suffix: str | None,
    templates: PathArgument | None,
    name: str | None,
    package_version: str | None,
    maintainer: str | None,
    min_saving: int | str = 0,
    embedded: bool = False,
) -> SplitOptions:
    """The options that the keyword arguments of `split` and `merge` stand for."""
    flags = Settings(
        by=as_choice(by, By, "by"),
        compression=as_choice(compression, Compression, "compression"),
        version_suffix=version_suffix,
        embedded=embedded or None,
        exclusions=tuple((pattern, True) for pattern in as_words(exclude)),
    )
    naming = Naming(name, package_version, maintainer)
    loaded = load_config(optional_path(config), flags)
    return SplitOptions(
        loaded, format, optional_path(templates), naming, as_size(min_saving), as_choice(layout, LayoutName, "layout")
    )
