"""Per-GPU data files as `check` sees them: whether each could be opened, and which libraries need some."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from splitter.base.errors import BadInputError
from splitter.base.messagepack import is_whole
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.base.stream import decompress
from splitter.config.data_rules import gpu_in, series_of
from splitter.coverage.names import names_chip
from splitter.coverage.unit import Unit
from splitter.elf.host import data_spans
from splitter.elf.reader import Elf
from splitter.gpu.devices import parse_gpus
from splitter.scan.classify import ClassifiedFile, FileKind
from splitter.scan.evidence import KPACK, DataFile, Ground, is_named_like_code
from splitter.scan.inventory import Inventory

_LFS_POINTER = b"version https://git-lfs"
_NO_CODE = "it holds no GPU code"
# By SONAME: the rule and the directory of its kernels, and a string that only a build that opens them has.
_DATA_USERS = {
    "librocblas": ("Tensile", "rocblas", b"TensileLibrary"),
    "libhipblaslt": ("Tensile", "hipblaslt", b"TensileLibrary"),
    "libhipsparselt": ("Tensile", "hipsparselt", b"TensileLibrary"),
    "libaotriton_v2": ("AOTriton", "aotriton.images", b"aotriton.images"),
}


@dataclass(frozen=True)
class DataEntry:
    """One name of a per-GPU data file."""

    path: str
    data: DataFile
    # Its code, if it holds any.
    inventory: Inventory | None = None
    unit: Unit | None = None
    # The package to install, if the file is in one that was not given.
    absent: str | None = None
    # Why no program could use it, as far as that shows without unpacking its code.
    flaw: str | None = None
    # The archive that it is in.
    holder: str | None = None
    # Its bytes, if it is an index of Tensile's.
    index: Span | None = None

    def why_unusable(self) -> str | None:
        """Why no program could use the file, for which its code is read. None if one could."""
        if self.unit and not self.flaw:
            if not self.unit.targets:
                return "it holds no code"
            self.unit.kernels_of(self.unit.targets)
            return self.unit.damage.cause if self.unit.damage else None
        return self.flaw or self._flaw_of_index

    @cached_property
    def _flaw_of_index(self) -> str | None:
        if not self.index:
            return None
        chunks = decompress(self.index, "zlib") if self.path.endswith(".zlib") else self.index.windows()
        try:
            return None if is_whole(chunks, self.path) else "it is cut short, or is not MessagePack"
        except BadInputError as error:
            return error.cause


def data_entry(file: ClassifiedFile, data: DataFile, leads_elsewhere: bool, scratch: Scratch) -> DataEntry:
    inventory = file.code
    unit = Unit(0, inventory.containers, scratch) if inventory and inventory.containers else None
    is_index = data.rule.name == "Tensile" and file.path.endswith((".dat", ".dat.zlib"))
    # Of a file within an archive, only the start is at hand.
    index = (file.leads_to or file.reading).content if is_index and file.holder in (None, file.path) else None
    flaw = None if leads_elsewhere else _flaw(file)
    return DataEntry(file.path, data, inventory, unit, None, flaw, file.holder, index)


def _flaw(file: ClassifiedFile) -> str | None:
    reading = file.leads_to or file.reading
    if file.member.link and not file.member.content and not file.leads_to:
        return f"it is a link to {file.member.link}, which is not there"
    if reading.problem and reading.kind is FileKind.DAMAGED:
        return reading.problem.cause
    if file.data and file.data.rule is KPACK and (word := gpu_in(posixpath.basename(file.path))):
        is_opened = "generic" in word or any(map(file.data.serves, parse_gpus([word])))
        return None if is_opened else f"the runtime opens that name for {word} only"
    if reading.kind is not FileKind.PLAIN or not reading.content:
        return None
    if not reading.content.size:
        return "it is empty"
    if reading.content.head(len(_LFS_POINTER)) == _LFS_POINTER:
        return "it is a Git LFS pointer"
    return _NO_CODE if is_named_like_code(file.path) else None


def is_judged_as_data(file: ClassifiedFile) -> bool:
    """Whether it is one of a set with files for each GPU, or is named as if it were and so ought to be.

    Nothing stands in for a code file whose path names no GPU, so that is judged as a library is.
    """
    if not file.evidence:
        return False
    rule = file.evidence.rule
    if not rule.code_only or file.evidence.ground is Ground.CONFIGURATION:
        return bool(file.data) or not rule.optional
    is_loose_code = (file.leads_to or file.reading).kind is FileKind.LOOSE_CODE
    names_gpu = rule.gpus or gpu_in(file.path) or names_chip(file.path, [gpu.name for gpu in file.evidence.gpus])
    return bool(names_gpu) and (is_loose_code or is_named_like_code(file.path))


def without_strangers(entries: list[DataEntry]) -> list[DataEntry]:
    """The entries, less the files that only share an extension with GPU code and stand beside no real code file."""
    real = {series_of(entry.path) for entry in entries if entry.inventory}
    return [e for e in entries if e.data.ground is not Ground.NONE or e.flaw != _NO_CODE or series_of(e.path) in real]


@dataclass(frozen=True)
class DataNeed:
    """A library that cannot work without a directory of kernels."""

    library: str
    rule: str
    directory: str

    @property
    def path(self) -> str:
        """Where it usually looks."""
        return posixpath.join(posixpath.dirname(self.library), self.directory, "")

    def is_met_by(self, entries: Iterable[DataEntry]) -> bool:
        """Whether there is a file of its rule that is not in another library's directory."""
        others = {directory for _, directory, _ in _DATA_USERS.values()} - {self.directory}
        paths = (entry.path.split("/") for entry in entries if entry.data.rule.name == self.rule)
        return any(self.directory in names or others.isdisjoint(names) for names in paths)


def data_need(path: str, elf: Elf) -> DataNeed | None:
    # auditwheel puts a hash after the name.
    user = _DATA_USERS.get((elf.soname or "").partition(".")[0].partition("-")[0])
    if not user:
        return None
    rule, directory, marker = user
    opens_them = any(True for _, span in data_spans(elf) for _ in span.find_all([marker]))
    return DataNeed(path, rule, directory) if opens_them else None
