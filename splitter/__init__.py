"""Split ROCm and CUDA libraries into one package per GPU family.

Only the names in `__all__` and `__version__` are public; docs/api.md describes them. Every module is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "ArchsplitError",
    "CheckResult",
    "ExtractResult",
    "Finding",
    "InspectResult",
    "JoinResult",
    "OutputPackage",
    "PruneResult",
    "SplitResult",
    "VerifyResult",
    "check",
    "extract",
    "inspect",
    "join",
    "merge",
    "prune",
    "split",
    "verify",
]

if TYPE_CHECKING:
    from splitter.base.errors import ArchsplitError
    from splitter.base.findings import Finding
    from splitter.features.check.api import CheckResult, check
    from splitter.features.extract.api import ExtractResult, extract
    from splitter.features.inspect.api import InspectResult, inspect
    from splitter.features.join.api import JoinResult, join
    from splitter.features.merge.api import merge
    from splitter.features.prune.api import PruneResult, prune
    from splitter.features.split.api import SplitResult, split
    from splitter.features.split.outcome import OutputPackage
    from splitter.features.verify.api import VerifyResult, verify
else:
    # Each name is imported when it is first used, so that a command pays only for its own feature.
    _MODULES = {
        "ArchsplitError": "base.errors",
        "Finding": "base.findings",
        "OutputPackage": "features.split.outcome",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'splitter' has no attribute '{name}'")
        module = _MODULES.get(name) or f"features.{name.removesuffix('Result').lower()}.api"
        return getattr(import_module(f"splitter.{module}"), name)

    def __dir__() -> list[str]:
        return sorted([*globals(), *__all__])
