"""`archsplit-select` finds the GPUs that `detect` does, and reads their names as `--gpu` does."""

import os
import shlex
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitter.features.system.select_program import select_program
from splitter.features.system.selection import AMD_MAJORS, select_devices
from splitter.gpu import tables
from splitter.gpu.devices import KNOWN_GPUS
from splitter.gpu.lists import parse_list
from splitter.gpu.machine import find_devices
from tests.support.machines import LAYOUTS, RTX_4090, layout
from tests.support.packages import control_of, make_tree
from tests.support.selection import forbidden_tags, selection_of, skipped_tags
from tests.support.shell import archsplit, run


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "archsplit-select"
    path.write_text(select_program())
    return path


def on(root, **variables):
    return {"ARCHSPLIT_SYSFS": root / "sys", "ARCHSPLIT_PROCFS": root / "proc", **variables}


def selector_in(directory):
    """Its file's name, its fields, and what it tells the loader."""
    (deb,) = directory.glob("*.deb")
    run("dpkg-deb", "-x", deb, directory / "files")
    fields = {key: set(value.replace(",", "").split()) for key, value in control_of(deb).items()}
    fields.pop("Installed-Size", None)
    return deb.name, fields, (directory / "files/usr/share/archsplit/selection").read_text()


def assert_same(program, tmp_path, arguments, env, status=0):
    """The selector is for the GPUs that archsplit itself finds, or makes of those words."""
    run("dash", program, *arguments, "-o", "shell", env=env, status=status)
    if status:
        return
    with mock.patch.dict(os.environ, {key: str(value) for key, value in env.items()}):
        majors = {word for each in arguments for word in each.split() if word in AMD_MAJORS}
        words = [" ".join(w for w in each.split(" ") if w not in (*majors, "--none")) for each in arguments]
        expected = (
            selection_of(parse_list(words).gpus)
            if arguments
            else select_devices(find_devices(env.get("ARCHSPLIT_ROOT")))
        )
    _, fields, selection = selector_in(tmp_path / "shell")
    assert set(selection.partition("\n")[2].split()) == {*expected.labels, *majors}
    assert majors or fields["Provides"] == {"archsplit-selection", *skipped_tags(expected)}


def test_archsplit_select_runs_it(program, tmp_path):
    run("dash", program, "gfx10", "H100", "-o", "shell", env=on(tmp_path))
    said = archsplit("select", "gfx10", "H100", "-o", "a b", env=on(tmp_path)).stdout
    assert selector_in(tmp_path / "shell") == selector_in(tmp_path / "a b")
    assert (tmp_path / shlex.split(said.partition("sudo apt install")[2])[0]).is_file()
    assert "is not empty" in archsplit("select", "gfx900", "-o", "a b", status=2).stderr
    assert "archsplit: error: 'radeon' is not a GPU\n" in archsplit("select", "radeon", "-o", "c", status=2).stderr


@pytest.mark.parametrize("name", LAYOUTS)
def test_they_find_the_same_gpus(program, tmp_path, name):
    root = layout(tmp_path / "root", name)
    assert_same(program, tmp_path, [], on(root, ARCHSPLIT_ROOT=root), status=0 if LAYOUTS[name][1] else 2)


@pytest.mark.parametrize("words", [["native", "T4"], ["NVIDIA H100 80GB HBM3"], ["RX 7900 XT,mi300x"]])
def test_they_know_the_same_names(program, tmp_path, words):
    assert_same(program, tmp_path, words, on(layout(tmp_path / "root", "AMD and NVIDIA")))


@pytest.mark.parametrize(
    "variables",
    [
        {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"},
        {"HSA_OVERRIDE_GFX_VERSION_2": "9.0.10", "HSA_OVERRIDE_GFX_VERSION": " 11.0.1 "},
        {"HSA_OVERRIDE_GFX_VERSION": "10.3"},
    ],
)
def test_they_read_overrides_alike(program, tmp_path, variables):
    assert_same(program, tmp_path, [], on(layout(tmp_path / "root", "integrated and discrete"), **variables))


@pytest.mark.parametrize("script", ["echo '00000000:01:00.0, 9.0, NVIDIA H100, PCIe'", "echo 'no driver'; exit 9"])
def test_they_ask_nvidia_smi_alike(program, tmp_path, script):
    root = make_tree(tmp_path / "root", RTX_4090 | {"bin/nvidia-smi": f"#!/bin/sh\n{script}\n".encode()}, name=None)
    (root / "bin/nvidia-smi").chmod(0o755)
    assert_same(program, tmp_path, [], on(root, PATH=f"{root}/bin:/usr/bin:/bin"))


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({}, "gfx1036 gfx1100 sm80 sm90"),
        ({"CUDA_VISIBLE_DEVICES": "1", "ROCR_VISIBLE_DEVICES": "0"}, "gfx1036 gfx1100 sm80 sm90"),
        ({"CUDA_VISIBLE_DEVICES": "1", "ROCR_VISIBLE_DEVICES": "0", "SLURM_JOB_ID": "7"}, "gfx1100 sm90"),
        ({"STATUS": "6"}, "gfx1036 gfx1100"),
    ],
)
def test_they_choose_only_what_was_granted(program, tmp_path, variables, chosen):
    script = "#!/bin/sh\necho '00000000:21:00.0, 8.0, A100'; echo '00000000:22:00.0, 9.0, H100'; exit ${STATUS:-0}\n"
    root = make_tree(
        layout(tmp_path / "root", "integrated and discrete"), RTX_4090 | {"bin/nvidia-smi": script.encode()}, None
    )
    (root / "bin/nvidia-smi").chmod(0o755)
    assert_same(program, tmp_path, [], on(root, PATH=f"{root}/bin:/usr/bin:/bin", **variables))
    assert selector_in(tmp_path / "shell")[2].split()[2:] == chosen.split()


@pytest.mark.parametrize(
    ("typed", "status"),
    [
        ("--none", 0),
        ("'GFX90A:xnack-; 8.6+PTX,' sm89", 0),
        ("gfx11-generic gfx9 sm_90a", 0),
        ("gfx1410 sm_130 101", 0),
        (" ".join(gpu.name for gpu in KNOWN_GPUS), 0),
        ("'[ \"8.6\" \"8.9\" ]' \"['sm_75']\" '(9, 0)' Blackwell", 0),
        ("'gfx000\ngfx1030' gfx110X-dgpu GPU_TARGETS=gfx94X amdgcn-amd-amdhsa--gfx90a:xnack-", 0),
        ("'  Name: Some CPU\n  Name:  gfx1030\n  Name: amdgcn-amd-amdhsa--gfx10-3-generic'", 0),
        ("942", 2),
        ("13.0", 2),
        ("ptx", 2),
        ("radeon", 2),
        ("'gfx1030$(id)'", 2),
        ("--none gfx1030", 2),
        (",", 2),
    ],
    ids=lambda value: str(value)[:30],
)
def test_they_read_names_alike(program, tmp_path, typed, status):
    assert_same(program, tmp_path, shlex.split(typed), on(tmp_path), status)


NAMES = sorted({*(gpu.name for gpu in KNOWN_GPUS), *tables.GENERIC_MEMBERS, *tables.AMD_GROUPS})


@settings(max_examples=25)
@given(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3))
def test_they_skip_and_forbid_the_same_families(program, tmp_path_factory, names):
    directory = tmp_path_factory.mktemp("selector")
    run("dash", program, *names, "-o", directory, env=on(directory))
    fields, selection = selector_in(directory)[1], selection_of(parse_list(names).gpus)
    assert fields["Provides"] == {"archsplit-selection", *skipped_tags(selection)}
    assert fields["Conflicts"] == {"archsplit-selection", *forbidden_tags(selection)}


def test_it_says_how_to_leave_out_an_integrated_gpu(program, tmp_path):
    said = run("dash", program, "-o", "out", env=on(layout(tmp_path, "integrated and discrete"))).stdout
    assert "archsplit-select gfx1100\n" in said
    assert "export ROCR_VISIBLE_DEVICES=0\n" in said
