"""`archsplit compile`: running a compiler for chosen GPUs, with the host's view of the target list unchanged."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.files import concatenate
from splitter.base.scratch import Scratch, scratch_space
from splitter.base.span import Span, Stamp
from splitter.features.compile import clang, nvcc
from splitter.features.compile.balance import read_owners
from splitter.features.compile.command import Job, expand, parse_shard, with_output_apart
from splitter.gpu.lists import required_list

_OTHER_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc")
# Well below the kernel's limit on a command.
_LONGEST_COMMAND = 1 << 20


def run_compiler(
    command: Sequence[str], gpu_names: Sequence[str], shard: str | None, skips_others: bool, balance: Path | None
) -> int:
    """Runs the compiler for those GPUs and that shard, and returns its exit status."""
    if shard is None and (skips_others or balance):
        raise ArchsplitError(f"{'--skip-others' if skips_others else '--balance'} needs --shard")
    own, shards = parse_shard("1/1" if shard is None else shard)
    job = Job(required_list(gpu_names).gpus, own, shards, skips_others, read_owners(balance, shards) if balance else {})
    start = next((n for n, word in enumerate(command) if os.path.basename(word) not in _OTHER_LAUNCHERS), 0) + 1
    program, name = list(command[:start]), os.path.basename(command[start - 1])
    arguments = with_output_apart(expand(command[start:]))
    with scratch_space() as scratch:
        if "nvcc" in name:
            usage = subprocess.run([command[start - 1], "--help"], capture_output=True, check=False).stdout
            invocations = nvcc.rewrite(arguments, job, os.fsdecode(usage), scratch)
        else:
            invocations = clang.rewrite(arguments, job, "hipcc" in name, scratch)
        for invocation in invocations:
            words = invocation.arguments
            if sum(map(len, words)) > _LONGEST_COMMAND:
                file = scratch.store([os.fsencode(shlex.join(words))]).source
                words = [f"--options-file={file!s}" if "nvcc" in name else f"@{file!s}"]
            before = _last_change(invocation.to_empty)
            if status := subprocess.run([*program, *words], check=False).returncode:
                return status if status > 0 else 128 - status
            # With -fsyntax-only or --dryrun, the file of that name is not the compiler's.
            if invocation.to_empty and _last_change(invocation.to_empty) not in (None, before):
                _remove_code(invocation.to_empty, invocation.placeholder, scratch)
    return 0


def _last_change(path: Path | None) -> Stamp | None:
    return Span.of_file(path).stamp if path and path.is_file() else None


def _remove_code(path: Path, placeholder: bytes | None, scratch: Scratch) -> None:
    """The host code must still register a container, so that it is the same as in the builds that fill it."""
    from splitter.elf.compact import compact_object  # These are slow to import, and few compilations need them.
    from splitter.features.prune.file import Pruner
    from splitter.scan.classify import classify_bytes

    inventory = classify_bytes(Span.of_file(path)).require_sound()
    if not inventory or not inventory.host or not inventory.host.gpu_sections:
        return
    if placeholder is None:
        parts = [Pruner([], scratch).prune(inventory)]
    else:
        gpu = inventory.host.gpu_sections[0]
        parts = list(
            compact_object(inventory.host.elf, gpu, {at: [Span.of_bytes(placeholder)] for at in gpu.containers}).spans()
        )
    # A new file, because the old one may be a hard link into ccache's store.
    with scratch_space(path.resolve().parent) as beside:
        emptied = beside.new_path()
        concatenate(emptied, parts)
        emptied.replace(path.resolve())
