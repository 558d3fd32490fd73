"""Compiling the samples and the test programs with the real compilers."""

import hashlib
import sysconfig
from functools import cache
from pathlib import Path

from splitter.loader.recipe import LIBRARY_FLAGS, sources
from tests.support import mirror
from tests.support.shell import CACHE, ROOT, made_once, run

SAMPLES, PROGRAMS = ROOT / "samples", ROOT / "tests/programs"
CUDA = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
STRICT = ("-O2", "-g", "-Wall", "-Wextra", "-Werror")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@cache
def _sources_digest():
    directories = (
        *(SAMPLES / name for name in ("hip", "cuda", "embedded")),
        PROGRAMS,
        ROOT / "tests/simgpu",
        ROOT / "splitter/loader",
    )
    files = sorted(path for directory in directories for path in directory.iterdir() if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def built(name, *command):
    """The file that a compiler's command makes, kept until any source changes."""
    key = hashlib.sha256(repr((_sources_digest(), name, command)).encode()).hexdigest()[:16]
    return made_once(CACHE / "built" / key, lambda into: run(*command, "-o", into / name, cwd=into)) / name


def _source(path):
    """A sample, or else a test program of that name."""
    return SAMPLES / path if (SAMPLES / path).exists() else PROGRAMS / Path(path).name


def clang(llvm=19):
    return [f"clang++-{llvm}", "-nogpulib", "-no-hip-rt", f"-B/usr/lib/llvm-{llvm}/bin"]


def offload(targets):
    return [f"--offload-arch={target}" for target in targets.split()]


def hip_object(source, targets, *flags, llvm=19, arch="amd64"):
    version = 6 if "generic" in targets else 4
    return built(
        f"{source}.o",
        *clang(llvm),
        *("-x", "hip", "-nogpuinc", "-fhip-new-launch-api", "-fPIC", "-O2", f"-mcode-object-version={version}"),
        f"--target={TRIPLETS.get(arch, arch)}",
        *offload(targets),
        *flags,
        *("-c", _source(f"hip/{source}.hip")),
    )


def link(*inputs, name="libsample.so.1", arch="amd64", shared=True):
    kind = ["-shared", f"-Wl,-soname,{name}"] if shared else []
    return built(name, f"{TRIPLETS[arch]}-g++", *kind, "-Wl,--build-id", *inputs)


def hip_library(targets, offset_targets=None, *flags, name="libsample.so.1", **options):
    """A library of two source files. The second is built for `offset_targets`, if they are given."""
    objects = (
        hip_object("scale", targets, *flags, **options),
        hip_object("offset", offset_targets or targets, *flags, **options),
    )
    return link(*objects, name=name, arch=options.get("arch", "amd64"))


def archive(*objects, name="libsample.a"):
    key = hashlib.sha256(repr(objects).encode()).hexdigest()[:16]
    return made_once(CACHE / "built" / key, lambda into: run("ar", "qcs", into / name, *objects)) / name


def two(*flags, **options):
    return hip_library("gfx900 gfx1030", "gfx900", *flags, **options)


def gencode(codes):
    """From "sm_80 compute_90" to nvcc's options."""
    return [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes.split()]


def nvcc(name, *arguments):
    return built(name, CUDA / "bin/nvcc", f"-L{CUDA}/lib", "-Wno-deprecated-gpu-targets", *arguments)


def cuda_object(source, codes, *flags):
    return nvcc(f"{source}.o", "-Xcompiler=-fPIC", *gencode(codes), *flags, "-c", _source(f"cuda/{source}.cu"))


def cuda_library(codes, offset_codes=None, *flags, name="libcusample.so.1"):
    """Linked by g++, because nvcc would add a container of its own."""
    objects = cuda_object("scale", codes, *flags), cuda_object("offset", offset_codes or codes, *flags)
    return link(*objects, CUDA / "lib/libcudart_static.a", name=name)


def cuda12_tool(name):
    return mirror.unpacked("trixie", "nvidia-cuda-toolkit") / "usr/bin" / name


def _gcc(name, arch, *arguments):
    return built(name, f"{TRIPLETS[arch]}-gcc", *STRICT, *arguments)


def loader(arch="amd64", sanitized=False):
    return _gcc("libarchsplit.so.1", arch, *LIBRARY_FLAGS, *(SANITIZERS if sanitized else ()), *sources())


def mock_runtime(arch="amd64"):
    return _gcc("libmockgpu.so", arch, "-shared", "-fPIC", "-Wl,-soname,libmockgpu.so", PROGRAMS / "mock_runtime.c")


def with_mock_runtime(arch="amd64"):
    return ["-Wl,--no-as-needed", mock_runtime(arch), f"-Wl,-rpath,{mock_runtime(arch).parent}"]


def opener(arch="amd64", sanitized=False):
    flags = SANITIZERS if sanitized else ()
    return _gcc("opener", arch, *flags, PROGRAMS / "opener.c", *with_mock_runtime(arch))


def show_blobs(arch="amd64", sanitized=False):
    flags = SANITIZERS if sanitized else ()
    return _gcc("show_blobs", arch, *flags, PROGRAMS / "show_blobs.c", *with_mock_runtime(arch))


def stressed():
    return _gcc("stressed", "amd64", "-rdynamic", PROGRAMS / "stressed.c")


def timed_dlopen():
    return _gcc("timed_dlopen", "amd64", PROGRAMS / "timed_dlopen.c")


def simgpu():
    """A directory with the simulated GPU and its probe."""

    def make(into):
        run("cp", "-r", f"{ROOT}/tests/simgpu/.", into)
        run("make", "-C", into)

    return made_once(CACHE / "built" / f"simgpu-{_sources_digest()[:16]}", make)
