"""The loader is no more fragile than the fat library, whatever process it runs in."""

import os
import random
import re
import shlex
import shutil
import struct
import sys
import zipfile

import pytest

from tests.support import build, formats, mirror
from tests.support.hosts import library_around
from tests.support.loading import bundles, execute, fake_sysfs, hip_picks, install, load, split_trees
from tests.support.shell import ROOT, archsplit, run

EMPTY = [{}, {}]


def bundle(tag, size=9000):
    return formats.make_bundle({formats.hip_id(gpu): f"{gpu}{tag}".encode() * size for gpu in ("gfx900", "gfx1030")})


def made(directory, *flags, containers=None, **options):
    """A fat library that brings its own runtime, and the same one split and installed."""
    directory.mkdir(exist_ok=True)
    fat = library_around(directory, containers or [bundle(0), bundle(1)], *flags, **options)
    return fat, install(split_trees(fat, directory / "out"), directory / "root")


def stressed(mode, *libraries, **options):
    return execute(build.stressed(), mode, *libraries, **options)


@pytest.mark.parametrize("package", ["libjemalloc2", "libtcmalloc-minimal4"])
@pytest.mark.parametrize("installed", [True, False])
def test_deepbind_under_another_malloc(tmp_path, package, installed):
    fat, split = made(tmp_path)
    for pack in [] if installed else list((tmp_path / "root").rglob("*.pack")):
        pack.unlink()
    env = {"LD_PRELOAD": mirror.library("bookworm", package), "ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", 100300)}
    result = stressed("deepbind", split, env=env)
    assert bundles(result) == (bundles(load(fat)) if installed else EMPTY)
    assert re.fullmatch("" if installed else "archsplit: libmade.so.1: no GPU code for gfx1030 .*\n", result.stderr)


def test_a_child_that_is_forked_during_an_attach_can_attach(tmp_path):
    (_, first), (fat, second) = made(tmp_path / "a"), made(tmp_path / "b", name="libother.so.1")
    assert bundles(stressed("fork", first, second)) == bundles(load(fat))


def test_a_dependency_may_change_the_directory(tmp_path):
    source = 'int chdir(const char *); __attribute__((constructor)) static void leave(void) { chdir("/"); }'
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libleave.so", input=source)
    fat, split = made(tmp_path, tmp_path / "libleave.so")
    assert bundles(load(split.relative_to(tmp_path))) == bundles(load(fat))


def test_namespaces_are_given_back(tmp_path):
    fat, split = made(tmp_path)
    result = stressed("namespaces", split)
    assert bundles(result) == bundles(load(fat))
    assert int(result.stdout) <= int(stressed("namespaces", fat).stdout) + 2


def test_a_small_stack_is_enough(tmp_path):
    fat, split = made(tmp_path)
    env = {"ARCHSPLIT_DEBUG": "1", "ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", 110000)}
    result = stressed("stack", split, env=env)
    assert bundles(result) == bundles(load(fat))
    assert "has no code for gfx1100" in result.stderr


def test_large_cuda_libraries_share_a_budget_of_mappings(tmp_path):
    code = random.Random(1).randbytes(33_000)
    fatbins = [formats.make_fatbin([(2, 80, 0, code), (2, 90, 0, code[: -8 * (n % 9 + 1)])]) for n in range(700)]
    _, split = made(tmp_path, containers=fatbins, cuda=True)
    copies = [split.with_name(f"copy{number}.so") for number in range(8)]
    for copy in copies:
        shutil.copy(split, copy)
    assert stressed("mappings", split).containers == fatbins
    result = stressed("mappings", *copies, env={"DUMP_DIR": ""})
    assert result.stderr == ""
    assert int(result.stdout) < 4096 + 100


def test_the_code_takes_the_address_space_that_it_left(tmp_path):
    fat, split = made(tmp_path, containers=[bundle(number, 300_000) for number in range(4)])
    for pack in (tmp_path / "root").rglob("gfx9.pack"):
        pack.unlink()
    loader_pages = 64
    assert int(stressed("space", split).stdout) <= int(stressed("space", fat).stdout) + loader_pages


def test_without_memory_the_runtime_gets_empty_containers_and_the_user_a_cause(tmp_path):
    fat, split = made(tmp_path)
    outcomes = set()
    for kib in range(100, 1500, 20):
        result = stressed("starved", split, env={"STARVED_KIB": kib}, status=None)
        assert result.returncode in (0, 1), result.stderr
        if result.returncode == 0:
            whole = bundles(result) == bundles(load(fat))
            assert whole or "Cannot allocate memory" in result.stderr
            assert "is installed" not in result.stderr
            outcomes.add("whole" if whole else bundles(result) == EMPTY and "empty")
    assert {"whole", "empty"} <= outcomes


# An offset in the descriptor, what is put there, and what the loader says.
DAMAGE = {
    "magic": (0, b"x", "missing or damaged"),
    "newer": (8, b"\3", "needs a newer libarchsplit1"),
    "size": (12, b"\xff" * 4, "damaged"),
    "wrappers elsewhere": (32, struct.pack("<Q", 64), "damaged"),
    "no containers": (48, bytes(4), "damaged"),
    "shape": (72, b"\x09", "damaged"),
}


@pytest.mark.parametrize("linked_last", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_descriptor_that_cannot_be_used_gives_empty_containers(tmp_path, damage, linked_last):
    offset, replacement, cause = DAMAGE[damage]
    _, split = made(tmp_path, *([f"-Wl,-T,{ROOT}/splitter/features/compile/last.ld"] if linked_last else []))
    formats.patched(split, split, split.read_bytes().index(b"ASPLDESC") + offset, replacement)
    result = load(split, sanitized=True)
    assert bundles(result) == EMPTY
    assert re.fullmatch(f"archsplit: .*libmade.so.1: cannot load its GPU code: .*{cause}\n", result.stderr)


def test_the_real_runtime_survives_an_empty_container(two_trees, tmp_path):
    split = install(two_trees, tmp_path / "root")
    formats.patched(split, split, split.read_bytes().index(b"ASPLDESC") + 8, b"\3")
    result = hip_picks("5.7", split, "gfx1030", status=1)
    assert "needs a newer libarchsplit1" in result.stderr
    assert result.picks == []


def newer_patchelf(directory):
    """bookworm's is too old for auditwheel."""
    root = mirror.with_dependencies("trixie", "patchelf")
    command = shlex.join(map(str, [*mirror.launcher(root), root / "usr/bin/patchelf"]))
    directory.mkdir()
    (directory / "patchelf").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (directory / "patchelf").chmod(0o755)
    return directory / "patchelf"


@pytest.mark.parametrize("with_packs", [True, False])
def test_after_auditwheel(tmp_path, with_packs):
    """It copies the library and the loader into the wheel under new names, and knows nothing of packs."""
    fat, split = made(tmp_path)
    run("gcc", "-shared", "-xc", "-", "-xnone", "-Wl,--no-as-needed", split, "-o", "module.so", input="int number;")
    files = {
        "app/module.so": (tmp_path / "module.so").read_bytes(),
        "app-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: app\nVersion: 1\n",
        "app-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n",
    }
    files["app-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in [*files, "app-1.dist-info/RECORD"]).encode()
    with zipfile.ZipFile("app-1-py3-none-linux_x86_64.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    repair = [sys.executable, "-m", "auditwheel", "repair", "--plat=manylinux_2_36_x86_64", wheel.filename]
    path = f"{newer_patchelf(tmp_path / 'bin').parent}:{os.environ['PATH']}"
    run(*repair, env={"LD_LIBRARY_PATH": f"{split.parent}:{build.loader().parent}", "PATH": path})
    with zipfile.ZipFile(next(tmp_path.glob("wheelhouse/*.whl"))) as wheel:
        wheel.extractall("site")
    assert len(list(tmp_path.glob("site/app.libs/libarchsplit-*.so.1"))) == 1
    if with_packs:
        shutil.copytree(split.parent / "archsplit", "site/app.libs/archsplit")

    result = stressed("plain", "site/app/module.so", env={"LD_LIBRARY_PATH": ""})
    assert bundles(result) == (bundles(load(fat)) if with_packs else EMPTY)
    assert ("no GPU code is installed; its packs belong in" in result.stderr) != with_packs
    (copy,) = tmp_path.glob("site/app.libs/libmade-*")
    assert "already split" in archsplit("prune", copy, "--gpu", "gfx1030", "-o", "pruned", status=2).stderr
    archsplit("check", copy, "--gpu", "gfx1030", status=0 if with_packs else 1)


def test_a_musl_program_stays_whole(tmp_path):
    library_around(tmp_path, [bundle(0)])
    (tmp_path / "main.c").write_text("void __hipRegisterFatBinary(void) {}\nint main(void) { return 0; }\n")
    run("musl-gcc", "main.c", "made.s", "-o", "program")
    result = archsplit("split", "program", "-o", "refused", "--format", "tree", status=None)
    assert "libc.so, which is not glibc" in result.stdout + result.stderr
    archsplit("prune", "program", "--gpu", "gfx900", "-o", "pruned")
    run("./pruned")
    assert archsplit("inspect", "pruned", "--targets").stdout == "gfx900\n"


@pytest.mark.parametrize("runtime", ["5.7", *(pytest.param(new, marks=pytest.mark.corpus) for new in ("6.4", "7.2"))])
@pytest.mark.parametrize(
    "env",
    [
        {"HIP_VISIBLE_DEVICES": ""},
        {"CUDA_VISIBLE_DEVICES": ""},
        {"GPU_DEVICE_ORDINAL": "1"},
        {"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "0"},
        {"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": "0"},
        *({"HIP_VISIBLE_DEVICES": text} for text in ("1,0", "0,7,1", "-1", "1,x,0", "01", "0, 1", "0,,1", "1,1", "1,")),
    ],
    ids=str,
)
def test_visible_devices_are_those_that_hip_sees(tmp_path, runtime, env):
    machine = {"ARCHSPLIT_DEBUG": "1", "ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", 90000, 100300)}
    split = install(split_trees(build.hip_library("gfx900 gfx1030"), tmp_path / "out"), tmp_path / "root")
    result = hip_picks(runtime, split, "gfx900:xnack-,gfx1030", env=machine | env, status=None)
    by_hip = {re.search(r"gfx\w+", pick)[0] for pick in result.picks}
    assert set(re.findall(r"debug: GPU (\w+):", result.stderr)) == by_hip
