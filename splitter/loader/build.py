"""Compiling the loader."""

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.scratch import Scratch, scratch_space
from splitter.base.workers import Workers
from splitter.elf.machines import LOADER_SONAME, MACHINES, Machine

LoaderBuilder = Callable[[Machine, Scratch], bytes]

SOURCE_DIRECTORY = Path(__file__).resolve().parent
# The first release whose loader reads each version of the descriptor.
FIRST_RELEASES = {1: "0.1.0", 2: "0.2.0"}
LIBRARY_FLAGS = ("-shared", "-fPIC", "-fvisibility=hidden", f"-Wl,-soname,{LOADER_SONAME}")
# The loader mostly waits for the kernel, so -O2 would only make every `split` wait longer for the compiler.
_RELEASE_FLAGS = (
    *("-std=gnu11", "-O1", "-pipe", "-s", "-fstack-protector-strong", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2"),
    "-Wl,-z,relro,-z,now,-z,defs,-z,noexecstack,--build-id=sha1",
)


def sources() -> list[Path]:
    """The loader's C files."""
    return sorted(SOURCE_DIRECTORY.glob("*.c"))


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


def ready_loader() -> Path | None:
    """One that is built already, to use in place of a compiler."""
    return Path(name) if (name := os.environ.get("ARCHSPLIT_LOADER")) else None


def build_loader(machine: Machine, scratch: Scratch) -> bytes:
    if ready := ready_loader():
        return ready.read_bytes()
    compiler = find_compiler(machine)
    output = scratch.new_path().absolute()
    # As one unit, so that the headers are read once. Relative names keep archsplit's own place out of the result.
    unit = "".join(f'#include "{path.name}"\n' for path in sources()).encode()
    command = [*compiler, *_RELEASE_FLAGS, *LIBRARY_FLAGS, "-xc", "-", "-o", str(output)]
    environment = {**os.environ, "TMPDIR": str(output.parent), "LC_ALL": "C"}
    # The linker would write this into the loader as its run path.
    environment.pop("LD_RUN_PATH", None)
    result = subprocess.run(
        command, input=unit, cwd=SOURCE_DIRECTORY, env=environment, capture_output=True, check=False
    )
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()
        raise ArchsplitError(f"{compiler[0]} could not build the loader: {' '.join(lines[:3])}")
    return output.read_bytes()


@contextmanager
def building_ahead(workers: Workers) -> Iterator[LoaderBuilder]:
    """Like `build_loader`, but this machine's is begun at once: that takes as long as splitting a gigabyte."""

    def attempt() -> dict[Machine, bytes]:
        # Perhaps only the output's directory is writable. The second try is made there, and says what is wrong.
        with suppress(OSError, ArchsplitError), scratch_space() as scratch:
            return {machine: build_loader(machine, scratch) for machine in filter(_is_native, MACHINES.values())}
        return {}

    with workers.meanwhile(attempt) as built:
        yield lambda machine, scratch: built().get(machine) or build_loader(machine, scratch)


def _is_native(machine: Machine) -> bool:
    return machine.triplet.startswith(f"{platform.machine()}-")
