"""`--layout prefix`: trees such as lib/, bin/ and share/, that work wherever they are put."""

import shutil
from pathlib import Path

import pytest

from tests.loader.test_execution import SAMPLE_COUNT, sample_numbers
from tests.support import build, stored
from tests.support.judges import extracted
from tests.support.loading import fake_sysfs, hip_compute, load
from tests.support.packages import files_of, make_tree, snapshot
from tests.support.shell import archsplit, run

LIBRARY, DATA = "lib/libsample.so.1", "lib/rocblas/library/TensileLibrary_lazy_{}.dat"


def prefix(root, library, *gpus):
    (root / DATA).parent.mkdir(parents=True)
    shutil.copy(library, root / LIBRARY)
    (root / "lib/libsample.so").symlink_to("libsample.so.1")
    for gpu in gpus:
        (root / DATA.format(gpu)).write_text(gpu)
    return root


@pytest.fixture(scope="module")
def fat(tmp_path_factory):
    return prefix(tmp_path_factory.mktemp("fat") / "sample", build.hip_library("gfx900 gfx1030"), "gfx900", "gfx1030")


@pytest.fixture(scope="module")
def split(fat):
    archsplit("split", fat, "-o", fat.parent / "out", "--layout", "prefix", "--name", "sample")
    return fat.parent / "out"


def opened(library, **variables):
    """With no loader on the search path."""
    Path("dump").mkdir(exist_ok=True)
    return run(build.opener(), library, env={"DUMP_DIR": "dump", **variables})


def test_what_is_written(split):
    assert sorted(path.name for path in split.iterdir()) == ["sample", "sample-gfx10", "sample-gfx9"]
    assert {path.name for tree in split.iterdir() for path in tree.iterdir()} == {"lib"}
    (pack,) = files_of(split / "sample-gfx10") - {DATA.format("gfx1030")}
    assert Path(pack).match("lib/archsplit/libsample.so.1-*/gfx10.pack")
    run_path = run("patchelf", "--print-rpath", split / "sample" / LIBRARY).stdout
    assert run_path == f"$ORIGIN/archsplit/{Path(pack).parent.name}\n"


@pytest.mark.parametrize("copy", ["-a", "-rs"], ids=["copied", "linked"])
def test_it_runs_anywhere_with_no_variable(split, tmp_path, copy):
    (tmp_path / "profile").mkdir()
    run("cp", copy, f"{split}/sample/.", f"{split}/sample-gfx10/.", "profile")
    computed = hip_compute("5.2", "sample", tmp_path / "profile" / LIBRARY, SAMPLE_COUNT, with_loader=False)
    assert computed.numbers == sample_numbers()


def test_a_family_that_is_missing_is_named(split, tmp_path):
    sysfs = fake_sysfs(tmp_path / "sys", 100300)
    assert "install sample-gfx10\n" in opened(split / "sample" / LIBRARY, ARCHSPLIT_SYSFS=sysfs).stderr
    found = opened(
        split / "sample" / LIBRARY, ARCHSPLIT_SYSFS=sysfs, ARCHSPLIT_PATH=split / "sample-gfx10/lib/archsplit"
    )
    assert not found.stderr


def test_the_other_commands_take_it(fat, split, tmp_path):
    archsplit("verify", fat, split)
    archsplit("check", split, "--gpu", "gfx1030")
    assert extracted(split) == extracted(fat)
    archsplit("join", split, "-o", "joined")
    assert snapshot(tmp_path / "joined") == snapshot(fat)


def test_it_is_still_read_under_other_names(fat, split):
    moved = [shutil.copytree(tree, f"place{n}", symlinks=True) for n, tree in enumerate(sorted(split.iterdir()))]
    archsplit("verify", fat, *moved)
    archsplit("check", *moved, "--gpu", "gfx1030")
    archsplit("check", moved[0], "--gpu", "gfx1030", status=1)


def test_builds_merge_into_it(tmp_path):
    builds = [prefix(tmp_path / gpu, build.hip_library(gpu), gpu) for gpu in ("gfx900", "gfx1030")]
    archsplit("merge", *builds, "-o", "out", "--layout", "prefix", "--name", "sample")
    assert extracted("out") == extracted(builds[0]) + extracted(builds[1])
    assert DATA.format("gfx900") in files_of(tmp_path / "out/sample-gfx9")


def test_a_link_into_its_own_tree_is_no_second_library(fat, tmp_path):
    tree = shutil.copytree(fat, tmp_path / "tree", symlinks=True)
    (tree / "lib/libalias.so").symlink_to(tree / LIBRARY)
    assert extracted(tree) == extracted(fat)


def test_a_ready_loader_takes_the_compilers_place(fat):
    options = ["split", fat, "--layout", "prefix", "-o"]
    archsplit(*options, "out", env={"ARCHSPLIT_LOADER": build.loader(), "PATH": "/nonexistent"})
    assert next(Path("out").rglob("libarchsplit.so.1")).read_bytes() == build.loader().read_bytes()
    refused = archsplit(*options, "other", env={"ARCHSPLIT_LOADER": build.loader("arm64")}, status=2)
    assert "ARCHSPLIT_LOADER is no loader for amd64" in refused.stderr


def test_it_cannot_be_a_deb(fat):
    refused = archsplit("split", fat, "-o", "out", "--layout", "prefix", "--format", "deb", status=2)
    assert "cannot go with --format deb" in refused.stderr
    assert not Path("out").exists()


def test_a_library_opens_under_each_of_its_names(tmp_path):
    """conda has CUDA's libraries in targets/, and links to them in lib/."""
    real, names = "targets/x86_64-linux/lib/libmade.so.1", ["lib/libmade.so.1", "lib/a/b/absolute.so", "x/hard.so"]
    links = {names[0]: f"../{real}", names[1]: str(tmp_path / "fat" / real), "lib64": "lib"}
    fat = make_tree(tmp_path / "fat", {real: stored.library(), **links, "x/other": b""}, name=None)
    (fat / names[2]).hardlink_to(fat / real)
    expected = load(fat / real).containers
    archsplit("split", fat, "--layout", "prefix", "--name", "made", "-o", "out")
    archsplit("verify", fat, "out")
    archsplit("join", "out", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(fat)
    (link,) = Path("out/made/x/archsplit").iterdir()

    shutil.rmtree(fat)
    parts = [f"{each}/." for each in (tmp_path / "out").iterdir()]
    joins = {
        fat: ["-a", *parts],
        tmp_path / "linked": ["-rs", *parts],
        tmp_path / "twice": ["-rs", f"{tmp_path}/linked/."],
    }
    for joined, arguments in joins.items():
        joined.mkdir()
        run("cp", *arguments, joined)
        # Behind a link to a directory, `cp -rs` leaves the common tree alone.
        for name in (real, *names, *["lib64/libmade.so.1"] * (joined == fat)):
            result = load(joined / name, env={"LD_LIBRARY_PATH": ""})
            assert (len(result.containers), result.stderr) == (len(expected), ""), joined / name
    link.unlink()
    assert "under this name the library does not find its loader" in archsplit("verify", "back", "out", status=1).stdout
