"""Results on stdout; warnings, errors and progress on stderr."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from splitter.base.workers import Workers


def print_lines(lines: Iterable[str]) -> None:
    from splitter.base.text import printable

    _print("".join(f"{printable(line)}\n" for line in lines))


def print_json(document: dict[str, Any]) -> None:
    _print(json.dumps(document, indent=2) + "\n")


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell("warning", warning)


def _print(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. That is no reason to change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tell(level: str, message: str) -> None:
    from splitter.base.text import printable

    print(f"archsplit: {level}: {printable(message)}", file=sys.stderr)


def show(text: str) -> None:
    """Several lines on stderr."""
    from splitter.base.text import printable

    print("".join(f"{printable(line)}\n" for line in text.splitlines()), end="", file=sys.stderr)


@contextmanager
def working(jobs: int | None = None) -> Iterator["Workers"]:
    """Workers whose progress is shown if stderr is a terminal."""
    from splitter.base.workers import Workers, default_jobs

    jobs = jobs or default_jobs()
    if not sys.stderr.isatty():
        yield Workers(jobs)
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

        yield Workers(jobs, update)
