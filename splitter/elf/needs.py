"""The GPU libraries that a host file links, or is likely to open by name."""

import re
from dataclasses import dataclass

from splitter.elf.host import data_spans
from splitter.elf.reader import Elf

_NAMES = (
    r"amdhip64|amd_comgr|hsa-runtime64|hip(?:rtc|blas|fft|rand|solver|sparse|tensor)\w*|rccl|MIOpen\w*|migraphx\w*"
    r"|roc(?:alution|blas|fft|rand|solver|sparse|tx|tracer|profiler|m_smi|decode|jpeg)\w*|aotriton\w*"
    r"|cuda|cudart|cu(?:blas|dnn|dss|fft|file|pti|rand|solver|sparse|tensor)\w*|nccl|npp[a-z]*|nvidia-[a-z-]+"
    r"|nv(?:rtc|rtc-builtins|JitLink|jpeg|blas|vm|ToolsExt|infer|cuvid|fatbin|shmem)\w*"
)
_LIBRARY = re.compile(rf"lib(?:{_NAMES})(?:\.so(?:\.[0-9]+)*|(?=\.\0)|(?=\0)|$)", re.ASCII)
_COMPILERS = ("libhiprtc", "libnvrtc", "libnvJitLink", "libnvvm", "libamd_comgr")
# Before ROCm 5.3 hipRTC was part of the runtime, so only the symbol shows it.
_COMPILER_SYMBOLS = (b"hiprtcCompileProgram\0", b"nvrtcCompileProgram\0")


@dataclass(frozen=True)
class Needs:
    """The GPU libraries that a file links, and those whose names are only among its strings."""

    linked: list[str]
    likely: list[str]
    compiles_at_run_time: bool


def gpu_needs(elf: Elf) -> Needs:
    linked = [name for name in elf.needed if _LIBRARY.fullmatch(name)]
    named = set()
    for _, span in data_spans(elf):
        for position in span.find_all([b"lib"]):
            if found := _LIBRARY.match(span.after(position).head(64).decode("latin-1")):
                named.add(found[0])
    present = {_stem(name) for name in (*linked, elf.soname or "")}
    likely = sorted(name for name in named if _stem(name) not in present)
    compiles = any(_stem(name) in _COMPILERS for name in (*linked, *likely))
    return Needs(linked, likely, compiles or any(symbol in elf.dynamic_strings for symbol in _COMPILER_SYMBOLS))


def _stem(name: str) -> str:
    return name.partition(".so")[0]
