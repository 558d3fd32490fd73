"""Debian's librocrand1, split and then installed by real apt into a throw-away root."""

import re
import shutil

import pytest

from tests.support import mirror
from tests.support.loading import fake_sysfs, hip_picks
from tests.support.roots import System, base_system
from tests.support.shell import LIBDIR, ROOT, archsplit

GFX9 = ["gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack+"]


@pytest.fixture
def system(rocrand_debs, tmp_path):
    system = System(base_system("bookworm", "libamdhip64-5"), tmp_path / "system")
    system.publish(*rocrand_debs.iterdir(), mirror.deb("bookworm", "libhiprand1"))
    return system


@pytest.mark.parametrize(
    ("request_", "families", "hosts"),
    [
        ("librocrand1-gfx10", {"gfx10"}, ["gfx1030"]),
        ("librocrand1-gfx1030", {"gfx10"}, ["gfx1030"]),
        ("libhiprand1", {"gfx8", "gfx9", "gfx10"}, ["gfx1030", *GFX9, "gfx803,gfx1030"]),
        ("libhiprand1 librocrand1-gfx9", {"gfx9"}, GFX9),
        ("librocrand1-gfx8 librocrand1-gfx10", {"gfx8", "gfx10"}, ["gfx803,gfx1030"]),
    ],
)
def test_install(system, request_, families, hosts):
    system.apt("install", *request_.split())
    assert system.families("librocrand1") == families
    system.assert_intact("librocrand1")
    fat = mirror.unpacked("bookworm", "librocrand1") / LIBDIR / "librocrand.so.1"
    for gpus in hosts:
        result = system.hip_picks("librocrand.so.1", gpus)
        assert result.picks == hip_picks("5.2", fat, gpus).picks
        assert result.stderr == ""


def test_the_wrong_family_names_the_right_one(system):
    system.apt("install", "librocrand1-gfx9")
    fake_sysfs(system.root / "sys", 100300)
    result = system.hip_picks("librocrand.so.1", "gfx1030", status=None)
    assert result.returncode != 0
    assert "no GPU code for gfx1030 is installed; install librocrand1-gfx10\n" in result.stderr


def test_purging_leaves_nothing(system):
    system.apt("install", "librocrand1")
    system.apt("purge", "librocrand1*", "libarchsplit1")
    assert list((system.root / "usr").rglob("*archsplit*")) == []


def test_the_introduction_s_example(system):
    page = (ROOT / "docs/introduction.md").read_text()
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$`].*\n)*)", page)
    assert len(steps) == 5
    shutil.copy(mirror.deb("bookworm", "librocrand1"), system.root)
    system.shell("rm /repository/* /var/lib/apt/lists/_repository*")
    for command, shown in steps:
        if command.startswith("archsplit "):
            result = archsplit(*command.split()[1:], cwd=system.root)
        else:
            result = system.shell(command.replace("sudo apt", "apt -y"))
        assert set(shown.splitlines()) - {"  ..."} <= set(result.stdout.splitlines())
    assert system.families("librocrand1") == {"gfx10"}
    assert system.hip_picks("librocrand.so.1", "gfx1030").stderr == ""
