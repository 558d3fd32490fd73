"""The program `archsplit-select`: its shell source filled in with what archsplit knows, and its package."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from splitter import __version__
from splitter.base.errors import ArchsplitError
from splitter.base.output import check_output
from splitter.base.resources import shipped
from splitter.features.system.installed import SELECTION_FILE
from splitter.features.system.selection import AMD_MAJORS, gpu_series
from splitter.formats.deb.control import MAINTAINER, format_control
from splitter.formats.deb.documents import compressed
from splitter.formats.deb.format import DebFormat
from splitter.formats.deb.loader_package import own_package
from splitter.formats.deb.repository import COMPONENT, ORIGIN, SUITES_FIELD
from splitter.formats.deb.templates import Templates
from splitter.gpu import tables
from splitter.gpu.lists import GPU_SETS, UNLISTED_CAPABILITY
from splitter.gpu.targets import PROCESSOR_PATTERN
from splitter.package import ANY_ARCHITECTURE, Package
from splitter.tree import FIXED_TIME, FileTree, new_file

SELECT_PACKAGE = "archsplit-select"
_SOURCES = "features/system"
_PARTS = ("devices", "suites", "apt", "rpm")
# The variables of selector.control that the program fills in when it runs.
_RUN_TIME_VALUES = ("name", "choice", "skipped", "forbidden")


def select_program() -> str:
    """One file of POSIX shell."""
    twins = (f"sm{one}=sm{other}" for pair in tables.RENAMED for one in sorted(pair) for other in pair - {one})
    values = {"version": __version__, "maintainer": MAINTAINER} | {name: f"${{{name}}}" for name in _RUN_TIME_VALUES}
    control = format_control(Templates().fields("selector.control", values))
    constants = {
        "VERSION": __version__,
        "NAME_PREFIX": "archsplit-only-",
        "LONGEST_NAME": "100",
        "SELECTION_FILE": SELECTION_FILE,
        "SELECTION_HEADER": "archsplit-selection 1",
        "SUITES_FIELD": SUITES_FIELD,
        "COMPONENT": COMPONENT,
        "ORIGIN": ORIGIN,
        "PROCESSOR_PATTERN": PROCESSOR_PATTERN.replace("(?:", "("),
        "AMD_MAJORS": _words(AMD_MAJORS),
        "SERIES": _words(",".join(gpu.tag for gpu in gpus) for gpus in gpu_series()),
        "INTEGRATED": _words(sorted(tables.AMD_INTEGRATED)),
        "STAND_INS": _words(f"{gpu}={other}" for gpu, other in tables.OVERRIDES.items()),
        "TWINS": _words(twins),
        "SETS": _words(f"{name}={','.join(members)}" for name, members in GPU_SETS.items()),
        "PRODUCTS": "\n".join(f"s/{pattern}/{gpu}/g" for gpu, pattern in tables.PRODUCT_PATTERNS.items()),
        "UNLISTED_CAPABILITY": UNLISTED_CAPABILITY,
        "PCI_IDS": _words(f"{first:#x},{last:#x},sm{capability}" for first, last, capability in tables.PCI_IDS),
        "TEGRA": _words(f"{chip}=sm{capability}" for chip, capability in tables.TEGRA.items()),
    }
    generated = "".join(f"{name}={shlex.quote(value)}\n" for name, value in constants.items())
    generated += f"\ncontrol_file() {{\n    cat <<END\n{control}END\n}}\n"
    main, *parts = (shipped(f"{_SOURCES}/select-{part}.sh").read_text(encoding="utf-8") for part in ("main", *_PARTS))
    main = main.replace("# The other parts go here.\n", "\n".join(parts))
    # The shipped file cannot run without its tables, so it gets its first line here.
    return "#!/bin/sh\n" + main.replace("# The generated part goes here.\n", generated)


def run_select(names: Sequence[str], none: bool, root: Path | None, output: Path) -> str:
    """Has the program write a selector. Returns what it says, and raises its error."""
    command = ["sh", "-c", select_program(), SELECT_PACKAGE, "--output", str(output), *["--none"] * none, "--", *names]
    check_output(output, [])
    # A signal kills the program before it can clean up.
    with tempfile.TemporaryDirectory() as scratch:
        other = {"ARCHSPLIT_ROOT": str(root.absolute()), "DPKG_ADMINDIR": f"{root}/var/lib/dpkg"} if root else {}
        environment = {**os.environ, **other, "TMPDIR": scratch}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        said = dict(re.findall(rf"(?m)^{SELECT_PACKAGE}: (error|hint): (.*)", done.stderr))
        raise ArchsplitError(said.get("error", f"{SELECT_PACKAGE} failed: {done.stderr.strip()}"), said.get("hint"))
    return done.stdout


def select_package() -> Package:
    manual = compressed(shipped(f"{_SOURCES}/{SELECT_PACKAGE}.1").read_bytes())
    tree = FileTree(SELECT_PACKAGE)
    tree.add(new_file(f"usr/bin/{SELECT_PACKAGE}", select_program().encode(), FIXED_TIME, 0o755))
    tree.add(new_file(f"usr/share/man/man1/{SELECT_PACKAGE}.1.gz", manual, FIXED_TIME))
    return own_package(Package(DebFormat.name, tree), "select.control", ANY_ARCHITECTURE, SELECT_PACKAGE)


def _words(words: Iterable[str]) -> str:
    return " ".join(words)
