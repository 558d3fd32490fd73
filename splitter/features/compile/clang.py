"""Commands of clang and hipcc, and of any compiler that only links."""

from collections.abc import Sequence

from splitter.base.resources import shipped
from splitter.base.scratch import Scratch
from splitter.containers.placeholder import as_bundle, as_fatbin
from splitter.features.compile.command import Invocation, Job, chosen_targets, object_of, stable_name, take
from splitter.gpu.devices import AmdGpu
from splitter.gpu.targets import Vendor, parse_target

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
_ONE_SIDE = {"--genco", "--cuda-device-only", "--offload-device-only", "--cuda-host-only", "--offload-host-only"}
_NO_OBJECT = {"-S", "-E", "-M", "-MM", "-fsyntax-only"}
_QUIET = "-Wno-unused-command-line-argument"
_TAKES_A_FILE = {"-o", "-include", "-MF", "-MT", "-MQ", "-Xclang", "-Xlinker"}
_SOURCE_SUFFIXES = (".hip", ".cu", ".cpp", ".cc", ".cxx")
_OTHER_INPUTS = (".o", ".a", ".so", ".c", ".s", ".S")


def rewrite(arguments: list[str], job: Job, is_hipcc: bool, scratch: Scratch) -> list[Invocation]:
    """The commands that build only the job's device code, with the host code of a build for all."""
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

    chosen = chosen_targets(own, job.gpus)
    names = [t.id for t in own if t in chosen] if own else [gpu.name for gpu in job.gpus if isinstance(gpu, AmdGpu)]
    targets = [f"--offload-arch={name}" for name in names or [target.id for target in own[:1]]]
    unwanted = bool(own and not chosen)

    def alone(source: str, options: list[str]) -> Invocation:
        is_object = "-c" in options and not links and not _ONE_SIDE.union(_NO_OBJECT).intersection(options)
        given = [a for a in rest if a.startswith("-cuid=")]
        name = None if given else stable_name(source, rest)
        if is_object and (stub := job.stub(source, rest, [] if unwanted else names, scratch, name)):
            return Invocation([*(f"--target={each}" for each in take(rest, ("--target", "-target"))[0]), *stub])
        cuid = given[-1] if given else f"-cuid={name}"
        command = [a for a in options if a == source or a not in sources] + targets + ([] if given else [cuid])
        promises = job.promises(source, rest, names)
        if "-c" not in options or not (unwanted or promises) or _ONE_SIDE.intersection(options):
            return Invocation(command)
        if _is_relocatable(options):
            return Invocation(command, object_of(source, options) if unwanted else None)
        is_cuda = any(target.vendor is Vendor.NVIDIA for target in own)
        container = scratch.store([as_fatbin(promises) if is_cuda else as_bundle(promises)]).source
        # Without device code the driver passes on neither the container nor the ID.
        passed = ("-fcuda-include-gpubinary", str(container), cuid)
        return Invocation([*command, "--cuda-host-only", _QUIET, *(word for a in passed for word in ("-Xclang", a))])

    if not links or not sources:
        return [alone(source, rest) for source in sources] or [Invocation(rest + targets + script)]
    # One -cuid serves a whole command, so each source needs a command of its own.
    objects = {source: f"{scratch.new_path()}.o" for source in sources}
    options = [a for a in take(rest, ["-o"])[1] if not (a in inputs and a.endswith(_OTHER_INPUTS))]
    invocations = [alone(source, [*options, _QUIET, "-c", "-o", objects[source]]) for source in sources]
    linking = [objects.get(a, a) for a in take(rest, ["-x"])[1] if a != "-xhip"]
    hip_link = [] if is_hipcc else ["--hip-link"]
    return [*invocations, Invocation([*linking, *targets, _QUIET, *hip_link, *script])]


def _is_relocatable(options: Sequence[str]) -> bool:
    """Its device code is linked with that of the other sources, so every shard needs it."""
    return [a for a in options if a in ("-fgpu-rdc", "-fno-gpu-rdc")][-1:] == ["-fgpu-rdc"]
