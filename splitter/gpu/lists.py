"""Lists of GPUs as people paste them from other tools. docs/families.md has the spellings."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from splitter.base.errors import ArchsplitError
from splitter.gpu import tables
from splitter.gpu.devices import Gpu, NvidiaGpu, in_order, parse_gpu
from splitter.gpu.machine import DeviceSource, find_devices
from splitter.gpu.targets import Vendor

_ROCMINFO_NAME = re.compile(r"(?m)^\s*name:[ \t]+(\S*gfx\S+)")
_PYTHON_PAIR = re.compile(r"\(([0-9]+), *([0-9])\)")
_SEPARATORS = re.compile(r"""[,;\s\[\](){}"'\ufeff]+""")
# A variable or an option before its value, and the triple before a target ID.
_PREFIX = re.compile(r"^(?:[\w:-]*=)*(?:amdgcn-amd-amdhsa--)?")
# rocm_agent_enumerator's name for the CPU, and nvcc's words for what code is compiled through.
_FILLER = re.compile(r"gfx000|name:|-gencode|(?:-gencode=)?arch=compute_\w+")
_SUFFIXED = re.compile(r"(?:sm[_-]?|compute_)?[0-9.]+([af])(?:\+ptx|-real|-virtual)?")
_ASKS_THE_TOOLKIT = ("all", "all-major")
NATIVE = "native"
# A list of only such words has no product's name, and is spared the search for one.
_PLAIN_LIST = re.compile(r"(?:gfx[0-9a-f]+|sm_?[0-9]+|[0-9.,;\s])*+")
# Past the tables, but what an older or a later toolkit may call a GPU.
UNLISTED_CAPABILITY = r"2[01]|1[0-9][0-9]"


def _amd_sets() -> Iterator[tuple[str, list[str]]]:
    """TheRock's names: gfx110X, each also with a kind of GPU, as in gfx94X-dcgpu and gfx950-dcgpu."""
    processors = [name for name in tables.AMD_FEATURES if name not in tables.AMD_WITHDRAWN]
    kinds = {
        "": set(processors),
        "-all": set(processors),
        "-dgpu": set(processors) - tables.AMD_INTEGRATED,
        "-igpu": tables.AMD_INTEGRATED,
        "-dcgpu": tables.AMD_DATA_CENTRE,
    }
    for stem in dict.fromkeys(name[:-1] for name in processors):
        for suffix, kind in kinds.items():
            yield f"{stem}x{suffix}", [name for name in processors if name[:-1] == stem and name in kind]
    for name in sorted(tables.AMD_DATA_CENTRE):
        yield f"{name}-dcgpu", [name]
    for major in dict.fromkeys(name[:-2] for name in processors):
        yield major, [name for name in processors if name[:-2] == major]


# The words that stand for several GPUs, and the words that they stand for.
GPU_SETS: Mapping[str, list[str]] = {
    **{name: members for name, members in _amd_sets() if members},
    **tables.AMD_GROUPS,
    **tables.GENERIC_MEMBERS,
    **{name: members.split() for name, members in tables.NVIDIA_NAMES.items()},
}


@dataclass(frozen=True)
class GpuRequest:
    """What one word of a list asks for."""

    word: str
    gpus: tuple[Gpu, ...]
    # Those of them whose PTX is asked for.
    with_ptx: tuple[Gpu, ...] = ()
    # It asks for no compiled code: compute_86 or 86-virtual.
    ptx_only: bool = False

    @property
    def suffix(self) -> str:
        """NVIDIA's `a` or `f`, if the word has one."""
        found = _SUFFIXED.fullmatch(self.word)
        return found[1] if found else ""

    @property
    def is_generic(self) -> bool:
        return self.word in tables.GENERIC_MEMBERS


@dataclass(frozen=True)
class GpuList:
    requests: tuple[GpuRequest, ...]

    def __bool__(self) -> bool:
        return bool(self.requests)

    @property
    def gpus(self) -> list[Gpu]:
        return in_order(gpu for request in self.requests for gpu in request.gpus)

    @property
    def with_ptx(self) -> list[Gpu]:
        return in_order(gpu for request in self.requests for gpu in request.with_ptx)


def list_words(texts: Iterable[str]) -> Iterator[str]:
    """A list's words in lower case, with a GPU for each product, and without what tools print around GPUs."""
    for text in (text.lower() for text in texts):
        if names := _ROCMINFO_NAME.findall(text):
            # rocminfo also lists the generic target that each GPU can run, which is no other GPU.
            text = " ".join(name for name in names if "-generic" not in name)
        for gpu, pattern in () if _PLAIN_LIST.fullmatch(text) else tables.PRODUCT_PATTERNS.items():
            text = re.sub(pattern, gpu, text)
        for word in _SEPARATORS.split(_PYTHON_PAIR.sub(r"\1.\2", text)):
            if not _FILLER.fullmatch(word) and (bare := _PREFIX.sub("", word)):
                yield bare


def parse_list(texts: Iterable[str]) -> GpuList:
    return GpuList(tuple(map(_request, list_words(texts))))


def required_list(texts: Iterable[str]) -> GpuList:
    """Like `parse_list`, for one that may not be empty."""
    if listed := parse_list(texts):
        return listed
    raise ArchsplitError("--gpu names no GPU")


def members_of(name: str) -> list[str] | None:
    """The words that a word for several GPUs stands for. None for any other."""
    return _native_gpus() if name == NATIVE else GPU_SETS.get(name)


def _native_gpus() -> list[str]:
    """With both names of one that poses as another. An AMD GPU that its driver does not offer for compute is none."""
    devices = [d for d in find_devices() if d.gpu or (d.vendor, d.evidence) != (Vendor.AMD, DeviceSource.PCI_ID)]
    if unknown := [device.description for device in devices if not device.gpu]:
        raise ArchsplitError(f"'{NATIVE}' includes a GPU that cannot be identified: {unknown[0]}", "name the GPUs")
    if not devices:
        raise ArchsplitError(f"'{NATIVE}' stands for this machine's GPUs, and it has none", "name the GPUs themselves")
    return [gpu.name for gpu in in_order(gpu for each in devices for gpu in (each.gpu, each.hardware) if gpu)]


def _request(word: str) -> GpuRequest:
    if word in _ASKS_THE_TOOLKIT:
        raise ArchsplitError(f"'{word}' means other GPUs to each toolkit and machine", "name the GPUs themselves")
    name, ending = re.split(r"(?=:|\+ptx$|$)", word, maxsplit=1)
    named = members_of(name)
    members = [_with_ending(member, ending) for member in named] if named else [word]
    gpus = {member: _real_gpu(member) for member in members}
    ptx_only = word.startswith("compute_") or word.endswith("-virtual")
    with_ptx = tuple(gpu for member, gpu in gpus.items() if ptx_only or member.endswith("+ptx"))
    return GpuRequest(name if named else word, tuple(gpus.values()), with_ptx, ptx_only)


def _with_ending(member: str, ending: str) -> str:
    """A set may have both vendors' GPUs, and only NVIDIA's have PTX."""
    return member if ending == "+ptx" and (member.startswith("gfx") or member.endswith(ending)) else member + ending


def _real_gpu(word: str) -> Gpu:
    if _is_amd_number(word):
        raise ArchsplitError(f"'{word}' names no GPU", f"for AMD's, write gfx{word}")
    gpu = parse_gpu(word)
    if isinstance(gpu, NvidiaGpu) and gpu.capability not in tables.CAPABILITIES:
        is_plausible = re.fullmatch(UNLISTED_CAPABILITY, str(gpu.capability))
        if not is_plausible:
            raise ArchsplitError(f"'{word}' names no GPU", "write it like gfx1030, sm_86 or 8.6")
        if word[0].isdigit():
            raise ArchsplitError(f"'{word}' names no GPU that archsplit knows", f"if there is one, write {gpu.name}")
    return gpu


def _is_amd_number(word: str) -> bool:
    # 90a is NVIDIA's too, in CMake's lists.
    return word != "90a" and f"gfx{word}" in tables.AMD_FEATURES
