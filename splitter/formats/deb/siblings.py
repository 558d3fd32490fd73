"""Packages that were not given to `split`, and whose relations its new versions break."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from debian.deb822 import Deb822

from splitter.base.errors import BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.deb.dependencies import shuts_out
from splitter.formats.deb.metadata import from_control_tree
from splitter.formats.deb.read_deb import read_control_tar
from splitter.formats.protocol import VersionChange
from splitter.tree import FileTree

_Control = Mapping[str, str]
# A download folder can hold any number, and this is only a warning.
_MOST_NEIGHBOURS = 2000


def left_behind(changes: Sequence[VersionChange], inputs: Sequence[Path], session: Session) -> list[str]:
    """A warning for each package beside the inputs, or in apt's lists, that conflicts with a new version."""
    renewed = {change.identity.name: change for change in changes}
    warnings = {}
    for fields in (*_neighbours(changes, inputs, session), *_dependents_known_to_apt(changes)):
        name = fields.get("Package", "")
        for other in sorted(renewed.keys() & _words_in(fields)) if name not in renewed else ():
            old, new = renewed[other].old_version, renewed[other].identity.version
            if shuts_out(fields, other, old, new.removeprefix(old)):
                warnings[name] = (
                    f"{name} conflicts with every {other} after {old}, so it cannot be installed with {new}; "
                    "if it is of the same source, give it to split too"
                )
    return [warnings[name] for name in sorted(warnings)]


def _words_in(fields: _Control) -> set[str]:
    return {word for value in fields.values() for word in re.split(r"[\s,|(:]+", value)}


def _neighbours(changes: Sequence[VersionChange], inputs: Sequence[Path], session: Session) -> Iterator[_Control]:
    given = {path.resolve() for path in inputs}
    directories = dict.fromkeys(change.path.parent for change in changes if change.path.is_file())
    beside = sorted(path for each in directories for suffix in ("*.deb", "*.ddeb") for path in each.glob(suffix))
    for path in [path for path in beside if path.is_file() and path.resolve() not in given][:_MOST_NEIGHBOURS]:
        # It is no input, so its damage is not this run's business.
        with suppress(BadInputError, OSError), session.scratch_space():
            control = read_control_tar(Span.of_file(path), session)
            yield from_control_tree("", FileTree(str(path)), control).metadata


def _dependents_known_to_apt(changes: Sequence[VersionChange]) -> Iterator[_Control]:
    # apt can take seconds to answer, so it is asked only about files that are named as it names its downloads.
    names = [each.identity.name for each in changes if each.path.match(f"{each.identity.name}_*_*.deb")]
    if not names or not shutil.which("apt-cache"):
        return
    # A pattern, unlike a name, is never taken for a regular expression or a glob.
    targets = ",".join(f"?exact-name({name})" for name in names)
    command = ["apt-cache", "show", f"?or(?breaks(?or({targets})),?conflicts(?or({targets})))"]
    known = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout
    yield from Deb822.iter_paragraphs(known.split("\n"), use_apt_pkg=False)
