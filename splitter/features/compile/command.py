"""What compilers' commands have in common."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.files import write_file
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.base.text import read_text
from splitter.containers.placeholder import ANY_TARGET, STUB_SECTION, ShardPromise, as_note
from splitter.features.compile.balance import owner_of
from splitter.gpu.devices import Gpu, gpus_named_by
from splitter.gpu.picks import candidates, fits
from splitter.gpu.targets import Target

_DEEPEST_NESTING = 16
# Not the other options of clang and nvcc that start like it.
_JOINED_OUTPUT = re.compile(r"-o(?!$|=|(?:bject|bject-file-name|bjtemp|dir|ptix-ir|pt-info|ptf)(?:=|$)|bjcmt-)")
# In Nix each job has another prefix, which a macro may name.
_STORE_HASH = re.compile(rb"/[0-9a-z]{32}-")
# An archive's member that nothing needs is never linked. Linked directly, this stops the linker, which names the cause.
_STUB = """
__attribute__((used, section("%s"))) static const char note[] = "%s";
__attribute__((visibility("hidden"))) void archsplit_skip_others_is_only_for_static_archives(void);
__attribute__((constructor)) static void refuse(void) { archsplit_skip_others_is_only_for_static_archives(); }
"""
_NVCC_FILE_OPTIONS = ("--options-file", "-optf")


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    # An object whose code is not this job's, and is to be taken out of it.
    to_empty: Path | None = None
    # What takes the place of each of its containers. None keeps them, without their entries.
    placeholder: bytes | None = None


@dataclass(frozen=True)
class Job:
    """What one build makes device code for: some GPUs, and one of several shares of the sources."""

    gpus: Sequence[Gpu]
    shard: int = 1
    shards: int = 1
    # Another shard's source gets a stub in place of its object file.
    skips_others: bool = False
    # The shards of some object files, by path. Those of the others follow from their sources.
    owners: Mapping[str, int] = field(default_factory=dict)

    def stub(
        self, source: str, arguments: Sequence[str], targets: Sequence[str], scratch: Scratch, cuid: str | None = None
    ) -> list[str] | None:
        """The arguments with which a compiler makes the stub, if the source is to be skipped."""
        promises = self.promises(source, arguments, targets or [ANY_TARGET]) if self.skips_others else []
        if not promises:
            return None
        write_file(
            file := scratch.new_path().with_suffix(".c"), [(_STUB % (STUB_SECTION, as_note(promises, cuid))).encode()]
        )
        output = object_of(source, arguments)
        # A build tool may insist on the file in which the compiler lists what it has read.
        for listing in take(arguments, ("-MF", "--dependency-output"))[0][-1:]:
            target = take(arguments, ("-MT", "--dependency-target-name"))[0] or [str(output)]
            words = (word.replace(" ", "\\ ") for word in (f"{target[-1]}:", os.path.abspath(source)))
            Path(listing).write_bytes(os.fsencode(" ".join(words) + "\n"))
        return ["-x", "c", "-c", str(file), "-o", str(output)]

    def promises(self, source: str, arguments: Sequence[str], targets: Iterable[str]) -> list[ShardPromise]:
        """What stands for the code that another shard builds. Empty if the source is this shard's."""
        owner = owner_of(object_of(source, arguments), self.owners)
        owner = owner or int(stable_name(source, arguments), 16) % self.shards + 1
        return [ShardPromise(owner, self.shards, target) for target in targets if owner != self.shard]


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ArchsplitError(f"--shard must be I/N, with I from 1 to N, not '{text}'")
    return int(found[1]), int(found[2])


def expand(arguments: Sequence[str], depth: int = 0) -> list[str]:
    """Puts the contents of response files in their place."""
    expanded: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        option, _, value = argument.partition("=")
        if option in _NVCC_FILE_OPTIONS:
            files = (value or next(remaining, "")).split(",")
        elif argument.startswith("@") and os.path.isfile(argument[1:]):
            files = [argument[1:]]
        else:
            expanded.append(argument)
            continue
        for file in files:
            if depth == _DEEPEST_NESTING:
                raise BadInputError(file, "response files include each other without end")
            try:
                expanded += expand(shlex.split(read_text(Span.of_file(Path(file)), keep_bytes=True)), depth + 1)
            except ValueError as error:
                raise BadInputError(file, f"cannot read the response file: {error}") from error
    return expanded


def take(arguments: Sequence[str], names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The values of an option, written `NAME=VALUE` or `NAME VALUE`, and the other arguments."""
    names, values, rest = tuple(names), [], []
    remaining = iter(arguments)
    for argument in remaining:
        option, equals, value = argument.partition("=")
        if option in names:
            values.append(value if equals else next(remaining, ""))
        else:
            rest.append(argument)
    return values, rest


def with_output_apart(arguments: Sequence[str]) -> list[str]:
    """Writes `-oFILE` as `-o FILE`."""
    words = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        is_passed_on = before.startswith("-X") or before in ("-mllvm", "-o")
        is_joined = not is_passed_on and _JOINED_OUTPUT.match(argument)
        words += ["-o", argument[2:]] if is_joined else [argument]
    return words


def chosen_targets(targets: Iterable[Target], gpus: Sequence[Gpu]) -> set[Target]:
    """What the GPUs would pick from these, and their own PTX, so that no target is left to no build."""
    own, tags = frozenset(targets), {gpu.tag for gpu in gpus}
    picked = {target for gpu in gpus for target in candidates(own, gpu) if fits([target], gpu)}
    return picked | {t for t in own if t.id.startswith(("compute", "lto")) and gpus_named_by(t)[0].tag in tags}


def stable_name(source: str, arguments: Sequence[str]) -> str:
    """The same in every build directory, and different for each source file and each set of macros."""
    path = Path(source)
    content = hashlib.sha256(_STORE_HASH.sub(b"/", path.read_bytes())).hexdigest() if path.is_file() else ""
    macros = [b if a == "-D" else a for a, b in zip(arguments, [*arguments[1:], ""], strict=True) if a.startswith("-D")]
    place = path.resolve()
    name = place.relative_to(Path.cwd()) if place.is_relative_to(Path.cwd()) else Path(*place.parts[-2:])
    text = os.fsencode("\0".join([str(name), content, *macros]))
    return hashlib.sha256(_STORE_HASH.sub(b"/", text)).hexdigest()[:16]


def object_of(source: str, arguments: Sequence[str]) -> Path:
    """The file that the compiler will write for that source."""
    outputs, _ = take(arguments, ("-o", "--output", "--output-file"))
    directories, _ = take(arguments, ("-odir", "--output-directory"))
    return Path(outputs[-1]) if outputs else Path(*directories[-1:], Path(source).with_suffix(".o").name)
