"""What `split` and `merge` print."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from splitter.base.text import human_size
from splitter.features.split.outcome import FIRST_ROLES, Original, Outcome, OutputPackage
from splitter.report.reasons import sentence
from splitter.report.table import format_table, percent

_MOST_LEFTOVERS = 20


def split_json(outcome: Outcome) -> dict[str, Any]:
    return {
        "schema": 1,
        "dry_run": outcome.dry_run,
        "originals": list(map(_original_json, outcome.originals)),
        "packages": [_package_json(original, package) for original, package in outcome.packages],
        "find_links": [place.path.name for place in outcome.places],
        **({"tags": list(outcome.tags)} if outcome.tags else {}),
        "warnings": list(outcome.warnings),
    }


def _original_json(original: Original) -> dict[str, Any]:
    return {
        "name": original.name,
        "version": original.version,
        "input": original.origin,
        "download_bytes": original.download_size,
        "installed_bytes": original.installed_size,
        "split_files": list(original.split_files),
        "left": [
            {"path": left.path, "bytes": left.size, "reason": sentence(left.reason, left.details)}
            for left in original.leftovers
        ],
    }


def _package_json(original: Original | None, package: OutputPackage) -> dict[str, Any]:
    return {
        "name": package.name,
        "version": package.version,
        "role": package.role.value,
        "original": original.name if original else None,
        "path": package.path.name if package.path else None,
        "download_bytes": package.download_size,
        "installed_bytes": package.installed_size,
        "family": package.family,
        "gpus": list(package.gpus),
        "targets": list(package.targets),
        "data_files": len(package.data_files),
        "over_limit": package.over_limit,
    }


def split_lines(outcome: Outcome) -> Iterator[str]:
    for each in outcome.originals:
        if each.leftovers:
            yield from _leftover_lines(each)
    if outcome.dry_run:
        yield "Dry run: nothing was written, and the sizes are estimates."

    rows = []
    for original, package in outcome.packages:
        # Merged builds were never one package, so there is nothing to take a share of.
        whole = original if original and not original.merged else None
        is_copy = original and original.is_copied
        if whole and package.role in FIRST_ROLES and not is_copy:
            rows.append([f"{package.name} (original)", *_sizes(whole), "100.0%", ""])
        share = percent(package.installed_size, whole.installed_size) if whole else ""
        gpus = package.gpus if len(package.gpus) <= 10 else (*package.gpus[:8], f"and {len(package.gpus) - 8} more")
        marks = [*(["unchanged"] if is_copy else []), *([f"above {package.over_limit}"] if package.over_limit else [])]
        name = f"{package.name} ({', '.join(marks)})" if marks else package.name
        rows.append([name, *_sizes(package), share, " ".join(gpus)])
    yield from format_table(["Package", "Download", "Installed", "Share", "GPUs"], rows, "lrrrl")
    yield from ("", f"Tags: {' '.join(outcome.tags)}") if outcome.tags else ()
    if outcome.places:
        yield ""
        yield f"For one GPU, give pip or uv --find-links {outcome.places[0].path.with_name('GPU')}:"
        by_size = defaultdict(list)
        for place in outcome.places:
            by_size[place.installed_size].append(place.path.name)
        rows = [[human_size(size), " ".join(names)] for size, names in by_size.items()]
        yield from format_table(["Installed", "GPU"], rows, "rl")


def _sizes(package: Original | OutputPackage) -> list[str]:
    download = "-" if package.download_size is None else human_size(package.download_size)
    return [download, human_size(package.installed_size)]


def _leftover_lines(original: Original) -> Iterator[str]:
    yield f"Left in {original.name}:"
    for left in original.leftovers[:_MOST_LEFTOVERS]:
        yield f"  {left.path} ({human_size(left.size)}): {sentence(left.reason, left.details)}"
    if len(original.leftovers) > _MOST_LEFTOVERS:
        yield f"  and {len(original.leftovers) - _MOST_LEFTOVERS} more, which --json lists"
    yield ""
