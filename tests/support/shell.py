"""Running archsplit and other programs, and keeping what is slow to make."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.forked import run_forked

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("ARCHSPLIT_TEST_CACHE", ROOT / ".cache"))
ARCHSPLIT = [sys.executable, "-m", "splitter"]
LIBDIR = "usr/lib/x86_64-linux-gnu"
# The variable that is set while a test marked `fast` runs.
FAST = "ARCHSPLIT_TEST_FAST"


def run(*command, status=0, env=None, **options):
    """`status=None` accepts any exit status."""
    words = list(map(str, command))
    options |= {"capture_output": True, "text": True, "errors": "surrogateescape", "env": _environment(env)}
    return _expect(subprocess.run(words, **options), status)


def archsplit(*arguments, status=0, **options):
    """With any of `run`'s options it starts a new interpreter, since they may bear on how Python starts."""
    if options:
        result = run(*ARCHSPLIT, *arguments, status=status, **options)
    else:
        result = _expect(run_forked(list(map(str, arguments)), _environment()), status)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def _environment(changes=None):
    return {**os.environ, "LC_ALL": "C.UTF-8", **{key: str(value) for key, value in (changes or {}).items()}}


def _expect(result, status):
    assert status in (None, result.returncode), (
        f"{result.args} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    )
    return result


def archsplit_json(*arguments, **options):
    """Every document that a test sees is also held against the published schema."""
    return validated(archsplit(*arguments, "--json", **options).stdout, arguments[0])


def validated(text, schema):
    import jsonschema

    document = json.loads(text)
    jsonschema.validate(document, json.loads((ROOT / f"docs/schemas/{schema}.json").read_text()))
    return document


def made_once(directory, make):
    """Calls `make(directory)` unless that has succeeded before, in this process or another."""
    assert not (os.environ.get(FAST) and directory.is_relative_to(CACHE)), "a fast test downloads or compiles"
    directory.parent.mkdir(parents=True, exist_ok=True)
    done = directory.with_name(directory.name + ".done")
    with directory.with_name(directory.name + ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            done.touch()
    return directory


def without_loader_or_compiler(directory):
    """The variables of a machine that has no compiler, and an archsplit that was built without its loaders."""
    (directory / "archsplit_loaders").mkdir(parents=True)
    (directory / "archsplit_loaders/__init__.py").touch()
    return {"PATH": "/nonexistent", "PYTHONPATH": directory}
