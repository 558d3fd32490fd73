"""What the command line calls for `detect` and `select`. None of it is public."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitter.base.text import as_text
from splitter.features.system import detection
from splitter.features.system.report import detect_json, detect_lines
from splitter.features.system.select_program import run_select as select

__all__ = ["detect", "select"]


@dataclass(frozen=True)
class DetectResult:
    _detection: detection.Detection

    def to_json(self) -> dict[str, Any]:
        return detect_json(self._detection)

    def to_text(self) -> str:
        return as_text(detect_lines(self._detection))


def detect(root: Path | None) -> DetectResult:
    """Finds the GPUs, and the families that they need. `root` stands for / in both."""
    return DetectResult(detection.detect(root))
