"""What `repo` prints."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from splitter.base.limits import KIB
from splitter.base.text import human_size, plural
from splitter.features.repo.outcome import RepoOutcome, SourceRow
from splitter.features.repo.savings import Saving, fat_size, savings
from splitter.features.repo.signing import KEY_FILE
from splitter.features.system.select_program import SELECT_PACKAGE
from splitter.formats.deb.control import FAMILY_FIELD, GPUS_FIELD
from splitter.formats.deb.repository import COMPONENT, TOP
from splitter.report.table import format_table, percent

_MOST_NAMED = 4


def sources_entries(outcome: RepoOutcome) -> list[str]:
    """The line of sources.list for each suite."""
    directory = quote(os.fsencode(os.path.abspath(outcome.directory)), safe="/+~")
    trust = f"signed-by={directory}/{KEY_FILE}" if outcome.signed else "trusted=yes"
    names = (name if name == TOP else f"{name} {COMPONENT}" for name in outcome.suites)
    return [f"deb [{trust}] file:{directory} {name}" for name in names]


def repo_json(outcome: RepoOutcome) -> dict[str, Any]:
    fat = fat_size(outcome.builds)
    return {
        "schema": 1,
        "check": outcome.only_checked,
        "up_to_date": outcome.up_to_date,
        "sources_entry": "\n".join(sources_entries(outcome)),
        "sources": list(map(_source_json, outcome.rows)),
        "packages": [_package_json(build.source, entry) for build in outcome.builds for entry in build.entries],
        "passed_over": [{"name": name, "reason": reason} for name, reason in outcome.passed_over.items()],
        "not_opened": list(outcome.not_opened),
        "failed": [{"name": name, "reason": reason} for name, reason in outcome.failures.items()],
        "fat": {"download_bytes": fat.download, "installed_bytes": fat.installed},
        "by_gpu": list(map(_saving_json, savings(outcome.builds))),
        "warnings": warnings_of(outcome),
    }


def warnings_of(outcome: RepoOutcome) -> list[str]:
    unsplit = (f"{name} is not split: {reason}" for name, reason in outcome.obstacles.items())
    return [*(warning for build in outcome.builds for warning in build.warnings), *unsplit, *outcome.warnings]


def _source_json(row: SourceRow) -> dict[str, Any]:
    return {
        "name": row.name,
        "version": row.version,
        "status": row.status.value,
        "split": list(row.split),
        "brought_along": list(row.along),
    }


def _package_json(source: str, entry: Mapping[str, str]) -> dict[str, Any]:
    kib = entry.get("Installed-Size", "")
    return {
        "name": entry["Package"],
        "version": entry["Version"],
        "source": source,
        "path": Path(entry["Filename"]).name,
        "download_bytes": int(entry["Size"]),
        "installed_bytes": KIB * int(kib) if kib.isdecimal() else None,
        "family": entry.get(FAMILY_FIELD),
        "gpus": entry.get(GPUS_FIELD, "").split(),
    }


def _saving_json(saving: Saving) -> dict[str, Any]:
    return {
        "gpus": [gpu.name for gpu in saving.gpus],
        "download_bytes": saving.download,
        "installed_bytes": saving.installed,
        "no_code_in": list(saving.without_code),
    }


def repo_lines(outcome: RepoOutcome) -> Iterator[str]:
    rows = [[row.name, row.version, row.status, " ".join(row.split), " ".join(row.along)] for row in outcome.rows]
    yield from format_table(["Source", "Version", "Status", "Split", "Brought along"], rows, "lllll")
    yield ""
    if outcome.only_checked:
        yield f"{outcome.directory} is {'up to date' if outcome.up_to_date else 'out of date'}."
        return
    yield from _passed_over_lines(outcome)
    yield from _saving_lines(outcome)
    yield "To use it, put this in /etc/apt/sources.list.d/archsplit.list:"
    yield from (f"  {entry}" for entry in sources_entries(outcome))
    yield "Then, before installing the applications:"
    yield f"  sudo apt update && sudo apt install {SELECT_PACKAGE} && {SELECT_PACKAGE}"
    yield "Pins, -t and Unattended-Upgrade settings then apply to each split package as they do to its original."


def _passed_over_lines(outcome: RepoOutcome) -> Iterator[str]:
    if outcome.passed_over:
        yield "Passed over:"
        yield from (f"  {name}: {reason}" for name, reason in outcome.passed_over.items())
    if outcome.not_opened:
        count = plural(len(outcome.not_opened), "package")
        yield f"Not opened, for want of a sign of GPU code: {count}, which --json lists. Name one to have it opened."
    if outcome.passed_over or outcome.not_opened:
        yield ""


def _saving_lines(outcome: RepoOutcome) -> Iterator[str]:
    fat = fat_size(outcome.builds)
    if not fat.installed:
        yield from ("No package was split.", "")
        return
    rows = [["(unsplit)", human_size(fat.download), human_size(fat.installed), "", "", ""]]
    for each in savings(outcome.builds):
        saved, lacking = fat.installed - each.installed, each.without_code
        rows.append(
            [
                " ".join(gpu.name for gpu in each.gpus),
                human_size(each.download),
                human_size(each.installed),
                human_size(max(0, saved)),
                percent(max(0, saved), fat.installed),
                " ".join(lacking) if len(lacking) <= _MOST_NAMED else plural(len(lacking), "package"),
            ]
        )
    yield from format_table(["GPU", "Download", "Installed", "Saved", "", "No code in"], rows, "lrrrrl")
    yield ""
