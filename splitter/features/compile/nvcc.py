"""Commands of nvcc."""

import re
from collections.abc import Sequence

from splitter.base.errors import ArchsplitError
from splitter.base.resources import shipped
from splitter.features.compile.command import Invocation, chosen_targets, object_of, stable_name, take
from splitter.gpu.devices import Gpu
from splitter.gpu.targets import NvidiaTarget, Target, parse_target

_COMPILES = {"-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"}
_NO_LINK = re.compile(
    r"--?(E|M|MM|ptx|cubin|fatbin|cuda|ltoir|optix-ir|lib|dlink|device-link|preprocess|r|V|version|h|help)"
)


def rewrite(arguments: list[str], gpus: Sequence[Gpu], has_random_seed: bool) -> list[Invocation]:
    """The commands that build only those GPUs' code, with the host code of a build for all."""
    pairs, rest = _code_pairs(arguments)
    chosen = chosen_targets((code for _, code in pairs), gpus)
    kept = [pair for pair in pairs if pair[1] in chosen] or pairs[:1]
    added = [f"-gencode=arch={virtual.id},code={code.id}" for virtual, code in kept]

    as_cuda = "cu" in take(rest, ["-x", "--x"])[0]
    suffixes = (".cu", ".cpp", ".cc", ".cxx", ".c") if as_cuda else (".cu",)
    sources = [
        a for before, a in zip(["", *rest], rest, strict=False) if a.endswith(suffixes) and before not in ("-o", "-MT")
    ]
    if sources and pairs:
        numbers = sorted({10 * virtual.capability for virtual, _ in pairs})
        # nvcc divides the values of an option at commas that are not escaped.
        added += [
            "-include",
            str(shipped("features/compile/arch_list.h")),
            "-DARCHSPLIT_ARCH_LIST=" + "\\,".join(map(str, numbers)),
        ]
    if sources and has_random_seed and not take(rest, ["-frandom-seed", "--frandom-seed"])[0]:
        added.append(f"-frandom-seed=0x{stable_name(sources[0], rest)[:7]}")
    compiles = bool(_COMPILES.intersection(rest))
    if not compiles and not any(map(_NO_LINK.fullmatch, rest)):
        added += ["-Xlinker", f"--script={shipped('features/compile/last.ld')}"]
    unwanted = pairs and not chosen and compiles and len(sources) == 1
    return [Invocation(rest + added, object_of(sources[0], rest) if unwanted else None)]


def _code_pairs(arguments: list[str]) -> tuple[list[tuple[NvidiaTarget, Target]], list[str]]:
    """Each target with the virtual architecture that it is built from, and the other arguments."""
    specifications, rest = take(arguments, ["-gencode", "--generate-code"])
    architectures, rest = take(rest, ["-arch", "--gpu-architecture"])
    codes, rest = take(rest, ["-code", "--gpu-code"])
    for name in architectures[-1:]:
        virtual = name.replace("sm_", "compute_").replace("lto_", "compute_")
        if not codes and name.startswith("sm") and name[-1] in "af":
            # -arch=sm_90a also gives the PTX of plain compute_90.
            plain = virtual.rstrip("af")
            specifications.append(f"arch={plain},code={plain}")
        specifications.append(f"arch={virtual},code={','.join(codes or [name, virtual])}")
    pairs = []
    for specification in specifications:
        found = re.fullmatch(r"arch=([^,]+),code=(.+)", re.sub(r"[\[\]\"\\ ]", "", specification))
        source = parse_target(found[1]) if found else None
        if not found or not isinstance(source, NvidiaTarget):
            raise ArchsplitError(
                f"cannot tell the targets of '{specification}'", "list them, in place of `all` or `native`"
            )
        pairs += [(source, parse_target(code)) for code in found[2].split(",")]
    return list(dict.fromkeys(pairs)), rest
