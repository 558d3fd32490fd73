"""Commands of nvcc."""

import re

from splitter.base.errors import ArchsplitError
from splitter.base.resources import shipped
from splitter.base.scratch import Scratch
from splitter.containers.placeholder import as_fatbin
from splitter.features.compile.command import Invocation, Job, chosen_targets, object_of, stable_name, take
from splitter.gpu.targets import NvidiaTarget, Target, parse_target

_COMPILES = {"-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"}
_RELOCATABLE = {"-dc", "--device-c"}
_NO_LINK = re.compile(
    r"--?(E|M|MM|ptx|cubin|fatbin|cuda|ltoir|optix-ir|lib|dlink|device-link|preprocess|r|V|version|h|help)"
)


def rewrite(arguments: list[str], job: Job, usage: str, scratch: Scratch) -> list[Invocation]:
    """The commands that build only the job's device code. `usage` says which options this nvcc has."""
    pairs, rest = _code_pairs(arguments)
    chosen = chosen_targets((code for _, code in pairs), job.gpus)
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
    if sources and "--frandom-seed" in usage and not take(rest, ["-frandom-seed", "--frandom-seed"])[0]:
        added.append(f"-frandom-seed=0x{stable_name(sources[0], rest)[:7]}")
    compiles = bool(_COMPILES.intersection(rest))
    if not compiles and not any(map(_NO_LINK.fullmatch, rest)):
        added += ["-Xlinker", f"--script={shipped('features/compile/last.ld')}"]
    if not pairs or not compiles or len(sources) != 1:
        return [Invocation(rest + added)]
    output, names = object_of(sources[0], rest), sorted(target.id for target in chosen)
    if stub := job.stub(sources[0], rest, names, scratch):
        return [Invocation([*(f"-ccbin={each}" for each in take(rest, ("-ccbin", "--compiler-bindir"))[0]), *stub])]
    # Relocatable code is linked with that of the other sources, so every shard needs it.
    if _RELOCATABLE.intersection(rest) or take(rest, ["-rdc", "--relocatable-device-code"])[0][-1:] == ["true"]:
        return [Invocation(rest + added, None if chosen else output)]
    promises = job.promises(sources[0], rest, names)
    if chosen and not promises:
        return [Invocation(rest + added)]
    # The device's front end must run, because it writes the host's stubs.
    added += ["-fdevice-syntax-only"] if "--fdevice-syntax-only" in usage else []
    return [Invocation(rest + added, output, as_fatbin(promises))]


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
