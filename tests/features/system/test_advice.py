"""What `detect` tells of GPUs that get no code."""

import pytest

import splitter
from tests.support import stored
from tests.support.machines import CPU, amd, layout
from tests.support.packages import make_tree
from tests.support.shell import archsplit, archsplit_json, run

pytestmark = pytest.mark.fast

VERSIONS = {"gfx900": 90000, "gfx1030": 100300, "gfx1032": 100302, "gfx1036": 100306, "gfx1200": 120000}


@pytest.fixture
def machine(tmp_path):
    """Makes a root with libdata1, which has code for gfx900 and gfx1030, and with the given GPUs."""
    splitter.split(stored.data_package(tmp_path / "fat"), "split", format="tree")

    def make(*gpus, selected=None, families=("gfx9", "gfx10")):
        trees = [tmp_path / f"split/libdata1{suffix}" for suffix in ("", "-all", *(f"-{each}" for each in families))]
        status = "\n".join(f"Status: install ok installed\n{(tree / 'DEBIAN/control').read_text()}" for tree in trees)
        files = CPU | {"var/lib/dpkg/status": status.encode()}
        for node, gpu in enumerate(gpus, 1):
            files |= amd(node, 2 + node, 0x7000, VERSIONS[gpu])
        if selected:
            files["usr/share/archsplit/selection"] = f"archsplit-selection 1\n{selected}\n".encode()
        root = make_tree(tmp_path / "root", files, name=None)
        run("cp", "-r", trees[0] / "usr", root)
        return root

    return make


def advice(root):
    return archsplit("detect", "--root", root).stdout


def test_a_gpu_without_code_is_told_so_and_not_to_select_again(machine):
    said = advice(machine("gfx1200", selected="gfx1200", families=()))
    assert "libdata1 has no code for gfx1200\n" in said
    assert "archsplit select" not in said
    assert "archsplit-select" not in said


def test_a_selector_for_another_gpu_is_to_be_made_again(machine):
    root = machine("gfx1030", selected="gfx900", families=["gfx9"])
    assert "Run `archsplit-select`" in archsplit("detect", "--root", root).stdout


@pytest.mark.parametrize(
    ("gpus", "override"),
    [
        (["gfx1032"], "HSA_OVERRIDE_GFX_VERSION=10.3.0"),
        (["gfx1032", "gfx1032"], "HSA_OVERRIDE_GFX_VERSION=10.3.0"),
        (["gfx900", "gfx1032"], "HSA_OVERRIDE_GFX_VERSION_2=10.3.0"),
        (["gfx900", "gfx1036"], None),
    ],
)
def test_an_override_is_global_only_for_one_kind_of_gpu(machine, gpus, override):
    said = advice(machine(*gpus))
    assert [word for word in said.split() if "HSA_OVERRIDE" in word] == ([override] if override else [])


def test_an_integrated_gpu_beside_a_card_gets_no_family_that_lacks_its_code(machine):
    root = machine("gfx1036", "gfx900")
    (library,) = archsplit_json("detect", "--root", root)["libraries"]
    assert (library["needed"], library["remove"]) == (["libdata1-gfx9"], ["libdata1-gfx10"])
    said = advice(root)
    assert "archsplit select gfx900 -o DIR\n" in said
    assert "export ROCR_VISIBLE_DEVICES=1\n" in said


def test_leaving_the_integrated_gpu_out_is_no_reason_to_select_again(machine):
    said = archsplit("detect", "--root", machine("gfx1036", "gfx900", selected="gfx900", families=["gfx9"])).stdout
    assert "ROCR_VISIBLE_DEVICES=1" in said
    assert "select" not in said


def test_root_honours_the_variable(machine, tmp_path):
    env = {"ARCHSPLIT_SYSFS": layout(tmp_path / "other", "one") / "sys"}
    root = machine("gfx900")
    assert [row["gpu"] for row in archsplit_json("detect", "--root", root, env=env)["gpus"]] == ["gfx1030"]
    assert "archsplit-only-gfx1030_" in archsplit("select", "--root", root, "-o", "out", env=env).stdout
