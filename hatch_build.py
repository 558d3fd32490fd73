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
        # libc has this function in every version. zig would take it from libpthread, and make every process load that.
        (work / "unit.c").write_bytes(b"#pragma weak pthread_setcancelstate\n" + recipe["as_one_unit"]())
        # Nothing of the builder's own may reach the result, such as CPATH or an earlier cache.
        environment = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        environment |= {"ZIG_GLOBAL_CACHE_DIR": f"{work}/cache", "ZIG_LOCAL_CACHE_DIR": f"{work}/cache"}
        for triplet in TRIPLETS:
            name = recipe["carried_name"](triplet)
            compiler = [sys.executable, "-m", "ziglang", "cc", "-target", f"{triplet}.{GLIBC}"]
            flags = [*recipe["RELEASE_FLAGS"], *recipe["LIBRARY_FLAGS"], "-I", recipe["SOURCE_DIRECTORY"]]
            subprocess.run([*compiler, *flags, "unit.c", "-o", name], cwd=work, env=environment, check=True)
            (work / name).chmod(0o644)
            build_data["force_include"][str(work / name)] = f"{recipe['CARRIER']}/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
