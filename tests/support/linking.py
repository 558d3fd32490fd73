"""The sample as every linker makes it, and the judges of such a file."""

import re
import shlex

from tests.support import build, mirror
from tests.support.loading import bundles, execute, load
from tests.support.shell import CACHE, made_once, run

FLAGS = {
    "plain": [],
    "relr": ["pack-relative-relocs"],
    "now": ["now", "relro"],
    "64k": ["max-page-size=65536"],
    "noseparate": ["noseparate-code"],
}
FLAGS["all"] = [flag for flags in FLAGS.values() for flag in flags]
TARGETS = "gfx803 gfx900 gfx1030"


def linker_options(linker, arch):
    if linker in ("bfd", "gold"):
        return [f"-fuse-ld={linker}"]
    # bookworm's mold writes packed relocations that do not load, split or not.
    root = mirror.with_dependencies("trixie", "mold") if linker == "mold" else None
    command = [*mirror.launcher(root), root / "usr/bin/mold"] if root else ["ld.lld-19"]

    def make(into):
        (into / "ld").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (into / "ld").chmod(0o755)

    return [f"-B{made_once(CACHE / 'linkers' / linker, make)}", "-fno-use-linker-plugin"]


def host(kind="library", linker="bfd", flags=(), arch="amd64", extra=()):
    objects = [build.hip_object(name, TARGETS, "-DTABLE_SIZE=16384", arch=arch) for name in ("scale", "offset")]
    if linker == "gold" or (linker, arch) == ("bfd", "arm64"):
        unsupported = ("pack-relative-relocs", "noseparate-code" if linker == "gold" else "")
        flags = [flag for flag in flags if flag not in unsupported]
    options = [
        *linker_options(linker, arch),
        *(f"-Wl,-z,{flag}" for flag in flags),
        *extra,
        *build.with_mock_runtime(arch),
    ]
    if kind == "library":
        return build.link(*objects, *options, arch=arch)
    main = ["-xc", build.PROGRAMS / "answer.c", "-xnone", "-pie" if kind == "pie" else "-no-pie"]
    return build.link(*main, *objects, *options, name="sample", arch=arch, shared=False)


def start(path, arch="amd64"):
    result = load(path, arch=arch) if ".so" in path.name else execute(path, arch=arch)
    assert (result.stdout, result.stderr) == ("42\n", "")
    return bundles(result)


def complaints(path):
    lint = run("eu-elflint", "--gnu-ld", path, status=None).stdout + run("readelf", "-aW", path).stderr
    return {re.sub(r"\b(0x)?[0-9a-f]+\b", "N", line) for line in lint.splitlines()} - {"No errors"}
