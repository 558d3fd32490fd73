"""What a user of each GPU gets of the split packages, worked out from the index."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from debian.debian_support import Version

from splitter.base.limits import KIB
from splitter.features.repo.state import FatSize, SourceBuild
from splitter.features.system.selection import select_gpu
from splitter.formats.deb.control import FAMILY_FIELD, GPUS_FIELD, PACKAGE_FIELD
from splitter.gpu.devices import Gpu, in_order, parse_gpus

_Entry = Mapping[str, str]


@dataclass(frozen=True)
class Saving:
    """What GPUs that get the same packages download and install, of all split packages together."""

    gpus: Sequence[Gpu]
    download: int
    installed: int
    # The packages that have code for other GPUs of the vendor, and none for these.
    without_code: Sequence[str]


def _newest(builds: Iterable[SourceBuild]) -> dict[str, SourceBuild]:
    """The build of each split package. Several suites may have one, and a machine installs only one."""
    pairs = ((name, build) for build in builds for name in build.split)
    return dict(sorted(pairs, key=lambda pair: Version(pair[1].originals[pair[0]])))


def fat_size(builds: Iterable[SourceBuild]) -> FatSize:
    sizes = [build.split[name] for name, build in _newest(builds).items()]
    return FatSize(sum(size.download for size in sizes), sum(size.installed for size in sizes))


def savings(builds: Sequence[SourceBuild]) -> list[Saving]:
    newest = _newest(builds)
    entries = [
        entry
        for name, build in newest.items()
        for entry in build.entries
        if entry.get(PACKAGE_FIELD, entry["Package"]) == name
    ]
    shared = [entry for entry in entries if FAMILY_FIELD not in entry]
    families = [(entry, parse_gpus([entry.get(GPUS_FIELD, "")])) for entry in entries if FAMILY_FIELD in entry]
    served: dict[str, set[Gpu]] = defaultdict(set)
    for entry, gpus in families:
        if entry[PACKAGE_FIELD] not in newest[entry[PACKAGE_FIELD]].optional:
            served[entry[PACKAGE_FIELD]].update(gpus)

    alike: dict[tuple[int, int, tuple[str, ...]], list[Gpu]] = defaultdict(list)
    for gpu in in_order(gpu for _, gpus in families for gpu in gpus):
        selection = select_gpu(gpu)
        own = [*shared, *(entry for entry, gpus in families if selection.wants(entry[FAMILY_FIELD], gpus))]
        lacking = sorted(name for name, gpus in served.items() if gpu not in gpus and type(gpu) in map(type, gpus))
        alike[_total(own, "Size"), KIB * _total(own, "Installed-Size"), tuple(lacking)].append(gpu)
    return [Saving(gpus, *sizes) for sizes, gpus in alike.items()]


def _total(entries: Iterable[_Entry], field: str) -> int:
    return sum(int(entry[field]) for entry in entries)
