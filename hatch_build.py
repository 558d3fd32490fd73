"""Builds the loaders that the wheel carries. HATCH_BUILD_NO_HOOKS=1 leaves them out, and `split` then needs gcc."""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TRIPLETS = ("x86_64-linux-gnu", "aarch64-linux-gnu")
GLIBC = "2.28"


class LoaderHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        recipe = runpy.run_path(f"{self.root}/splitter/loader/recipe.py")
        self._scratch = tempfile.TemporaryDirectory()
        work = Path(self._scratch.name)
        (work / "unit.c").write_bytes(recipe["as_one_unit"]())
        # Nothing of the builder's own may reach the result, such as CPATH or an earlier cache.
        environment = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        for triplet in TRIPLETS:
            name = recipe["carried_name"](triplet)
            cache = work / triplet
            environment |= {"ZIG_GLOBAL_CACHE_DIR": str(cache), "ZIG_LOCAL_CACHE_DIR": str(cache)}
            compiler = [sys.executable, "-m", "ziglang", "cc", "-target", f"{triplet}.{GLIBC}"]
            flags = [*recipe["RELEASE_FLAGS"], *recipe["LIBRARY_FLAGS"], "-I", recipe["SOURCE_DIRECTORY"]]
            command = [*compiler, *flags, "unit.c", "-o", name]
            subprocess.run(command, cwd=work, env=environment, check=True)
            # zig took `read` and its kin from libpthread, which every process would then load. That run has made
            # zig's stand-in for libc, which has them too, and comes first if it is named.
            (libc,) = cache.rglob("libc.so.6")
            subprocess.run([*command, libc], cwd=work, env=environment, check=True)
            (work / name).chmod(0o644)
            build_data["force_include"][str(work / name)] = f"{recipe['CARRIER']}/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
