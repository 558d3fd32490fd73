"""`detect` on layouts of sysfs and procfs."""

import pytest

from tests.support.machines import LAYOUTS, RTX_4090, layout
from tests.support.packages import make_tree
from tests.support.shell import archsplit, archsplit_json

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, name):
    root, expected = layout(tmp_path, name), LAYOUTS[name][1]
    assert [row["gpu"] for row in archsplit_json("detect", "--root", root)["gpus"]] == expected
    text = archsplit("detect", "--root", root).stdout
    assert all((gpu or "unknown") in text for gpu in expected)
    assert (text == "No AMD or NVIDIA GPU found.\n") == (not expected)


def test_override(tmp_path):
    root = layout(tmp_path, "integrated and discrete")
    rows = archsplit_json("detect", "--root", root, env={"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0"})["gpus"]
    assert [(row["gpu"], row["hardware"]) for row in rows] == [("gfx1100", None), ("gfx1030", "gfx1036")]
    rows = archsplit_json("detect", "--root", root, env={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"})["gpus"]
    assert [row["gpu"] for row in rows] == ["gfx1030", "gfx1030"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo '00000000:01:00.0, 9.0, NVIDIA H100, PCIe'", ("sm_90", "NVIDIA H100, PCIe", "nvidia-smi")),
        ("echo 'no driver'; exit 9", ("sm_89", "NVIDIA GeForce RTX 4090", "pci-id")),
    ],
)
def test_nvidia_smi_is_asked_first(tmp_path, script, expected):
    make_tree(tmp_path, RTX_4090 | {"bin/nvidia-smi": f"#!/bin/sh\n{script}\n".encode()}, name=None)
    (tmp_path / "bin/nvidia-smi").chmod(0o755)
    env = {"PATH": tmp_path / "bin", "ARCHSPLIT_SYSFS": tmp_path / "sys", "ARCHSPLIT_PROCFS": tmp_path / "proc"}
    assert [(row["gpu"], row["description"], row["source"]) for row in archsplit_json("detect", env=env)["gpus"]] == [
        expected
    ]


@pytest.mark.parametrize(
    ("depends", "is_split"),
    [
        ("viewer-gpu-plugins", False),
        ("libviewer-all | libviewer-gpu", False),
        ("viewer-cpu | viewer-gpu", False),
        ("libc6,\n viewer-gpu(=1)|viewer-all(=1)", True),
    ],
)
def test_a_split_library_is_known_by_its_parsed_relations(tmp_path, depends, is_split):
    status = f"Package: viewer\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1\nDepends: {depends}\n"
    root = make_tree(tmp_path / "root", {"var/lib/dpkg/status": status.encode()}, name=None)
    assert bool(archsplit_json("detect", "--root", root)["libraries"]) == is_split
    assert ("viewer-all" in archsplit("select", "gfx10", "--root", root, "-o", "out").stdout) == is_split
