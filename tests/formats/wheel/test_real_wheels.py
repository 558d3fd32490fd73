"""Wheels as their makers publish them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import formats
from tests.support.embedded import scan
from tests.support.loading import hip_picks
from tests.support.packages import digest
from tests.support.shell import archsplit, archsplit_json, run
from tests.support.wheels import INSTALLERS, TOOLS, Environment, downloaded, make_wheel, torch_stack, wheel_named

MIB = 1 << 20
MATMUL = "import torch; a = torch.arange(4.0).reshape(2, 2); print((a @ a).tolist())"
# For each library: where its wrappers lead, and the given ranges, as they are in memory.
IN_MEMORY = """
import ctypes, hashlib, json, struct, sys, torch
def digest(address, size):
    return hashlib.sha256(ctypes.string_at(address, size)).hexdigest()
def container(wrapper):
    (address,) = struct.unpack("<8xQ", ctypes.string_at(wrapper, 16))
    return digest(address, 16 + struct.unpack("<8xQ", ctypes.string_at(address, 16))[0])
found = {}
for path, (wrappers, ranges) in json.load(sys.stdin).items():
    base = ctypes.c_uint64.from_address(ctypes.CDLL(f"{sys.argv[1]}/{path}", ctypes.RTLD_GLOBAL)._handle).value
    found[path] = [container(base + at) for at in wrappers] + [digest(base + at, size) for at, size in ranges]
print(json.dumps(found))
"""


def assert_computes(environment):
    result = environment.run(MATMUL)
    assert result.stdout == "[[2.0, 3.0], [6.0, 11.0]]\n"
    assert "archsplit:" not in result.stderr


def places_of_code(library):
    wrappers = []
    if ".nvFatBinSegment" in run("readelf", "-SW", library).stdout:
        address, _, size = formats.section_place(library, ".nvFatBinSegment")
        wrappers = list(range(address, address + size, 24))
    return wrappers, [(address, size) for address, size, _, _ in scan(library)]


def in_memory(environment, places):
    """Each in a process of its own, since some are copies of one library."""
    found = {}
    for path in places:
        result = environment.run(IN_MEMORY, environment.site, input=json.dumps({path: places[path]}))
        assert "archsplit:" not in result.stderr
        found |= json.loads(result.stdout)
    return found


def discard(environment):
    for directory in (environment.root, environment.cache):
        shutil.rmtree(directory, ignore_errors=True)


def assert_joins(originals, output):
    """To what unzip makes of each."""
    for original in originals:
        name = original.name.partition("-")[0]
        archsplit("join", *Path(output).glob(f"{name}[-_]*.whl"), "-o", "back")
        run("unzip", "-q", original, "-d", "unzipped")
        assert run("diff", "-r", "unzipped", "back").stdout == ""
        for directory in ("back", "unzipped"):
            shutil.rmtree(directory)


@pytest.mark.corpus
def test_torch(tmp_path):
    report = archsplit_json("split", torch_stack(), "-o", "out", "--embedded", "--gpu", "sm_90")
    archsplit("verify", torch_stack(), "out")
    split = [row for row in report["originals"] if row["split_files"]]
    assert_joins([Path(row["input"]) for row in split], "out")

    fat = Environment("fat", "uv-hardlink").install("--find-links", torch_stack(), "torch")
    fat_size = fat.size
    places = {path: places_of_code(fat.site / path) for row in split for path in row["split_files"]}
    expected = in_memory(fat, places)
    assert sum(map(len, expected.values())) > 10_000

    cached = {path: digest(path) for path in fat.cache.rglob("*.so*")}
    archsplit("prune", fat.root, "--in-place", "--gpu", "sm_90", "--embedded")
    assert {path: digest(path) for path in cached} == cached
    print(f"fat: {fat_size / MIB:,.0f} MiB; pruned: {fat.size / MIB:,.0f} MiB")
    assert_small_and_sound(fat, fat_size)

    everything = Environment("everything", "uv-hardlink").install("--find-links", "out", "torch")
    assert in_memory(everything, places) == expected
    discard(everything)
    for installer in INSTALLERS:
        environment = Environment(installer, installer).install("--find-links", "out/sm_90", "torch")
        print(f"{installer}: {environment.size / MIB:,.0f} MiB")
        assert_small_and_sound(environment, fat_size)
    pinned = Environment("pinned", "uv-hardlink")
    Path("torch.in").write_text("torch\n")
    pinned.command("compile", "--no-index", "--find-links", torch_stack(), "torch.in", "-o", "pinned.txt")
    pinned.command("sync", "--no-index", "--find-links", "out/sm_90", "pinned.txt")
    assert pinned.size <= 3800 * MIB
    assert_small_and_sound(pinned, fat_size)
    shutil.rmtree("out")


@pytest.mark.corpus
def test_flashinfer_s_cubins_leave_the_common_part():
    fat = downloaded("flashinfer-cubin==0.6.13", "--no-deps")
    archsplit("split", fat, "-o", "out", "--gpu", "sm_90")
    archsplit("verify", fat, "out")
    environment = Environment("env", "uv-hardlink").install(
        "--no-deps", "--find-links", "out/sm_90", "flashinfer-cubin"
    )
    print(f"{environment.size / MIB:,.1f} MiB")
    assert environment.size <= 65 * MIB
    shutil.rmtree("out")


def assert_small_and_sound(environment, fat_size):
    assert environment.size <= fat_size - 1350 * MIB
    assert_computes(environment)
    environment.assert_sound()
    environment.uninstall(*environment.projects)
    # pip leaves the empty directories of NVIDIA's namespace, split or not.
    assert [name for _, _, names in os.walk(environment.site) for name in names] == []
    assert not (environment.site / "archsplit").exists()
    discard(environment)


def test_jax_s_bundles_are_joined_exactly():
    """Its zstd is older than any that Python can have."""
    fat = wheel_named(jax("0.10.2"), "jax_rocm7_plugin")
    report = archsplit_json("split", fat, "-o", "out")
    assert report["warnings"] == []
    assert "other compressed bytes" not in archsplit("verify", fat, "out").stdout
    assert_joins([fat], "out")
    wheel_named("out", "jax_rocm7_plugin_join").unlink()
    assert "in other compressed bytes" in archsplit("join", "out", "-o", "inexact").stdout


def jax(version="0.12.1"):
    return downloaded(f"jax-rocm7-plugin=={version}", "--no-deps", "--python-version=3.12")


def stand_in_for_needs(library):
    """For Python and ROCm's other libraries, which loading the code objects does not call."""
    undefined = [line.split() for line in run("nm", "-D", "--undefined-only", library).stdout.splitlines()]
    names = [
        name
        for kind, name in undefined
        if kind == "U" and "@" not in name and not name.startswith(("__hip", "archsplit"))
    ]
    run("gcc", "-shared", "-xc", "-", "-o", "stubs.so", input="".join(f"void {name}(void) {{}}\n" for name in names))
    (directory := library.parent.parent / "rocm/lib").mkdir(parents=True, exist_ok=True)
    for name in re.findall(r"library: \[(lib(?:roc|hip|MIOpen).*)\]", run("readelf", "-d", library).stdout):
        shutil.copy("stubs.so", directory / name)
    return {"LD_PRELOAD": Path("stubs.so").absolute()}


@pytest.mark.corpus
@pytest.mark.parametrize("gpu", ["gfx90a:sramecc+:xnack-", "gfx1030", "gfx1201"])
def test_jax_gives_the_same_picks(tmp_path, gpu):
    (original,) = archsplit_json("split", jax(), "-o", "out")["originals"]
    install = [TOOLS / "uv", "--no-config", "--no-cache", "pip", "install", "--no-index", "--python-version=3.12"]
    # Its one requirement has no part in this.
    make_wheel("needs", "jax_rocm7_pjrt", {}, "0.12.1", "py3-none-any")
    for site, place in (("fat", jax()), ("split", f"out/{gpu.partition(':')[0]}")):
        run(*install, "--python", sys.executable, "--target", site, "-f", place, "-f", "needs", "jax-rocm7-plugin")
    assert len(list(tmp_path.glob("split/jax_rocm7_plugin_gfx*"))) == 0
    assert original["split_files"]
    for path in original["split_files"]:
        libraries = [tmp_path / site / path for site in ("fat", "split")]
        fat, split = (hip_picks("7.2", each, gpu, env=stand_in_for_needs(each)).picks for each in libraries)
        assert fat == split
