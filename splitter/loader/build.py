"""Getting the loader: one that is built already, or else from a compiler."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.elf.machines import LOADER_SONAME, Machine
from splitter.elf.reader import MAGIC, Elf
from splitter.loader import recipe

# The first release whose loader reads each version of the descriptor.
FIRST_RELEASES = {1: "0.1.0", 2: "0.2.0"}


def find_compiler(machine: Machine) -> list[str]:
    """The command that compiles for that machine. Raises if there is none."""
    cross = f"{machine.triplet}-gcc"
    native = _is_native(machine)
    choices = [_chosen_compiler(), ["cc"], ["gcc"], ["clang"], [cross]] if native else [[cross]]
    for command in choices:
        if command and shutil.which(command[0]):
            return command
    package = "gcc" if native else f"gcc-{machine.triplet.replace('_', '-')}"
    raise ArchsplitError(
        f"no C compiler for {machine.debian_name} was found, and the loader needs one",
        f"install {package} and its C library's headers, or pass --no-loader if the distribution has libarchsplit1",
    )


def _chosen_compiler() -> list[str]:
    text = os.environ.get("CC", "")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArchsplitError(f"CC is not a command: {text}: {str(error).lower()}") from error


def ready_loader(machine: Machine) -> Path | None:
    """One that the user names, or else the one that the wheel carries, unless the user has chosen a compiler."""
    if name := os.environ.get("ARCHSPLIT_LOADER"):
        return Path(name)
    if _is_native(machine) and any(map(shutil.which, _chosen_compiler()[:1])):
        return None
    carrier = importlib.util.find_spec(recipe.CARRIER)
    places = carrier.submodule_search_locations or () if carrier else ()
    return next(
        (file for place in places if (file := Path(place, recipe.carried_name(machine.triplet))).exists()), None
    )


def require_loader(machine: Machine) -> None:
    """Raises before any long work, if `build_loader` would lack a compiler."""
    if not ready_loader(machine):
        find_compiler(machine)


def build_loader(machine: Machine, scratch: Scratch) -> bytes:
    if ready := ready_loader(machine):
        if not _is_for(loader := ready.read_bytes(), machine):
            raise BadInputError(str(ready), f"ARCHSPLIT_LOADER is no loader for {machine.debian_name}")
        return loader
    compiler = find_compiler(machine)
    if not _is_for(loader := _compiled(compiler, scratch), machine):
        raise ArchsplitError(f"{compiler[0]} does not build for {machine.debian_name}", "set CC to one that does")
    return loader


def _is_for(loader: bytes, machine: Machine) -> bool:
    return loader.startswith(MAGIC) and Elf(Span.of_bytes(loader, LOADER_SONAME)).machine == machine


def _compiled(compiler: list[str], scratch: Scratch) -> bytes:
    output, unit = scratch.new_path().absolute(), recipe.as_one_unit()
    command = [*compiler, *recipe.RELEASE_FLAGS, *recipe.LIBRARY_FLAGS, "-xc", "-", "-o", str(output)]
    environment = {**os.environ, "TMPDIR": str(output.parent), "LC_ALL": "C"}
    # The linker would write this into the loader as its run path.
    environment.pop("LD_RUN_PATH", None)
    result = subprocess.run(
        command, input=unit, cwd=recipe.SOURCE_DIRECTORY, env=environment, capture_output=True, check=False
    )
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()
        raise ArchsplitError(f"{compiler[0]} could not build the loader: {' '.join(lines[:3])}")
    return output.read_bytes()


def _is_native(machine: Machine) -> bool:
    return machine.triplet.startswith(f"{platform.machine()}-")
