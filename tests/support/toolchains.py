"""Compilers that are newer than this machine's: sid's clang, and nvcc 13.5 from PyPI."""

import os
import sys

from tests.support import build, mirror
from tests.support.shell import CACHE, made_once, run


def sid_llvm(*command, version=None, **options):
    """Runs a tool of sid's LLVM, by default the newest, in the current directory."""
    version = version or mirror.newest_llvm("sid")
    root = mirror.with_dependencies("sid", *(f"{name}-{version}" for name in ("clang", "lld", "clang-tools", "llvm")))
    sandbox = ["bwrap", "--ro-bind", root / "usr", "/usr", "--symlink", "usr/lib64", "/lib64"]
    sandbox += ["--symlink", "usr/lib", "/lib", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
    sandbox += ["--bind", os.getcwd(), "/work", "--chdir", "/work", "--ro-bind", build.SAMPLES, "/samples"]
    return run(*sandbox, "--setenv", "PATH", f"/usr/lib/llvm-{version}/bin:/usr/bin", *command, **options)


def cuda_13_5():
    """The toolkit's root."""

    def make(into):
        packages = (f"nvidia-cuda-{name}==13.5.*" for name in ("nvcc", "cuobjdump", "tileiras", "runtime"))
        run(sys.executable, "-m", "pip", "install", "--quiet", "--target", into, *packages)

    return made_once(CACHE / "cuda-13.5", make) / "nvidia/cu13"
