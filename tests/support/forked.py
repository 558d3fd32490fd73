"""The command line, forked from a process that has done the imports. They are most of a short command's time."""

import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import splitter

_FORKS = multiprocessing.get_context("forkserver")
_MODULES = [module.name for module in pkgutil.walk_packages(splitter.__path__, "splitter.")]
# These two are programs, and would run.
_FORKS.set_forkserver_preload([name for name in _MODULES if not name.endswith(("__main__", "lief_view"))])


def run_forked(arguments, environment):
    with tempfile.TemporaryDirectory() as directory:
        streams = [Path(directory, name) for name in ("stdout", "stderr")]
        process = _FORKS.Process(target=_main, args=(arguments, environment, os.getcwd(), streams))
        process.start()
        process.join()
        texts = [stream.read_text(encoding="utf-8", errors="surrogateescape") for stream in streams]
    return subprocess.CompletedProcess(["archsplit", *arguments], process.exitcode, *texts)


def _main(arguments, environment, directory, streams):
    from splitter.cli.main import main

    for descriptor, stream in enumerate(streams, 1):
        with stream.open("wb") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    # The server has looked up the directory for temporary files, under its own variables.
    tempfile.tempdir = None
    sys.argv = ["archsplit", *arguments]
    main()
