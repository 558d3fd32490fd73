"""Writing a wheel, with a new RECORD."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from splitter.base.choices import Compression
from splitter.base.files import concatenate
from splitter.base.session import Session
from splitter.formats.wheel import zip_file
from splitter.formats.wheel.label import DATA_FIELD, is_named_for, stem, wheel_fields
from splitter.formats.wheel.names import METADATA, RECORD, SIGNATURES, WHEEL
from splitter.formats.wheel.record import digest_of, encode_record
from splitter.package import Package
from splitter.store.layout import dist_info_of
from splitter.tree import Member, in_archive_order, new_file


def write_wheel(package: Package, file: Path, session: Session) -> None:
    if package.unopened:
        concatenate(file, [package.unopened])
        return
    level = 0 if package.compression is Compression.NONE else zip_file.USUAL_LEVEL
    members = _in_order(package)
    files = {member.path: member.content for member in members if member.content}
    digests = session.workers.map_runs(
        "Hashing", lambda file: digest_of(file.windows()), files.values(), lambda f: f.size
    )
    with zip_file.writing(file, session.workers) as writer:
        for done, member in enumerate(members):
            session.workers.progress(f"Writing {package.name}", done, len(members))
            writer.add(member, level)
        rows = {path: (digest, files[path].size) for path, digest in zip(files, digests, strict=True)}
        path = f"{dist_info_of(package.tree)}/{RECORD}"
        writer.add(new_file(path, encode_record(rows, path), members[-1].mtime), level)


def rewriting_warnings(wheel: Package, file_name: str = "") -> Iterator[str]:
    assert wheel.identity
    if wheel.metadata_files.keys() & set(SIGNATURES):
        yield f"{wheel.name} loses the signature of its RECORD, which has changed"
    if file_name and not is_named_for(wheel, file_name):
        yield f"installers refuse a wheel named {file_name}; name it {wheel.identity.file_name}"


def _in_order(package: Package) -> list[Member]:
    """All but RECORD. The metadata comes last, so that installers can fetch it with one short request."""
    dist_info = dist_info_of(package.tree)
    members = [member for member in package.tree.leaves() if member.path != dist_info]
    members += (replace(package.metadata_files[name], path=f"{dist_info}/{name}") for name in (METADATA, WHEEL))
    if shared_data := wheel_fields(package).get(DATA_FIELD):
        own_data = f"{stem(package.name, package.version)}.data"
        members = [_moved(member, shared_data, own_data) for member in members]
    return sorted(in_archive_order(members), key=lambda member: member.path.startswith(f"{dist_info}/"))


def _moved(member: Member, old_top: str, new_top: str) -> Member:
    top, _, rest = member.path.partition("/")
    return replace(member, path=f"{new_top}/{rest}") if top == old_top else member
