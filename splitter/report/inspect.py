"""What `inspect` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from splitter.base.text import human_size, plural
from splitter.elf.needs import Needs
from splitter.operations.inspect import FileSummary, TargetSummary
from splitter.report.table import format_table, percent
from splitter.scan.requirements import Requirement

_OTHER_ROWS = {"host": "host code and data", "overhead": "tables and padding", "unknown": "unknown"}
_VERSION_NAMES = {"hsaco": "code object v", "ptx": "PTX ISA "}


def inspect_json(summaries: Sequence[FileSummary]) -> dict[str, Any]:
    return {
        "schema": 1,
        "files": [_file_json(summary) for summary in summaries if summary.has_code],
        "host_only": [{**_place(s), "needs": asdict(s.needs)} for s in summaries if s.needs and not s.has_code],
    }


def _place(summary: FileSummary) -> dict[str, Any]:
    package = summary.file.package
    return {"path": summary.file.label, "input": package.origin, "package": package.name or None}


def _file_json(summary: FileSummary) -> dict[str, Any]:
    inventory = summary.file.inventory
    host, pack = inventory.host, inventory.pack
    descriptor = host.descriptor if host else None
    return {
        **_place(summary),
        "size": inventory.span.size,
        "kind": inventory.kind,
        "architecture": host.elf.machine.debian_name if host and host.elf.machine else None,
        "containers": len(inventory.containers),
        "formats": sorted({container.format.value for container in inventory.all_containers}),
        "targets": list(map(_target_json, summary.targets)),
        "embedded": {
            "containers": len(inventory.embedded),
            "targets": list(map(_target_json, summary.embedded_targets)),
            "sections": sorted({section for section, _ in inventory.embedded}),
        },
        "layout": summary.layout,
        "requires": [{**asdict(requirement), "driver": requirement.driver} for requirement in summary.requirements],
        "needs": asdict(summary.needs) if summary.needs else None,
        "split": descriptor
        and {
            "identity": descriptor.identity.hex(),
            "containers": len(descriptor.slots),
            "pack_directory": descriptor.installed_path,
        },
        "pack": pack and {"identity": pack.index.identity.hex(), "gpus": pack.index.gpus},
    }


def _target_json(summary: TargetSummary) -> dict[str, Any]:
    return {
        "id": summary.target.id,
        "objects": summary.objects,
        "bytes": summary.stored_bytes,
        "unpacked_bytes": summary.unpacked_bytes,
        "known": summary.target.known,
        "kinds": sorted(summary.kinds),
        "versions": sorted(summary.versions),
        "compression": sorted(summary.compression),
        **({} if summary.kernels is None else {"kernels": sorted(summary.kernels)}),
    }


def target_lines(summaries: Sequence[FileSummary]) -> list[str]:
    targets = {row.target for summary in summaries for row in (*summary.targets, *summary.embedded_targets)}
    return [target.id for target in sorted(targets, key=lambda target: target.order)]


def inspect_lines(summaries: Sequence[FileSummary], list_all: bool = False) -> Iterator[str]:
    # Tensile has over a thousand files with one target each, and a table for each would hide the rest.
    small = [s for s in summaries if s.file.inventory.kind in ("code-object", "container") and len(s.targets) == 1]
    grouped = small if len(small) > 10 and not list_all else []
    grouped_ids = set(map(id, grouped))
    blocks = [list(_file_lines(summary)) for summary in summaries if id(summary) not in grouped_ids]
    blocks += [list(_group_lines(grouped))] if grouped else []
    blocks += [] if any(summary.has_code for summary in summaries) else [["No GPU code found."]]
    for number, block in enumerate(blocks):
        yield from ["", *block] if number else block


def _file_lines(summary: FileSummary) -> Iterator[str]:
    inventory, package = summary.file.inventory, summary.file.package
    size = inventory.span.size
    facts = [inventory.kind.replace("-", " "), human_size(size)]
    facts += [plural(len(inventory.containers), "container")] if inventory.containers else []
    yield f"{f'{package.name}: ' if package.name else ''}{summary.file.label} ({', '.join(facts)})"
    if inventory.has_code:
        rows = [_target_row(row, size, "") for row in summary.targets]
        rows += [_target_row(row, size, " (embedded)") for row in summary.embedded_targets]
        others = ((name, summary.layout[key]) for key, name in _OTHER_ROWS.items() if summary.layout[key])
        rows += [[name, "", human_size(part), percent(part, size), ""] for name, part in others]
        yield from format_table(["Target", "Objects", "Size", "Share", "Notes"], rows, "lrrrl", "  ")
    if inventory.embedded:
        sections = ", ".join(sorted({section for section, _ in inventory.embedded}))
        yield f"  Embedded: {plural(len(inventory.embedded), 'container')} in {sections}"
    if inventory.host and (descriptor := inventory.host.descriptor):
        yield f"  Split: the code of {plural(len(descriptor.slots), 'container')} is in {descriptor.installed_path}"
    if inventory.pack:
        yield f"  Serves: {' '.join(inventory.pack.index.gpus)}"
    yield from map(_requirement_line, summary.requirements)
    yield from _needs_lines(summary.needs) if summary.needs else ()
    for row in (*summary.targets, *summary.embedded_targets):
        if row.kernels is not None:
            yield f"  {plural(len(row.kernels), 'kernel')} for {row.target.id}:"
            yield from (f"    {name}" for name in sorted(row.kernels))


def _target_row(row: TargetSummary, size: int, suffix: str) -> list[str]:
    prefix = _VERSION_NAMES.get(min(row.kinds), "")
    notes = [prefix + version for version in sorted(row.versions)]
    if row.compression:
        notes.append(f"{' and '.join(sorted(row.compression))}, {human_size(row.unpacked_bytes)} unpacked")
    notes += [] if row.target.known else ["unknown target"]
    share = percent(row.stored_bytes, size)
    return [row.target.id + suffix, f"{row.objects:,}", human_size(row.stored_bytes), share, "; ".join(notes)]


def _requirement_line(requirement: Requirement) -> str:
    what = f"{requirement.platform} {requirement.version}"
    what = f"driver {requirement.driver} ({what})" if requirement.driver else what
    label = "To compile its PTX, needs" if requirement.jit_only else "Needs"
    return f"  {label}: {what} or later, for {requirement.reason}"


def _needs_lines(needs: Needs) -> Iterator[str]:
    if needs.linked:
        yield f"  Links: {' '.join(needs.linked)}"
    if needs.likely:
        yield f"  Opens at run time (likely): {' '.join(needs.likely)}"
    if needs.compiles_at_run_time:
        yield "  Compiles kernels at run time"


def _group_lines(summaries: Sequence[FileSummary]) -> Iterator[str]:
    total = sum(summary.file.inventory.span.size for summary in summaries)
    yield f"{plural(len(summaries), 'file')} with code for one target each ({human_size(total)}); --all lists them"
    rows = []
    for target in target_lines(summaries):
        sizes = [summary.file.inventory.span.size for summary in summaries if summary.targets[0].target.id == target]
        rows.append([target, f"{len(sizes):,}", human_size(sum(sizes)), percent(sum(sizes), total)])
    yield from format_table(["Target", "Files", "Size", "Share"], rows, "lrrr", "  ")
