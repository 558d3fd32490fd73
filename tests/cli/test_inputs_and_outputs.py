"""An input is read as one version, an output belongs to one run, and what is said after a signal is true."""

import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

import splitter
from tests.support import stored
from tests.support.packages import make_deb, snapshot
from tests.support.shell import ARCHSPLIT, archsplit, run

TO_TREES = ["--format", "tree", "--no-loader"]
UNPRIVILEGED = ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all"] if os.geteuid() == 0 else []


def once(action):
    """A progress listener that acts when the first long step begins."""
    pending = [action]
    return lambda *_: pending and pending.pop()()


def split(source, output, **options):
    return splitter.split(source, output, format="tree", loader=False, **options)


def prune(source, output, **options):
    return splitter.prune(source, output, gpus="gfx900", **options)


def replace(path):
    shutil.copy2(path, "next")
    os.replace("next", path)


def overwrite_and_set_the_time_back(path):
    status = path.stat()
    with path.open("r+b") as file:
        file.write(b"\x7f")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("change", [replace, overwrite_and_set_the_time_back])
@pytest.mark.parametrize("command", [split, prune, splitter.extract])
@pytest.mark.parametrize("kind", ["file", "tree", "deb"])
def test_an_input_that_changes_is_an_error(fat, tmp_path, monkeypatch, command, change, kind):
    """The change comes between two reads, whichever those are."""
    library = make_deb(fat, "none") if kind == "deb" else fat / stored.LIBRARY
    before, real_pread, reads = set(tmp_path.iterdir()), os.pread, []

    def pread(descriptor, *arguments):
        reads.append(os.readlink(f"/proc/self/fd/{descriptor}"))
        data = real_pread(descriptor, *arguments)
        if reads[-1] == str(library) and reads.count(str(library)) == (6 if kind == "deb" else 20):
            change(library)
        return data

    monkeypatch.setattr(os, "pread", pread)
    with pytest.raises(splitter.ArchsplitError, match=f"{library.name}: the file changed while it was being read"):
        command(fat if kind == "tree" else library, "out")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("existed", [False, True])
def test_two_runs_never_share_a_directory(fat, tmp_path, existed):
    outcomes = []

    def rival():
        outcomes.append(archsplit("extract", fat, "-o", "out", status=None))

    if existed:
        (tmp_path / "out").mkdir()
        split(fat, "out", progress=once(rival))
        assert "from a run that is under way or was killed" in outcomes[0].stderr
        archsplit("verify", fat, "out")
    else:
        with pytest.raises(splitter.ArchsplitError, match="not empty"):
            split(fat, "out", progress=once(rival))
        archsplit("extract", fat, "-o", "alone")
        assert snapshot(tmp_path / "out") == snapshot(tmp_path / "alone")


def test_a_file_that_appears_meanwhile_is_not_replaced(fat, tmp_path):
    with pytest.raises(splitter.ArchsplitError, match="exists already"):
        prune(fat / stored.LIBRARY, "out.so", progress=once(lambda: (tmp_path / "out.so").write_text("theirs")))
    assert (tmp_path / "out.so").read_text() == "theirs"


def test_a_file_goes_into_a_directory_that_is_written_as_one(fat, tmp_path):
    archsplit("prune", fat / stored.LIBRARY, "--gpu", "gfx900", "-o", "new/")
    assert (tmp_path / "new/libmade.so.1").is_file()


def test_a_read_only_tree_goes_into_an_existing_directory(fat, tmp_path):
    run("chmod", "-R", "a-w", fat)
    (tmp_path / "existing").mkdir()
    for output in ("new", "existing"):
        run(*UNPRIVILEGED, *ARCHSPLIT, "prune", fat, "--gpu", "gfx900", "-o", output)
    assert snapshot(tmp_path / "existing") == snapshot(tmp_path / "new")
    assert snapshot(tmp_path / "new")["usr"][0] == "dr-xr-xr-x"
    run("chmod", "-R", "u+w", tmp_path)


@pytest.mark.parametrize(
    ("function", "is_written"), [("os.mkdir", False), ("os.utime", False), ("os.rename", True), ("os.rmdir", True)]
)
@pytest.mark.parametrize("existed", [False, True])
def test_what_is_said_after_a_signal_is_true(fat, tmp_path, function, is_written, existed):
    """The signal comes after the first call of the function that bears on the output."""
    wanted = "'/out' in str(arguments[-1]) and '.archsplit' not in str(arguments[-1])" if "rename" in function else "1"
    wanted = "os.path.exists('out/usr')" if "rmdir" in function else wanted
    program = f"""
import os, signal
from splitter.cli.main import main
real = {function}
def signalling(*arguments, **options):
    real(*arguments, **options)
    if {wanted}:
        os.kill(os.getpid(), {int(signal.SIGINT)})
{function} = signalling
main()
"""
    archsplit("prune", fat, "--gpu", "gfx900", "-o", "whole")
    if existed:
        (tmp_path / "out").mkdir()
    said = run(sys.executable, "-c", program, "prune", fat, "--gpu", "gfx900", "-o", "out", status=2).stderr
    aftermath = "out had been written in full" if is_written else "nothing was written"
    assert said == f"archsplit: error: interrupted; {aftermath}\n"
    assert snapshot(tmp_path / "out") == (snapshot(tmp_path / "whole") if is_written else {})
    assert not list(tmp_path.glob(".archsplit*"))


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", ">&- <&-"])
def test_closed_streams_do_not_change_the_status(fat, tmp_path, redirection):
    (tmp_path / "archsplit.toml").write_text("[package.other]")
    for arguments, status in (("--gpu gfx900", 0), ("--gpu gfx1100", 1), ("--gpu nonsense", 2)):
        command = ["sh", "-c", f'"$@" {arguments} {redirection}', "sh", *ARCHSPLIT, "check", fat / stored.LIBRARY]
        assert subprocess.run([*command, "--allow", "partial"], capture_output=True).returncode == status


@pytest.mark.parametrize(
    "command", [["check"], ["prune", "--gpu", "gfx900", "-o", "o"], ["split", "-o", "o", *TO_TREES]]
)
def test_settings_for_no_package_are_pointed_out(fat, tmp_path, command):
    (tmp_path / "archsplit.toml").write_text("[package.libmade]\n[package.libmade1]")
    said = archsplit(*command, fat, status=None).stderr
    assert "archsplit.toml: [package.libmade] has no effect, since the inputs are libmade1" in said
    assert "[package.libmade1]" not in said


@pytest.mark.parametrize("setting", ['[check]\ngpus = ""', '[check]\ngpus = [" "]', '[file."a"]\ngpus = ""'])
def test_an_empty_text_is_no_list_of_gpus(fat, tmp_path, setting):
    (tmp_path / "archsplit.toml").write_text(setting)
    assert "gpus: it names no GPU" in archsplit("check", fat, status=2).stderr


def test_a_compiler_variable_that_is_no_command(fat):
    said = archsplit("split", fat, "-o", "out", env={"CC": 'gcc "'}, status=2).stderr
    assert 'CC is not a command: gcc ": no closing quotation' in said


@pytest.mark.parametrize(
    "line",
    [
        "inspect ''",
        "check '' --gpu gfx900",
        "check FAT --markdown ''",
        "check FAT --config ''",
        "extract FAT -o ''",
        "split '' -o out",
        "split FAT -o ''",
        "merge FAT '' -o out",
        "join '' -o out",
        "verify FAT ''",
        "repo librocrand1 -o ''",
        "select gfx900 -o ''",
        "stanzas ''",
        "compile --gpu gfx900 --shard 1/2 --balance '' -- true",
    ],
)
def test_an_empty_path_is_not_the_current_directory(fat, tmp_path, line):
    (here := tmp_path / "here").mkdir()
    words = (fat if word == "FAT" else word for word in shlex.split(line))
    assert "'' is not a path" in archsplit(*words, cwd=here, status=2).stderr
    assert not list(here.iterdir())
