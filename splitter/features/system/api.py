"""What the command line calls for `detect` and `select`. None of it is public."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.features.system import detection, selector
from splitter.features.system.report import detect_json, detect_lines, selector_lines


@dataclass(frozen=True)
class DetectResult:
    _detection: detection.Detection

    def to_json(self) -> dict[str, Any]:
        return detect_json(self._detection)

    def to_text(self) -> str:
        return as_text(detect_lines(self._detection))


def detect(root: Path | None) -> DetectResult:
    """`root` stands for / where the GPUs and the installed packages are looked for."""
    return DetectResult(detection.detect(root))


def select(names: Sequence[str], none: bool, root: Path | None, output: Path) -> str:
    """Writes a selector, and says how to install it."""
    with open_session() as session:
        return as_text(selector_lines(selector.select(names, none, root, output, session)))
