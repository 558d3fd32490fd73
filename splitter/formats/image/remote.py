"""Registries and engines. skopeo does the transport, and has the credentials."""

import re
import shutil
import subprocess
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session

# A Path has made one slash of the two.
_REMOTE = re.compile(r"(docker):/+(.+)|(containers-storage):(.+)")


def name_of(path: Path) -> str | None:
    """What skopeo calls it, if the argument names an image elsewhere."""
    found = _REMOTE.fullmatch(str(path))
    return found and (f"docker://{found[2]}" if found[1] else found[0])


def with_tag(name: str) -> tuple[str, str]:
    """The name without its tag or digest, and its tag."""
    found = re.fullmatch(r"(.*?:.*?)(?::(\w[\w.-]*))?(?:@\w+:\w+)?", name)
    assert found
    return found[1], found[2] or "latest"


def pull(name: str, session: Session) -> Path:
    """Copies it into a layout in scratch space."""
    directory = session.scratch.new_path()
    _copy(name, f"oci:{directory.name}:{with_tag(name)[1]}", directory.parent, name, session)
    return directory


def push(directory: Path, tag: str, name: str, session: Session) -> None:
    """A registry gets the tag last, so an interrupted copy leaves none."""
    _copy(f"oci:{directory.name}:{tag}", name, directory.parent, name, session)


def require_skopeo(name: str) -> None:
    if not shutil.which("skopeo"):
        raise ArchsplitError(
            f"{name}: this needs skopeo", "install it, as with `apt install skopeo` or `dnf install skopeo`"
        )


def _copy(source: str, destination: str, directory: Path, name: str, session: Session) -> None:
    """It runs in the layout's directory, because skopeo would take a colon in a path for the start of the tag."""
    require_skopeo(name)
    session.workers.progress(f"Copying {name}", 0, 1)
    # An engine's storage holds one platform.
    every = [] if name.startswith("containers-storage:") else ["--all"]
    command = ["skopeo", "copy", "--quiet", "--remove-signatures", *every, "--", source, destination]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise BadInputError(name, f"skopeo has failed: {result.stderr.strip().rpartition('msg=')[2]}")
    session.workers.progress(f"Copying {name}", 1, 1)
