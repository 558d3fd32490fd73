"""The command line itself: start-up, progress and completion."""

import contextlib
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.support import build, mirror
from tests.support.shell import ARCHSPLIT, archsplit, run


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_a_short_command_loads_no_slow_library(command):
    timings = run(sys.executable, "-X", "importtime", "-m", "splitter", command, build.two(), status=None).stderr
    loaded = set(re.findall(r"\| +(\S+)\n", timings))
    assert "splitter.elf.host" in loaded
    assert loaded & {"pydantic", "lief", "capstone", "rich.console", "xml"} == (
        {"capstone"} if command == "check" else set()
    )


def test_progress_is_shown_on_a_terminal_only():
    assert archsplit("split", build.two(), "-o", "quiet", "--no-loader").stderr == ""
    ours, theirs = pty.openpty()
    command = [*ARCHSPLIT, "split", mirror.deb("bookworm", "librocrand1"), "-o", "out", "--format", "tree"]
    shown = b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert b"\x1b" not in process.stdout.read()
    assert b"Writing packs" in shown


def test_completion():
    env = {"_ARCHSPLIT_COMPLETE": "complete_bash", "COMP_WORDS": "archsplit check --ju", "COMP_CWORD": "2"}
    assert archsplit(env=env).stdout.split() == ["--junit"]
