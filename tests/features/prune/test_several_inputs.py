"""How the inputs are named does not change what `prune` keeps, and `--exclude` takes the spellings that people type."""

import hashlib
import os
import resource
import subprocess
from pathlib import Path

import pytest

import splitter
from tests.support import stored
from tests.support.code_files import cubin, fatbin
from tests.support.packages import make_deb, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, archsplit, run

pytestmark = pytest.mark.fast


def tree_of(files):
    return make_tree(Path("x").absolute(), {"libk.so": stored.library(), **files}, name=None)


@pytest.mark.parametrize("arguments", [["", "--in-place"], ["libk.so", "-o", ""]])
def test_an_unset_variable_is_not_the_current_directory(arguments):
    before = snapshot(tree := tree_of({"k.cubin": cubin(80)}))
    assert "'' is not a path" in archsplit("prune", *arguments, "--gpu", "90", cwd=tree, status=2).stderr
    assert snapshot(tree) == before


@pytest.mark.parametrize("inputs", [["x"], ["x/libk.so", "x/mine"], ["{top}/x"]])
@pytest.mark.parametrize("pattern", ["mine", "mine/", "x/mine/k.cubin", "./x/mine", "{top}/x/mine/k.cubin", "k.*"])
def test_exclude_in_every_spelling(tmp_path, inputs, pattern):
    tree = tree_of({"mine/k.cubin": cubin(80), "mine/own.cubin": cubin(90)})
    given = [each.format(top=tmp_path) for each in inputs]
    result = splitter.prune(given, gpus="90", in_place=True, exclude=pattern.format(top=tmp_path))
    assert (tree / "mine/k.cubin").exists()
    assert len(result.to_json()["replaced_files"]) == 1


def test_a_pattern_that_matches_nothing_is_refused(tmp_path):
    before = snapshot(tree := tree_of({"mine/k.cubin": cubin(80), ".git/HEAD": b""}))
    for pattern in ("mien/", f"{tmp_path.name}/"):
        with pytest.raises(splitter.ArchsplitError, match=f"--exclude {pattern} matches nothing"):
            splitter.prune(tree, gpus="90", in_place=True, exclude=[".git", pattern])
    assert snapshot(tree) == before


@pytest.mark.parametrize("target", ["../a/k.cubin", "/a/k.cubin", "../a/current"])
@pytest.mark.parametrize("output", [None, "out"])
def test_a_link_in_another_input_keeps_its_file(target, output):
    files = {"a/k.cubin": cubin(80), "a/current": "k.cubin", "a/1.cubin": cubin(80), "a/2.cubin": cubin(90)}
    tree_of(files | {"b/link": target})
    splitter.prune(["x/a", "x/b"], output, gpus="90", in_place=not output)
    top = Path(output or "x")
    assert (top / "b" / target.replace("/a/", "../a/", target[0] == "/")).read_bytes() == cubin(80)
    assert not (top / "a/1.cubin").exists()


def test_documents_stay_when_their_directory_is_the_input():
    tree = tree_of({"share/doc/k.cubin": cubin(80)})
    result = splitter.prune([tree / "libk.so", tree / "share/doc"], gpus="90", in_place=True)
    assert [row["kind"] for row in result.to_json()["left"]] == ["shared"]
    assert (tree / "share/doc/k.cubin").exists()


def test_dpkg_stays_true_for_files_of_several_packages_and_for_a_conffile(tmp_path):
    root = make_tree(tmp_path / "root", {"var/lib/dpkg/status": b""}, name=None)
    for name, files in {"a1": {"usr/a.so": stored.library()}, "b1": {"usr/b.so": stored.library()}, "c1": {}}.items():
        sums = "".join(f"{hashlib.md5(content).hexdigest()}  {path}\n" for path, content in files.items())
        own = files or {"etc/k.fatbin": fatbin(80, 90), "DEBIAN/conffiles": b"/etc/k.fatbin\n"}
        deb = make_deb(make_tree(tmp_path / name, own | {"DEBIAN/md5sums": sums.encode()}, name, Architecture="all"))
        run(
            "dpkg",
            f"--root={root}",
            "--force-not-root",
            "--log=/dev/null",
            "-i",
            deb,
            env={"PATH": "/usr/sbin:/usr/bin"},
        )
    run("cp", "-a", root, "before")
    result = splitter.prune([root / "usr/a.so", root / "usr/b.so", root / "etc"], gpus="90", in_place=True)
    assert len(result.to_json()["replaced_files"]) == 2
    assert run("dpkg", f"--root={root}", "--verify").stdout == ""
    (root / "etc/k.fatbin").write_bytes(fatbin(90))
    assert [finding.file for finding in splitter.verify("before", root, gpus="90").findings] == ["etc/k.fatbin"]


def test_more_directories_than_open_files():
    tree = tree_of({f"{number}/{gpu}.cubin": cubin(gpu) for number in range(120) for gpu in (80, 90)})
    command = [*ARCHSPLIT, "prune", *tree.iterdir(), "--in-place", "--gpu", "90"]
    subprocess.run(command, check=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
    assert {path.name for path in tree.rglob("*.cubin")} == {"90.cubin"}


def test_a_user_s_link_does_not_keep_up_a_refusal():
    files = {"k.cubin": cubin(80)}
    splitter.prune(tree := tree_of(files | {"current": "k.cubin"}), gpus="90", in_place=True)
    assert not os.path.lexists(tree / "current")
    assert splitter.prune(tree_of(files), gpus="80", in_place=True).to_json()["replaced_files"] == ["libk.so"]


def test_a_copy_of_an_installation_has_the_record():
    splitter.prune(tree_of({"k-1.dist-info/RECORD": b"libk.so,sha256=old,1\n"}), "copy", gpus="90")
    with pytest.raises(splitter.ArchsplitError, match="it was pruned for sm_90"):
        splitter.prune("copy", gpus="80", in_place=True)


def test_no_option_is_advised_that_would_not_help_and_no_gap_is_made_up():
    tree = tree_of({"noted.cubin": cubin(70) + b"notes", "a.cubin": cubin(80), "b.cubin": cubin(90)})
    result = splitter.prune(tree, gpus="80,90", in_place=True)
    assert [(row["path"], row["kind"]) for row in result.to_json()["left"]] == [("noted.cubin", "other-data")]
    assert [each for each in result.warnings if "noted" not in each] == []


@pytest.mark.parametrize("change", ["strip p.so", "objcopy --remove-section .comment p.so", "echo more >> p.so"])
def test_verify_sees_what_is_not_loaded(change):
    tree = tree_of({})
    Path("note").write_text("made")
    run("objcopy", "--remove-section=.comment", "--add-section=.comment=note", "--add-symbol=own=1", tree / "libk.so")
    splitter.prune(tree / "libk.so", "p.so", gpus="90")
    assert splitter.verify(tree / "libk.so", "p.so", gpus="90").findings == ()
    run("sh", "-c", change)
    assert splitter.verify(tree / "libk.so", "p.so", gpus="90").findings
