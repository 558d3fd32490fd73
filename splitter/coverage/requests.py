"""What a list asks for beyond code that runs: a suffix, as in 12.0a, or PTX, as in 9.0+PTX."""

from collections.abc import Iterator
from dataclasses import dataclass

from splitter.coverage.subjects import Subject
from splitter.gpu.devices import NvidiaGpu
from splitter.gpu.lists import GpuList
from splitter.gpu.picks import ptx_for
from splitter.gpu.targets import NvidiaTarget, Target, Vendor


@dataclass(frozen=True)
class UnmetRequest:
    path: str
    what: str
    # No other file of the package has it either, so the build has ignored the request.
    is_everywhere: bool

    @property
    def message(self) -> str:
        return f"has no {self.what}, which the list asks for"


def unmet_requests(subject: Subject, listed: GpuList) -> Iterator[UnmetRequest]:
    files = [file for file in subject.files if Vendor.NVIDIA in file.vendors]
    loose = frozenset().union(*(entry.unit.targets for entry in subject.data if entry.unit))
    for gpu, suffix, is_ptx in _requests(listed):
        lacking = [file for file in files if not _meets(file.targets, gpu, suffix, is_ptx)]
        is_everywhere = len(lacking) == len(files) and not _meets(loose, gpu, suffix, is_ptx)
        what = f"PTX for {gpu.name}{suffix}" if is_ptx else f"code for {gpu.name}{suffix}"
        what += " that later GPUs can use" if is_ptx and not suffix else ""
        yield from (UnmetRequest(file.path, what, is_everywhere) for file in lacking)
        # A cubin on its own does not show an `f`.
        if is_everywhere and not files and loose and (is_ptx or suffix == "a"):
            yield UnmetRequest(subject.name, what, is_everywhere)


def _requests(listed: GpuList) -> list[tuple[NvidiaGpu, str, bool]]:
    found = []
    for request in listed.requests:
        for gpu in (gpu for gpu in request.gpus if isinstance(gpu, NvidiaGpu)):
            found += [(gpu, request.suffix, False)] if request.suffix and not request.ptx_only else []
            found += [(gpu, request.suffix, True)] if gpu in request.with_ptx else []
    return list(dict.fromkeys(found))


def _meets(targets: frozenset[Target], gpu: NvidiaGpu, suffix: str, is_ptx: bool) -> bool:
    alike = frozenset(t for t in targets if isinstance(t, NvidiaTarget) and t.suffix == suffix)
    if suffix:
        return any(t.capability == gpu.capability and (t.form == "compute" or not is_ptx) for t in alike)
    return bool(ptx_for(frozenset(alike), gpu))
