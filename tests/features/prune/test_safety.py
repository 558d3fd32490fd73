"""What `prune` leaves whole, what it refuses, and what it promises in a dry run."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import splitter
from tests.support import stored
from tests.support.code_files import bundle, cubin, fatbin
from tests.support.machines import layout
from tests.support.packages import make_deb, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, archsplit, archsplit_json, run
from tests.support.wheels import contents_of, make_wheel

pytestmark = pytest.mark.fast

RECORD = ".archsplit.pruned.json"


def tensile(library, *gpus):
    return {f"{library}/library/TensileLibrary_lazy_{gpu}.dat": gpu.encode() for gpu in gpus}


def tree_of(files, name="tree"):
    return make_tree(Path(name).absolute(), files, name=None)


def unserved(result):
    return [row["path"] for row in result.to_json()["left"] if row["kind"] == "unserved"]


def test_what_has_nothing_for_the_gpu_is_left_whole_and_named():
    main = {"libmain.so": stored.library(), "k.fatbin": fatbin(80, 90), "cubins/a": cubin(80), "cubins/b": cubin(90)}
    tree = tree_of({**main, **tensile("rocblas", "gfx900", "gfx1030"), "small.fatbin": fatbin(70, 80)})
    before = snapshot(tree)
    result = splitter.prune(tree, gpus="sm_70", in_place=True)
    assert sorted(unserved(result)) == ["cubins/", "k.fatbin", "libmain.so", "rocblas/library/"]
    assert "  libmain.so (" in result.to_text()
    assert {path for path, row in snapshot(tree).items() if row != before.get(path)} == {"small.fatbin", RECORD}

    dropped = splitter.prune(tree, gpus="sm_70", in_place=True, drop_unserved=True)
    assert (unserved(dropped), splitter.inspect(tree).targets) == ([], ("sm_70",))
    assert not list(tree.rglob("*.dat"))


def test_loose_code_for_other_gpus_goes_where_the_main_library_is_served():
    cubins = {f"gemm/kernel.{n:012x}.cubin": cubin(100) for n in range(40)}
    tree = tree_of({"libmain.so": stored.library(), **cubins, **tensile("hipblaslt", "gfx90a")})
    result = archsplit("prune", tree, "--in-place", "--gpu", "sm_90,gfx1030")
    assert sorted(os.listdir(tree)) == [RECORD, "hipblaslt", "libmain.so"]
    assert (len(result.stdout.splitlines()), result.stderr) == (4, "")
    assert result.stdout.splitlines()[-1].endswith("; 6 B of other GPUs' code is left.")


def test_each_library_s_data_is_judged_alone_below_a_gpu_s_name():
    tree = tree_of(tensile("rocm-gfx110X/rocblas", "gfx1100", "gfx1102") | tensile("rocm-gfx110X/hipblaslt", "gfx1100"))
    assert unserved(splitter.prune(tree, gpus="gfx1102", in_place=True)) == ["rocm-gfx110X/hipblaslt/library/"]


@pytest.mark.parametrize(("first", "second"), [("", ""), ("lib", ""), ("", "lib"), ("", "lib/libmain.so")])
def test_a_gpu_whose_code_is_gone_is_refused_until_it_is_installed_again(first, second):
    tree = tree_of({"lib/libmain.so": stored.library(), "lib/later.co": bundle("gfx900", "gfx1100")})
    archsplit("prune", tree / first, "--in-place", "--gpu", "gfx1030", "--exclude", "later.co")
    pruned = snapshot(tree)
    for gpus in ("gfx900", "gfx900,gfx1030"):
        said = archsplit("prune", tree / second, "--in-place", "--gpu", gpus, status=2).stderr
        assert "it was pruned for gfx1030, and for gfx900 " in said
    assert snapshot(tree) == pruned
    (tree / "lib/libmain.so").write_bytes(stored.library())
    splitter.prune(tree / second, gpus="gfx900", in_place=True)
    assert splitter.inspect(tree / "lib/libmain.so").targets == ("gfx900",)


def test_the_record_remembers_removed_files_and_every_earlier_run():
    tree = tree_of({**tensile("rocblas", "gfx900", "gfx90a", "gfx1030"), "a.co": bundle("gfx900", "gfx90a", "gfx1100")})
    (tree / "k.fatbin").write_bytes(fatbin(80, 90))
    splitter.prune(tree, gpus="gfx90a,gfx1030,gfx1100", in_place=True)
    splitter.prune(tree, gpus="gfx1030,gfx1100", in_place=True)
    for gpu in ("gfx900", "gfx90a"):
        with pytest.raises(splitter.ArchsplitError, match=f"for {gpu} a.co has lost its code"):
            splitter.prune(tree, gpus=gpu, in_place=True)
    (tree / "a.co").unlink()
    with pytest.raises(splitter.ArchsplitError, match=r"files such as \S+gfx900.dat are gone"):
        splitter.prune(tree, "copy", gpus="gfx900")
    # It has lost nothing, since its library was left whole.
    assert splitter.prune(tree, gpus="gfx1030,sm_90", in_place=True).to_json()["replaced_files"] == ["k.fatbin"]


@pytest.mark.parametrize(("text", "cause"), [(b"{", "damaged record"), (b'{"version": 9}', "a newer archsplit")])
def test_a_record_that_cannot_be_read_is_not_taken_for_none(text, cause):
    tree = tree_of({"libmain.so": stored.library(), RECORD: text})
    assert cause in archsplit("prune", tree, "--in-place", "--gpu", "gfx900", status=2).stderr


def test_odd_files_without_gpu_code_stop_nothing():
    odd = {
        "cut.so": Path("/bin/true").read_bytes()[:4000],
        "cut.a": b"!<arch>\nshort",
        "cut.cubin": fatbin(80)[:40],
        "a-1.dist-info/RECORD": b'a,b.txt,,\n"\xff\0\n../../x\n',
        "conda-meta/a-1-0.json": b"[",
        "line\nbreak": b"",
        "loop": "loop",
    }
    tree = tree_of({"libmain.so": stored.library(), **odd})
    os.mkfifo(tree / "pipe")
    result = splitter.prune(tree, gpus="gfx1030", in_place=True)
    assert result.to_json()["replaced_files"] == ["libmain.so"]
    assert sum("is not read" in warning for warning in result.warnings) >= 4
    (tree / "line\nbreak").unlink()
    assert splitter.inspect(tree / "libmain.so").targets == ("gfx1030",)

    (tree / "libcut.so").write_bytes(stored.library()[:9000])
    assert "libcut.so: truncated" in archsplit("prune", tree, "--in-place", "--gpu", "gfx1030", status=2).stderr
    archsplit("prune", tree, "--in-place", "--gpu", "gfx1030", "--exclude", "libcut.so")


def test_a_log_that_is_being_written_stops_nothing():
    tree = tree_of({"libmain.so": stored.library(), "server.log": b"started\n"})
    program = """
import sys
from splitter.cli.main import main
sys.addaudithook(lambda event, arguments: event == "open" and "libmain" in str(arguments[0]) and log.write(b"more"))
log = open("tree/server.log", "ab", buffering=0)
main()
"""
    said = run(sys.executable, "-c", program, "prune", tree, "--in-place", "--gpu", "gfx1030").stderr
    assert "server.log is not read: another program is writing to it" in said


def differences(before, after):
    files = {path for path, row in (*before.items(), *after.items()) if row[2]}
    return {path for path in files if before.get(path) != after.get(path)}


@pytest.mark.parametrize("way", [["--in-place"], ["-o", "out"]])
def test_the_dry_run_is_the_real_run_s_plan(way):
    files = {"made/lib.so": stored.library(), "made/keep.so": stored.library(), "made/k/1": cubin(80)}
    shutil.unpack_archive(
        make_wheel("fat", "made", files | tensile("made/rocblas", "gfx900", "gfx1030")), "site", "zip"
    )
    before, command = snapshot(Path("site")), ["prune", "site", *way, "--gpu", "gfx1030", "--exclude", "keep.so"]
    plan = archsplit_json(*command, "--dry-run")
    assert (snapshot(Path("site")), sorted(os.listdir())) == (before, ["fat", "site"])
    assert archsplit_json(*command) == plan | {"dry_run": False}
    named = {path for key in ("replaced_files", "removed_files", "updated_lists", "records") for path in plan[key]}
    assert named == differences(before, snapshot(Path(plan["path"])))
    assert "made/lib.so" in named and "made/keep.so" not in named
    left = sum(path.stat().st_size for path in Path(plan["path"], "made").rglob("*") if path.is_file())
    assert plan["bytes_saved"] == sum(map(len, files.values())) + len("gfx900gfx1030") - left


@pytest.mark.parametrize("in_place", [False, True])
def test_a_folder_of_wheels(in_place):
    make_wheel("fat", "cubins", {"cubins/1": cubin(100), "cubins/__init__.py": b""})
    made = make_wheel("fat", "made", {"made/lib.so": stored.library()})
    plain = make_wheel("fat", "plain", {"plain.py": b""}, tag="py3-none-any")
    run("tar", "-czf", "fat/source-1.tar.gz", "-C", "fat", plain.name)
    small = shutil.copytree("fat", Path("small")) if in_place else Path("small")
    report = archsplit_json("prune", *([small, "--in-place"] if in_place else ["fat", "-o", small]), "--gpu", "H100")
    assert (report["replaced_files"], len(report["removed_files"])) == ([f"{made.name}/made/lib.so"], 1)
    assert differences(snapshot(Path("fat")), snapshot(small)) == {path.name for path in Path("fat").glob("[cm]*")}
    assert splitter.inspect(small).targets == ("sm_90",)
    assert splitter.verify("fat", small, gpus="H100").findings == ()
    assert not splitter.verify("fat", small, gpus="A100").passed


def test_the_wrong_gpu_empties_no_wheel_of_a_folder():
    cubins = make_wheel("fat", "cubins", {"cubins/1": cubin(100)})
    make_wheel("fat", "made", {"made/lib.so": stored.library()})
    make_wheel("fat", "tool", {"tool/k": fatbin(70, 80)})
    splitter.prune("fat", "small", gpus="sm_70")
    assert contents_of(Path("small", cubins.name)) == contents_of(cubins)
    assert "it has no code for sm_60" in archsplit("prune", "fat", "--gpu", "sm_60", "-o", "none", status=2).stderr
    assert not Path("none").exists()


def test_several_inputs(fat):
    tree = tree_of({"a.so": stored.library(), "link.so": "a.so", "k.fatbin": fatbin(80, 90)})
    (tree / "b.so").hardlink_to(tree / "a.so")
    deb = make_deb(fat)
    splitter.prune([tree, deb, tree / "a.so"], "out", gpus="gfx900")
    assert [splitter.inspect(f"out/{name}").targets for name in ("a.so", deb.name, "tree/b.so")] == [("gfx900",)] * 3
    said = archsplit("prune", tree, "out/tree", "--gpu", "gfx900", "-o", "clash", status=2).stderr
    assert "has the same name" in said

    report = splitter.prune([*sorted(tree.glob("*.so")), deb], gpus="gfx900", in_place=True).to_json()
    assert len(report["inputs"]) == 3
    assert snapshot(tree).keys() == snapshot(Path("out/tree")).keys()
    assert (tree / "a.so").samefile(tree / "b.so") and (tree / "link.so").is_symlink()
    assert splitter.inspect([tree / "a.so", deb]).targets == ("gfx900",)


def test_a_fault_in_a_later_input_changes_no_earlier_one():
    first, second = tree_of({"a.so": stored.library()}, "1"), tree_of({"b.so": stored.library()[:9000]}, "2")
    before = snapshot(first)
    archsplit("prune", first, second, "--in-place", "--gpu", "gfx900", status=2)
    assert snapshot(first) == before


def test_native_is_this_machine_s_gpus(tmp_path):
    def on(name, *command, **options):
        root = layout(tmp_path / name, name)
        variables = {"ARCHSPLIT_SYSFS": root / "sys", "ARCHSPLIT_PROCFS": root / "proc", "PATH": "/nonexistent"}
        return run(*ARCHSPLIT, *command, env=variables, **options)

    command = ["prune", tree_of({"a.so": stored.library()}), "--dry-run", "--json", "--gpu", "native"]
    assert json.loads(on("AMD and NVIDIA", *command).stdout)["gpus"] == ["gfx90a", "sm_89"]
    assert "it has none" in on("none", *command, status=2).stderr
    assert "cannot be identified" in on("unknown PCI ID", *command, status=2).stderr
