"""`splitter.verify`."""

from dataclasses import dataclass, field
from typing import Any

from splitter.base.arguments import (
    PathArgument,
    PathsArgument,
    WordsArgument,
    as_path,
    as_paths,
    as_words,
    optional_path,
)
from splitter.base.errors import ArchsplitError
from splitter.base.findings import Finding
from splitter.base.session import open_session
from splitter.base.text import as_text
from splitter.base.workers import ProgressListener
from splitter.config.load import load_config
from splitter.features.verify import run
from splitter.features.verify.image import verify_image
from splitter.features.verify.pruned import verify_pruned
from splitter.features.verify.report import verify_json, verify_lines
from splitter.formats.image.reading import is_image
from splitter.gpu.lists import required_list


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` found. It has passed if there are no findings."""

    passed: bool
    findings: tuple[Finding, ...]
    _tally: run.Verification = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return verify_json(self._tally)

    def to_text(self) -> str:
        """What the command prints."""
        return as_text(verify_lines(self._tally))


def verify(
    original: PathArgument,
    split: PathsArgument,
    *,
    gpus: WordsArgument | None = None,
    config: PathArgument | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> VerifyResult:
    """Proves, without a GPU, that `split` is `original` with nothing lost or changed. A fault in it is a finding.

    With `gpus`, `split` is what `prune` made for them, under the same `config`.
    """
    results = as_paths(split)
    if gpus is None and config is not None:
        raise ArchsplitError("--config is for a pruned input, and needs --gpu")
    if gpus is not None and len(results) > 1:
        raise ArchsplitError("--gpu is for one pruned input", "a split is verified without it")
    with open_session(jobs, progress) as session:
        if is_image(as_path(original)) and len(results) == 1:
            chosen = None if gpus is None else required_list(as_words(gpus))
            proved = verify_image(as_path(original), results[0], chosen, load_config(optional_path(config)), session)
        elif gpus is None:
            proved = run.verify(as_path(original), results, session)
        else:
            listed, settings = required_list(as_words(gpus)), load_config(optional_path(config))
            proved = verify_pruned(as_path(original), results[0], listed, settings, session)
    return VerifyResult(not proved.findings, tuple(proved.findings), proved)
