"""Results on stdout; warnings, errors and progress on stderr."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from splitter.base.text import as_text, printable


class Printable(Protocol):
    def to_json(self) -> dict[str, Any]: ...

    def to_text(self) -> str: ...


class Interrupted(BaseException):
    """A signal has ended the run. It is no KeyboardInterrupt, which typer would answer in its own way."""

    aftermath: str | None = None


@contextmanager
def if_interrupted(aftermath: str) -> Iterator[None]:
    """Says what an interruption of the block leaves, for a command that may leave something."""
    try:
        yield
    except Interrupted as interruption:
        interruption.aftermath = aftermath
        raise


def prepare_streams() -> None:
    """A closed stream leads nowhere from here on. Otherwise the next file to be opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="backslashreplace"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_result(result: Printable, as_json: bool = False) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        print_text(result.to_text())


def print_lines(lines: Iterable[str]) -> None:
    print_text(as_text(lines))


def print_json(document: dict[str, Any]) -> None:
    print_text(json.dumps(document, indent=2) + "\n")


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell("warning", warning)


def print_text(text: str) -> None:
    """Prints text that is safe for a terminal already."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. That is no reason to change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print_to_stderr(text: str) -> None:
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        # There is nowhere left to say so, and the exit status must still be the command's.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def tell(level: str, message: str) -> None:
    _print_to_stderr(f"archsplit: {level}: {printable(message)}\n")


def narrate(step: str) -> None:
    """Progress that also suits a log."""
    _print_to_stderr(f"archsplit: {printable(step)}\n")


def show(text: str) -> None:
    """Several lines on stderr."""
    _print_to_stderr(as_text(text.splitlines()))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A listener that shows progress, or None if nobody is watching stderr."""
    # Nix gives its builders a terminal, and writes what they print into a log.
    is_log = "NIX_LOG_FD" in os.environ and "IN_NIX_SHELL" not in os.environ
    if not sys.stderr.isatty() or is_log or os.environ.get("TERM") == "dumb":
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def update(stage: str, done: int, total: int) -> None:
            if not done:
                bar.reset(task)
            bar.update(task, description=stage, completed=done, total=total or None)

        yield update
