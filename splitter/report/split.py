"""What `split` and `merge` print."""

from collections.abc import Iterator
from typing import Any

from splitter.base.text import human_size
from splitter.operations.split import Output, SplitResult
from splitter.plan.package import PackagePlan
from splitter.report.table import format_table, percent

_MOST_LEFTOVERS = 20


def _original_size(plan: PackagePlan) -> int:
    return 1024 * plan.package.installed_kib()


def split_json(result: SplitResult) -> dict[str, Any]:
    originals = [
        {
            "name": plan.package.name,
            "version": plan.package.version,
            "input": plan.package.origin,
            "download_bytes": plan.package.download_size,
            "installed_bytes": _original_size(plan),
            "split_files": [library.path for library in plan.libraries],
            "left": [{"path": left.path, "bytes": left.size, "reason": left.reason} for left in plan.leftovers],
        }
        for plan in result.plans
    ]
    return {
        "schema": 1,
        "dry_run": result.dry_run,
        "originals": originals,
        "packages": [_package_json(plan, output) for plan, output in result.outputs],
        "warnings": result.warnings,
    }


def _package_json(plan: PackagePlan | None, output: Output) -> dict[str, Any]:
    family = output.family
    return {
        "name": output.name,
        "version": output.version,
        "role": output.role,
        "original": plan.package.name if plan else None,
        "path": output.path,
        "download_bytes": output.download_size,
        "installed_bytes": output.installed_size,
        "family": family.name if family else None,
        "gpus": [gpu.name for gpu in family.gpus] if family else [],
        "targets": sorted(target.id for target in family.targets) if family else [],
        "data_files": len(family.data_files) if family else 0,
    }


def _leftover_lines(result: SplitResult) -> Iterator[str]:
    for plan in (plan for plan in result.plans if plan.leftovers):
        yield f"Left in {plan.package.name}:"
        yield from (
            f"  {left.path} ({human_size(left.size)}): {left.reason}" for left in plan.leftovers[:_MOST_LEFTOVERS]
        )
        if len(plan.leftovers) > _MOST_LEFTOVERS:
            yield f"  and {len(plan.leftovers) - _MOST_LEFTOVERS} more, which --json lists"
        yield ""


def split_lines(result: SplitResult) -> Iterator[str]:
    yield from _leftover_lines(result)
    if result.dry_run:
        yield "Dry run: nothing was written, and the sizes are estimates."

    def size(value: int | None) -> str:
        return "-" if value is None else human_size(value)

    rows = []
    for plan, output in result.outputs:
        if plan and plan.merged is None and output.role in ("common", "sibling"):
            rows.append(
                [
                    f"{output.name} (original)",
                    size(plan.package.download_size),
                    size(_original_size(plan)),
                    "100.0%",
                    "",
                ]
            )
        share = percent(output.installed_size or 0, _original_size(plan)) if plan and plan.merged is None else ""
        gpus = [gpu.name for gpu in output.family.gpus] if output.family else []
        gpus = gpus if len(gpus) <= 10 else [*gpus[:8], f"and {len(gpus) - 8} more"]
        rows.append([output.name, size(output.download_size), size(output.installed_size), share, " ".join(gpus)])
    yield from format_table(["Package", "Download", "Installed", "Share", "GPUs"], rows, "lrrrl")
