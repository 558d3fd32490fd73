"""Commands of clang and hipcc, and of any compiler that only links."""

from collections.abc import Sequence
from pathlib import Path

from splitter.base.resources import shipped
from splitter.features.compile.command import Invocation, chosen_targets, object_of, stable_name, take
from splitter.gpu.devices import AmdGpu, Gpu
from splitter.gpu.targets import parse_target

_TARGET_OPTIONS = ("--offload-arch", "--cuda-gpu-arch", "--amdgpu-target")
_NO_LINK = {
    "-c",
    "-S",
    "-E",
    "-M",
    "-MM",
    "-r",
    "-fsyntax-only",
    "--genco",
    "--cuda-device-only",
    "--offload-device-only",
}
_TAKES_A_FILE = {"-o", "-include", "-MF", "-MT", "-MQ", "-Xclang", "-Xlinker"}
_SOURCE_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx")
_OTHER_INPUTS = (".o", ".a", ".so", ".c", ".s", ".S")


def rewrite(arguments: list[str], gpus: Sequence[Gpu], is_hipcc: bool, directory: Path) -> list[Invocation]:
    """`directory` is for the objects of a command that compiles several sources and links them."""
    lists, rest = take(arguments, _TARGET_OPTIONS)
    own = list(dict.fromkeys(parse_target(name) for value in lists for name in value.split(",") if name))
    inputs = [
        a for before, a in zip(["", *rest], rest, strict=False) if not a.startswith("-") and before not in _TAKES_A_FILE
    ]
    sources = [name for name in inputs if name.endswith(_SOURCE_SUFFIXES)]
    is_hip = (
        is_hipcc
        or bool(own)
        or "hip" in take(rest, ["-x"])[0]
        or "-xhip" in rest
        or any(s.endswith(".hip") for s in sources)
    )
    links = not _NO_LINK.intersection(rest) and any(name.endswith(_SOURCE_SUFFIXES + _OTHER_INPUTS) for name in inputs)
    # Only GNU ld and lld can insert into their own script.
    can_insert = not {"-fuse-ld=gold", "-fuse-ld=mold"}.intersection(rest)
    script = [f"-Wl,-T,{shipped('features/compile/last.ld')}"] if links and can_insert else []
    if not is_hip:
        return [Invocation(rest + script)]

    chosen = chosen_targets(own, gpus)
    names = [t.id for t in own if t in chosen] if own else [gpu.name for gpu in gpus if isinstance(gpu, AmdGpu)]
    targets = [f"--offload-arch={name}" for name in names or [target.id for target in own[:1]]]
    unwanted = bool(own and not chosen)

    def identified(source: str) -> list[str]:
        return [] if any(a.startswith("-cuid=") for a in rest) else [f"-cuid={stable_name(source, rest)}"]

    def alone(source: str, options: list[str]) -> Invocation:
        command = [a for a in options if a == source or a not in sources] + targets + identified(source)
        return Invocation(command, object_of(source, options) if unwanted and "-c" in options else None)

    if not links or not sources:
        return [alone(source, rest) for source in sources] or [Invocation(rest + targets + script)]
    # One -cuid serves a whole command, so each source needs a command of its own.
    objects = {source: str(directory / f"{number}.o") for number, source in enumerate(sources)}
    quiet = "-Wno-unused-command-line-argument"
    options = [a for a in take(rest, ["-o"])[1] if not (a in inputs and a.endswith(_OTHER_INPUTS))]
    invocations = [alone(source, [*options, quiet, "-c", "-o", objects[source]]) for source in sources]
    linking = [objects.get(a, a) for a in take(rest, ["-x"])[1] if a != "-xhip"]
    hip_link = [] if is_hipcc else ["--hip-link"]
    return [*invocations, Invocation([*linking, *targets, quiet, *hip_link, *script])]
