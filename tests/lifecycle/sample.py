"""What the lifecycle suite installs: a library and per-GPU data files, both of which differ in every release."""

from dataclasses import dataclass
from functools import cache

from tests.support import build, formats, mirror
from tests.support.loading import hip_picks
from tests.support.shell import LIBDIR

# Each is in a family of its own, however they are grouped.
GPUS = ("gfx900", "gfx1030", "gfx803")
SONAME = "libsample.so.1"


@dataclass(frozen=True, order=True)
class Release:
    number: int
    # "ordinary", "security" or "rebuild". Each format spells the version in its own way.
    kind: str
    # How its families are grouped once it is split.
    by: str

    @property
    def library(self):
        runtime = mirror.with_dependencies("bookworm", "libamdhip64-5") / LIBDIR / "libamdhip64.so.5"
        return build.link(build.hip_object("scale", " ".join(GPUS), f"-DTABLE_SIZE={2048 + self.number}"), runtime)

    def data(self, gpu):
        return f"the data of {gpu} in release {self.number}.".encode()

    def files(self, directory):
        return {f"{directory}/{SONAME}": self.library} | {f"{directory}/{data_path(g)}": self.data(g) for g in GPUS}


RELEASES = (
    Release(0, "ordinary", "family"),
    Release(1, "security", "family"),
    Release(2, "rebuild", "target"),
    Release(3, "ordinary", "family"),
)


def data_path(gpu):
    """From the library's directory."""
    return f"rocblas/library/TensileLibrary_lazy_{gpu}.dat"


@cache
def fat_picks(release, gpu):
    return hip_picks("5.2", release.library, gpu).picks


@cache
def traces(release, gpu):
    """Bytes that are in a file only if it holds that GPU's code or data, of that release."""
    entries = formats.bundle_entries(formats.section_bytes(release.library, ".hip_fatbin"))
    return entries[formats.hip_id(gpu)], release.data(gpu)
