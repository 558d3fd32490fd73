"""Installing split trees, and seeing what a runtime gets from them."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.support import build, formats, mirror
from tests.support.packages import files_of
from tests.support.shell import archsplit, run

HIP_RUNTIMES = {
    "5.2": ("bookworm", "libamdhip64-5"),
    "5.7": ("trixie", "libamdhip64-5"),
    "6.4": ("sid", "libamdhip64-6"),
    "7.2": ("experimental", "libamdhip64-7"),
}
QEMU = ["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"]
# No test may depend on the GPUs of the machine that it runs on.
NO_GPUS = {"ARCHSPLIT_SYSFS": "/nonexistent"}


def split_trees(source, output, *options):
    archsplit("split", source, "-o", output, "--format", "tree", "--no-loader", *options)
    return output


def families_of(trees):
    common = min(trees.iterdir(), key=lambda path: len(path.name)).name
    return {path.name.removeprefix(f"{common}-") for path in trees.glob(f"{common}-*")} - {"all"}


def install(trees, root, families=None):
    """Copies the common tree and some families over each other. Returns the path of the split file."""
    common = min(trees.iterdir(), key=lambda path: len(path.name))
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    for tree in [
        common,
        *(trees / f"{common.name}-{f}" for f in (families_of(trees) if families is None else families)),
    ]:
        run("cp", "-a", f"{tree}/.", root)
    name = next(root.glob("usr/lib/*/archsplit/*/record")).parent.name.rpartition("-")[0]
    return next(path for path in root.rglob(name) if not path.is_symlink())


def execute(*command, arch="amd64", sanitized=False, env=None, libraries=(), **options):
    """Runs a program on the mock runtime. The result's `containers` are those that it registered."""
    with tempfile.TemporaryDirectory() as dump:
        search_path = ":".join(map(str, [build.loader(arch, sanitized).parent, *libraries]))
        environment = {"DUMP_DIR": dump, "LD_LIBRARY_PATH": search_path, **NO_GPUS, **(env or {})}
        result = run(*(QEMU if arch == "arm64" else ()), *command, env=environment, **options)
        result.containers = [path.read_bytes() for path in sorted(Path(dump).iterdir())]
    return result


def load(library, *arguments, arch="amd64", sanitized=False, **options):
    return execute(build.opener(arch, sanitized), *arguments, library, arch=arch, sanitized=sanitized, **options)


def load_cuda(library, *arguments, section=".nvFatBinSegment", **options):
    address, _, size = formats.section_place(library, section)
    return load(library, "-w", f"{address},{size // 24}", *arguments, **options)


def load_cublas(library):
    # cuBLASLt is four times the size, and loading cuBLAS calls none of it.
    names = run("nm", "-D", "--undefined-only", library).stdout.split()
    stubs = "".join(f"void {name.partition('@')[0]}(void) {{}}\n" for name in names if "@libcublasLt" in name)
    with open("versions", "w") as script:
        script.write("libcublasLt.so.12 { global: *; };")
    run("gcc", "-shared", "-xc", "-", "-Wl,--version-script=versions", "-o", "libcublasLt.so.12", input=stubs)
    return load_cuda(library, libraries=["."]).containers


def pack_pages_of_two_processes(library):
    """Both read all of the library's code and stay. Returns the KiB of packs that the first shares, and does not."""
    with ExitStack() as stack:
        processes = []
        for _ in range(2):
            dump = stack.enter_context(tempfile.TemporaryDirectory(dir="."))
            environment = {"DUMP_DIR": dump, "LD_LIBRARY_PATH": build.loader().parent, **NO_GPUS}
            command, pipe = [build.opener(), "-p", library], subprocess.PIPE
            processes.append(stack.enter_context(subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe)))
            processes[-1].stdout.read()
        smaps = Path(f"/proc/{processes[0].pid}/smaps").read_text()
    packs = "".join(re.findall(r"\.pack\n((?:[A-Z].*\n)+)", smaps))
    return [sum(map(int, re.findall(rf"{kind}_(?:Clean|Dirty): +(\d+)", packs))) for kind in ("Shared", "Private")]


def bundles(result):
    return [formats.bundle_entries(container) for container in result.containers]


def only(all_bundles, *prefixes):
    wanted = tuple(map(formats.hip_id, prefixes))
    return [{key: code for key, code in bundle.items() if key.startswith(wanted)} for bundle in all_bundles]


def _on_simulated_gpus(runtime, gpus, *command, env=None, needs=(), with_loader=True, **options):
    """Without `with_loader`, a split library has to find one by itself."""
    root = mirror.with_dependencies(*HIP_RUNTIMES[runtime], *needs)
    hip = next(root.glob("usr/lib/*/libamdhip64.so.?"))
    launcher = mirror.launcher(root, build.simgpu(), *([build.loader().parent] if with_loader else []))
    environment = {"SIMGPU": gpus, "AMD_COMGR_CACHE": "0", **NO_GPUS, **(env or {})}
    return run(*launcher, "--preload", hip, *command, env=environment, **options)


def hip_picks(runtime, library, gpus, status=0, env=None, probe=None, **options):
    """Asks a real HIP runtime on the simulated GPU. The result's `picks` are the code objects that it loaded.

    `probe` is a program that has probe.c linked in, and kernels of its own. `needs` are more packages to run with.
    """
    with tempfile.NamedTemporaryFile("r") as log:
        environment = {"SIMGPU_LOG": log.name, **(env or {})}
        program = probe or build.simgpu() / "probe"
        result = _on_simulated_gpus(runtime, gpus, program, library, env=environment, status=status, **options)
        result.picks = sorted(log.read().splitlines())
    assert result.picks or status != 0
    return result


def hip_compute(runtime, job, library, count, **options):
    """Runs kernels on an emulated gfx1030. The result's `numbers` are what they computed."""
    result = _on_simulated_gpus(runtime, "gfx1030", build.simgpu() / "compute", job, library, count, **options)
    result.numbers = list(map(int, result.stdout.split()))
    return result


def omp_picks(library, gpu):
    """The code objects that LLVM's OpenMP runtime loads for that simulated GPU. It cannot go on to run them."""
    root = mirror.unpacked("bookworm", "libomp5-19")
    program = f"""
import ctypes
ctypes.CDLL("libomptarget.so.19.1", ctypes.RTLD_GLOBAL)
ctypes.CDLL({str(library)!r}).scale(None, 0)
"""
    with tempfile.NamedTemporaryFile("r") as log:
        search_path = f"{build.simgpu()}:{build.loader().parent}:{root}/usr/lib/llvm-19/lib"
        environment = {"SIMGPU": gpu, "SIMGPU_LOG": log.name, "LD_LIBRARY_PATH": search_path, **NO_GPUS}
        run(sys.executable, "-c", program, env=environment, status=None)
        return log.read().splitlines()


def fake_sysfs(directory, *versions):
    """A CPU node, then a node for each gfx_target_version."""
    for node, version in enumerate([0, *versions]):
        path = directory / f"class/kfd/kfd/topology/nodes/{node}"
        path.mkdir(parents=True)
        properties = f"cpu_cores_count 0\nsimd_count {node}\ngfx_target_version {version}\nunique_id {0xABC0 + node}\n"
        (path / "properties").write_text(properties)
    return directory


def homes(tree, output, *options):
    """The family of each of the tree's files, or None for the common package."""
    found = {}
    packages = list(split_trees(tree, output, *options).iterdir())
    owners = {path: package.name.partition("-")[2] or None for package in packages for path in files_of(package)}
    for package in packages:
        for path in files_of(package) & files_of(tree):
            assert path not in found
            stored = path
            if (package / path).is_symlink() and not (tree / path).is_symlink():
                stored = os.path.normpath(os.path.join("/", os.path.dirname(path), os.readlink(package / path)))[1:]
            found[path] = owners[stored]
    return found
