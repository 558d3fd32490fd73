"""The `archsplit` command. Each command imports its work only when it runs, which keeps start-up short."""

import gc
import os
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Annotated, NoReturn

import typer

from splitter import __version__
from splitter.base.errors import ArchsplitError, from_os_error
from splitter.base.output import FINISHED
from splitter.base.signals import raise_when_safe
from splitter.cli import (
    buildroot,
    check,
    compile,
    console,
    debhelper,
    detect,
    extract,
    inspect,
    join,
    nix,
    prune,
    repo,
    select,
    split,
    stanzas,
    verify,
)

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

app = typer.Typer(
    help="Split ROCm and CUDA libraries into one package or wheel per GPU family.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    inspect.inspect,
    extract.extract,
    split.split,
    repo.repo,
    join.join,
    verify.verify,
    check.check,
    detect.detect,
    select.select,
    stanzas.stanzas,
    prune.prune,
    split.merge,
):
    app.command()(command)
app.command("compile")(compile.compile_)
app.command(hidden=True)(debhelper.debhelper)
app.command(hidden=True)(nix.nix)
app.command(hidden=True)(buildroot.buildroot)
app.command(hidden=True)(buildroot.audit)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"archsplit {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _ignore_signals() -> None:
    for stop in _STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    _ignore_signals()
    raise_when_safe(console.Interrupted())


def _fail(message: str, hint: str | None = None) -> NoReturn:
    console.tell("error", message)
    if hint:
        console.tell("hint", hint)
    # Whatever stdout could not take must not fail again at exit.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(2)


def _run() -> None:
    try:
        for stop in _STOP_SIGNALS:
            # Under nohup, a hangup stays ignored.
            if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:
                signal.signal(stop, _interrupt)
        app(prog_name="archsplit")
    finally:
        # The outcome is settled, and only has to be told.
        _ignore_signals()


def main() -> None:
    # Few objects here form cycles, and at the usual rate looking for them takes a tenth of a short command.
    gc.set_threshold(200_000)
    # glibc keeps free memory up to twice the largest block that it has freed. With room for only two windows it would
    # hand them back to the kernel after each comparison, which takes a fifth of `verify`.
    bytes(4 << 20)
    console.prepare_streams()
    finished: list[Path] = []
    FINISHED.set(finished)
    try:
        _run()
    except ArchsplitError as error:
        _fail(str(error), error.hint)
    except OSError as error:
        _fail(str(from_os_error(error)))
    except MemoryError:
        _fail("out of memory", "fewer --jobs need less")
    except console.Interrupted as interruption:
        written = f"{', '.join(map(str, finished))} had been written in full" if finished else "nothing was written"
        _fail(f"interrupted; {interruption.aftermath or written}")
    finally:
        gc.freeze()  # Python would look once more at exit.
