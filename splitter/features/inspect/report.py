"""What `inspect` prints."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from splitter.base.text import human_size, plural
from splitter.elf.needs import Needs
from splitter.features.inspect.layers import LayerSummary
from splitter.features.inspect.requirements import Requirement
from splitter.features.inspect.run import Inspection
from splitter.features.inspect.summary import ByteClass, FileSummary, PerGpuFile, TargetSummary, UnreadFile
from splitter.gpu.targets import target_ids
from splitter.report.table import format_table, percent

_OTHER_ROWS = {
    ByteClass.HOST: "host code and data",
    ByteClass.OVERHEAD: "tables and padding",
    ByteClass.UNKNOWN: "unknown",
}
_MOST_UNREAD = 20
_VERSION_NAMES = {"hsaco": "code object v", "ptx": "PTX ISA "}


def inspect_json(inspection: Inspection) -> dict[str, Any]:
    summaries = inspection.summaries
    return {
        "schema": 1,
        "files": [_file_json(summary) for summary in summaries if summary.has_code],
        "host_only": [{**_place(s), "needs": asdict(s.needs)} for s in summaries if s.needs and not s.has_code],
        "per_gpu_files": list(map(_per_gpu_json, inspection.per_gpu)),
        "unread": [{**_place(file), "reason": file.cause} for file in inspection.unread],
        **({"layers": list(map(_layer_json, inspection.layers))} if inspection.layers else {}),
    }


def _layer_json(layer: LayerSummary) -> dict[str, Any]:
    sizes = {"size": layer.size, "code_bytes": layer.code_size, "hidden_code_bytes": layer.hidden_size}
    return {"input": layer.image, "digest": layer.digest, **sizes}


def _layer_lines(image: str, layers: Iterable[LayerSummary]) -> Iterator[str]:
    yield f"The layers of {image}"
    rows = [[each.digest[7:19], *map(human_size, (each.size, each.code_size, each.hidden_size))] for each in layers]
    yield from format_table(["Layer", "Download", "GPU code", "Of that hidden"], rows, "lrrr", "  ")


def _place(summary: FileSummary | UnreadFile | PerGpuFile) -> dict[str, Any]:
    return {"path": summary.label, "input": summary.origin, "package": summary.package}


def _per_gpu_json(file: PerGpuFile) -> dict[str, Any]:
    gpus = [gpu.name for gpu in file.data.gpus]
    return {
        **_place(file),
        "size": file.size,
        "gpus": gpus,
        "ground": file.data.ground.value,
        "rule": file.data.rule.name,
    }


def _file_json(summary: FileSummary) -> dict[str, Any]:
    descriptor, pack = summary.descriptor, summary.pack
    return {
        **_place(summary),
        "size": summary.size,
        "kind": summary.carrier.value,
        "architecture": summary.architecture,
        "containers": summary.containers,
        "formats": sorted(each.value for each in summary.formats),
        "targets": list(map(_target_json, summary.targets)),
        "embedded": {
            "containers": len(summary.embedded_sections),
            "targets": list(map(_target_json, summary.embedded_targets)),
            "sections": sorted(set(summary.embedded_sections)),
        },
        "layout": {share.value: size for share, size in summary.shares.items()},
        "requires": [{**asdict(requirement), "driver": requirement.driver} for requirement in summary.requirements],
        "needs": asdict(summary.needs) if summary.needs else None,
        "split": descriptor
        and {
            "identity": descriptor.identity.hex(),
            "containers": len(descriptor.shapes),
            "pack_directory": descriptor.installed_path,
        },
        "pack": pack and {"identity": pack.identity.hex(), "gpus": list(pack.gpus)},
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


def targets_in(summaries: Sequence[FileSummary]) -> list[str]:
    return target_ids({row.target for summary in summaries for row in summary.all_targets})


def inspect_lines(inspection: Inspection, every_file: bool = False) -> Iterator[str]:
    summaries = inspection.summaries
    # Tensile has over a thousand files with one target each, and a table for each would hide the rest.
    small = list(filter(_is_small, summaries))
    grouped = len(small) > 10 and not every_file
    blocks = [list(_file_lines(summary)) for summary in summaries if not (grouped and _is_small(summary))]
    if grouped:
        blocks.append(list(_group_lines(small)))
    if without_code := [file for file in inspection.per_gpu if not file.has_code]:
        blocks.append(list(_data_lines(without_code)))
    if unread := [file.warning for file in inspection.unread]:
        shown = unread if every_file else unread[:_MOST_UNREAD]
        blocks.append(shown + ([f"and {len(unread) - len(shown):,} more; --all lists them"] if shown != unread else []))
    elif not any(summary.has_code for summary in summaries):
        blocks.append(["No GPU code found."])
    blocks += (list(_layer_lines(*group)) for group in itertools.groupby(inspection.layers, lambda each: each.image))
    for number, block in enumerate(blocks):
        yield from ["", *block] if number else block


def _data_lines(files: Sequence[PerGpuFile]) -> Iterator[str]:
    yield f"{plural(len(files), 'data file')} that a library opens for one GPU; --json lists them"
    sizes = defaultdict(list)
    for file in sorted(files, key=lambda file: file.data.gpus[0].order):
        sizes[file.data.label or " ".join(gpu.name for gpu in file.data.gpus), file.data.rule.name].append(file.size)
    rows = [[*key, f"{len(own):,}", human_size(sum(own))] for key, own in sizes.items()]
    yield from format_table(["GPU", "Rule", "Files", "Size"], rows, "llrr", "  ")


def _is_small(summary: FileSummary) -> bool:
    return summary.carrier.is_loose_code and len(summary.targets) == 1


def _file_lines(summary: FileSummary) -> Iterator[str]:
    size = summary.size
    facts = [summary.carrier.replace("-", " "), human_size(size)]
    if summary.containers:
        facts.append(plural(summary.containers, "container"))
    yield f"{f'{summary.package}: ' if summary.package else ''}{summary.label} ({', '.join(facts)})"
    if summary.all_targets:
        rows = [_target_row(row, size, "") for row in summary.targets]
        rows += [_target_row(row, size, " (embedded)") for row in summary.embedded_targets]
        others = ((name, summary.shares[share]) for share, name in _OTHER_ROWS.items() if summary.shares[share])
        rows += [[name, "", human_size(part), percent(part, size), ""] for name, part in others]
        yield from format_table(["Target", "Objects", "Size", "Share", "Notes"], rows, "lrrrl", "  ")
    if sections := summary.embedded_sections:
        yield f"  Embedded: {plural(len(sections), 'container')} in {', '.join(sorted(set(sections)))}"
    if descriptor := summary.descriptor:
        yield f"  Split: the code of {plural(len(descriptor.shapes), 'container')} is in {descriptor.installed_path}"
    if summary.kpack_paths:
        yield f"  Split by kpack: its code is in {' or '.join(summary.kpack_paths)}"
    if summary.pack:
        yield f"  Serves: {' '.join(summary.pack.gpus)}"
    yield from map(_requirement_line, summary.requirements)
    yield from _needs_lines(summary.needs) if summary.needs else ()
    for row in summary.all_targets:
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
    release = f"{requirement.platform} {requirement.version}"
    what = f"driver {requirement.driver} ({release})" if requirement.driver else release
    label = "To compile its PTX, needs" if requirement.jit_only else "Needs"
    if requirement.later_than:
        return f"  {label}: a release after {release}, for {requirement.reason}, which is newer than archsplit knows"
    return f"  {label}: {what} or later, for {requirement.reason}"


def _needs_lines(needs: Needs) -> Iterator[str]:
    if needs.linked:
        yield f"  Links: {' '.join(needs.linked)}"
    if needs.likely:
        yield f"  Opens at run time (likely): {' '.join(needs.likely)}"
    if needs.compiles_at_run_time:
        yield "  Compiles kernels at run time"


def _group_lines(summaries: Sequence[FileSummary]) -> Iterator[str]:
    total = sum(summary.size for summary in summaries)
    yield f"{plural(len(summaries), 'file')} with code for one target each ({human_size(total)}); --all lists them"
    rows = []
    for target in targets_in(summaries):
        sizes = [summary.size for summary in summaries if summary.targets[0].target.id == target]
        rows.append([target, f"{len(sizes):,}", human_size(sum(sizes)), percent(sum(sizes), total)])
    yield from format_table(["Target", "Files", "Size", "Share"], rows, "lrrr", "  ")
