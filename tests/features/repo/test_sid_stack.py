"""sid's llama.cpp with its HIP backend, from `repo` to a user with one GPU. `make test-corpus` runs this."""

import re
import shutil

import pytest

from tests.support import mirror
from tests.support.machines import CPU, amd
from tests.support.packages import make_tree
from tests.support.roots import System, base_system
from tests.support.shell import ARCHSPLIT, archsplit_json, run

pytestmark = pytest.mark.corpus
STACK = ("llama.cpp", "libggml0-backend-hip")
ROCM_7 = ("libmiopen1", "libhipfft0", "librccl1", "libhipblaslt1", "librocblas5")


def sid_source():
    return f"deb [signed-by={mirror.KEYRING}] {mirror.mirror()} sid main"


def sid_system(root, *entries):
    system = System(base_system("sid"), root)
    system.online = True
    (root / "etc/apt/sources.list").write_text("\n".join([sid_source(), *entries, ""]))
    make_tree(root, CPU | amd(1, 3, 0x744C, 110000), name=None)
    # The sandbox has only one group, so dbus could not give the file to its own.
    system.shell("dpkg-statoverride --add root root 0755 /usr/lib/dbus-1.0/dbus-daemon-launch-helper")
    return system


def loaded_code(system):
    """What llama-cli loads of the libraries, and what rocBLAS loads of its data files."""

    def picks(*command, **variables):
        (system.root / "tmp/picks").write_text("")
        simulated = {"SIMGPU": "gfx1100", "SIMGPU_LOG": "/tmp/picks", "LD_LIBRARY_PATH": "/simgpu"}
        result = system.run(*command, env=simulated | {"AMD_COMGR_CACHE": "0"} | variables)
        assert "archsplit" not in result.stderr
        return result.stdout, sorted((system.root / "tmp/picks").read_text().splitlines())

    devices, of_libraries = picks("llama-cli", "--list-devices", HIP_ENABLE_DEFERRED_LOADING="0")
    assert "ROCm0: gfx1100" in devices
    _, of_data = picks("python3", "-c", "import ctypes; ctypes.CDLL('librocblas.so.4').rocblas_initialize()")
    assert of_libraries
    assert of_data
    return of_libraries, of_data


def test_a_user_of_gfx1100_gets_the_fat_stack_s_code_and_no_other(tmp_path):
    split = sid_system(tmp_path / "split", "deb [trusted=yes] file:/split ./")
    command = [*ARCHSPLIT, "repo", *STACK, "-o", split.root / "split", "--from", sid_source()]
    peak_kib = run("/usr/bin/time", "-f", "%M", *command).stderr.splitlines()[-1]
    assert int(peak_kib) <= 2 << 20

    split.apt("update")
    split.apt("install", "archsplit-select")
    split.run("archsplit-select", input="\n")
    log = split.run("apt-get", "-y", "install", *STACK).stdout
    assert int(re.search(r"(\d+) MB of archives", log)[1]) <= 250
    assert int(re.search(r"(\d+) MB of additional disk space", log)[1]) <= 1400
    found = loaded_code(split)
    split.apt("install", "librocsolver-dev", "librocblas4-bench")
    assert all("archsplit" in split.versions(name)[name] for name in ("librocblas4", "librocsolver0"))
    split.assert_intact("libroc")
    shutil.rmtree(split.root)

    fat = sid_system(tmp_path / "fat")
    fat.apt("update")
    fat.apt("install", *STACK)
    assert loaded_code(fat) == found
    shutil.rmtree(fat.root)


def test_rocm_7_from_experimental_needs_no_pin(tmp_path):
    system, experimental = sid_system(tmp_path / "system"), sid_source().replace(" sid ", " experimental ")
    sources = ("--from", sid_source(), "--from", experimental)
    report = archsplit_json("repo", "-t", "experimental", *ROCM_7, "-o", system.root / "split", *sources)
    system.use(sid_source(), experimental, *report["sources_entry"].splitlines())
    system.apt("install", "archsplit-select")
    system.run("archsplit-select", input="\n")
    log = system.run("apt-get", "-y", "-t", "experimental", "install", *ROCM_7).stdout
    print(*re.findall(r".* MB of .*", log))
    assert int(re.search(r"(\d+) MB of archives", log)[1]) <= 165
    assert int(re.search(r"(\d+) MB of additional disk space", log)[1]) <= 520
    assert all("archsplit" in system.versions(name)[name] for name in ("librccl1", "librocblas5"))
    shutil.rmtree(system.root)
