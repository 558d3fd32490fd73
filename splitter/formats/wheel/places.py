"""The output directory: whole wheels for every GPU at its top, and for each GPU a directory of its own."""

import html
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_name

from splitter.base.checksum import file_digest
from splitter.base.errors import ArchsplitError
from splitter.base.files import concatenate, write_file
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.wheel import names
from splitter.formats.wheel.label import requirements
from splitter.formats.wheel.reading import WheelFile
from splitter.formats.wheel.stack import Stack
from splitter.formats.wheel.whole import SplitWheel, WholeWriter
from splitter.gpu.devices import Gpu, in_order


def write_places(
    outputs: Iterable[Sequence[Path]], archives: Sequence[Path], top: Path, gpus: Sequence[Gpu], session: Session
) -> None:
    """`outputs` has what each wheel became, the common one first. Source `archives` are passed on."""
    groups = [list(map(WheelFile, paths)) for paths in outputs]
    splits = [each for group in groups if (each := split_wheel(group)).families]
    _require_free_names(groups)
    stack = Stack((group[0].label for group in groups), {each.common.label.name for each in splits})
    served = in_order([*gpus, *(gpu for each in splits for own in each.gpus.values() for gpu in own)])
    for archive in (each for each in archives if not (top / each.name).exists()):
        concatenate(top / archive.name, [Span.of_file(archive)])

    # For each GPU, what takes the place of each common wheel. It gets all other files too, so that extras work.
    own: dict[Gpu, dict[Path, Path]] = {gpu: {} for gpu in gpus}
    for split in splits:
        writer = WholeWriter(split, served, stack.needs_of(split.common.label))
        for gpu, path in _write_wholes(split, writer, top, gpus, session).items():
            own[gpu][split.common.path] = path
    at_top = [*(wheel.path for group in groups for wheel in group), *(top / each.name for each in archives)]
    files = list({*at_top, *(path for each in own.values() for path in each.values())})
    found = session.workers.map("Hashing", lambda path: file_digest(path, "sha256"), files, lambda p: p.stat().st_size)
    digests = dict(zip(files, found, strict=True))
    _write_page(top, {path.name: digests[path] for path in at_top})
    for gpu in gpus:
        place, linked = top / gpu.name, {own[gpu].get(path, path) for path in at_top}
        place.mkdir()
        for path in linked:
            (place / path.name).symlink_to(".." / path.relative_to(top))
        _write_page(place, {path.name: digests[path] for path in linked})


def _require_free_names(groups: Sequence[Sequence[WheelFile]]) -> None:
    """An installer would take a family's wheel for a real project of its name."""
    invented = {wheel.label.name: group[0].label.name for group in groups for wheel in group[1:]}
    for original in (group[0].label for group in groups):
        for name in (original.name, *(canonicalize_name(each.name) for each in requirements(original))):
            if name in invented:
                raise ArchsplitError(
                    f"a family of {invented[name]} would have the name of the project {name}",
                    "give that family another name, under [families] in archsplit.toml",
                )


def split_wheel(wheels: Sequence[WheelFile]) -> SplitWheel:
    """The common one comes first."""
    members = ((wheel.label.membership, wheel) for wheel in wheels)
    return SplitWheel(wheels[0], {member.family: wheel for member, wheel in members if member and member.family})


def _write_wholes(
    split: SplitWheel, writer: WholeWriter, top: Path, gpus: Sequence[Gpu], session: Session
) -> dict[Gpu, Path]:
    """The common wheel becomes the one with every family. GPUs that have the same families share a file."""
    everything, held = tuple(split.families), {gpu: split.serving(gpu) for gpu in gpus}
    paths = {own: top / names.VARIANTS / split.file_name(own) for own in held.values()}
    paths[everything] = session.scratch.new_path()
    if len(paths) > 1:
        (top / names.VARIANTS).mkdir(exist_ok=True)
    step = f"Writing {split.common.label.name}"
    session.workers.map(step, lambda own: writer.write(own, paths[own], session.workers), list(paths))
    paths[everything] = paths[everything].replace(split.common.path)
    return {gpu: paths[own] for gpu, own in held.items()}


def _write_page(directory: Path, digests: Mapping[str, str]) -> None:
    """A static host lists no directory."""
    links = (
        f'<a href="{quote(name)}#sha256={digests[name]}">{html.escape(name)}</a><br>\n' for name in sorted(digests)
    )
    page = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>Wheels</title>\n{"".join(links)}'
    write_file(directory / names.PAGE, [page.encode(errors="replace")])
