"""apt with a state of its own. It does all fetching and checks all signatures, and needs no root."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.formats.deb.repository import ORIGIN

# The machine's hooks would refresh its own caches, and fetch indexes that are of no use here.
_CONFIGURATION = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Architectures;
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
"""
# The owner's machine may well use the repository, which must not become its own input.
_OWN_PACKAGES_UNSEEN = f"Package: *\nPin: release o={ORIGIN}\nPin-Priority: -1\n\n"


def native_architecture() -> str:
    if not shutil.which("apt-get"):
        raise ArchsplitError("repo needs apt, and apt-get was not found", "`archsplit split` takes .deb files")
    return _run(["apt-config", "dump", "--format", "%v", "APT::Architecture"], "cannot ask apt").decode()


class PrivateApt:
    """An apt with lists of its own. It has the machine's keys, proxies and logins, and by default its sources."""

    def __init__(self, directory: Path, sources: Sequence[str], architecture: str) -> None:
        directory = directory.absolute()
        (directory / "lists/partial").mkdir(parents=True)
        (directory / "empty").mkdir()
        (directory / "apt.conf").write_text(_CONFIGURATION)
        (directory / "preferences").write_bytes(_OWN_PACKAGES_UNSEEN.encode() + (b"" if sources else _machine_pins()))
        settings: dict[str, object] = {
            "APT::Architectures::": architecture,
            "Dir::State::Lists": directory / "lists",
            "Dir::State::status": os.devnull,
            "Dir::State::extended_states": os.devnull,
            "Dir::Cache": directory,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Cache::srcpkgcache": "",
            "Dir::Etc::Preferences": directory / "preferences",
            **dict.fromkeys(_other_indexes(), "false"),
        }
        if sources:
            (directory / "sources.list").write_bytes(os.fsencode("".join(f"{line}\n" for line in sources)))
            settings["Dir::Etc::SourceList"] = directory / "sources.list"
            settings["Dir::Etc::SourceParts"] = settings["Dir::Etc::PreferencesParts"] = directory / "empty"
            settings["APT::Default-Release"] = ""
        self._options = ["-c", str(directory / "apt.conf"), *(f"-o{key}={value}" for key, value in settings.items())]

    def available(self) -> str:
        """Fetches the lists, and gives the candidate of each package. A list that cannot be had is an error."""
        _run(["apt-get", *self._options, "update", "--error-on=any"], "apt cannot read the sources")
        return _run(["apt-cache", *self._options, "dumpavail"], "apt cannot read its lists").decode(errors="replace")

    def download(self, name: str, version: str, directory: Path) -> Path:
        """Into a directory that does not exist yet."""
        directory.mkdir()
        _run(["apt-get", *self._options, "download", f"{name}={version}"], "apt cannot fetch it", directory)
        for path in directory.iterdir():
            return path.resolve()
        raise ArchsplitError("apt fetched no file for it")


def _machine_pins() -> bytes:
    answer = _run(["apt-config", "shell", "FILE", "Dir::Etc::Preferences/f"], "cannot ask apt")
    path = Path(os.fsdecode(answer).strip().removeprefix("FILE=").strip("'"))
    return path.read_bytes() if path.is_file() else b""


def _other_indexes() -> list[str]:
    """The switch of each kind of index but Packages, such as those that apt-file and AppStream add."""
    keys = _run(["apt-config", "dump", "--format", "%f%n", "Acquire::IndexTargets"], "cannot ask apt").decode().split()
    kinds = [key for key in keys if key.count("::") == 3 and not key.endswith("::deb::Packages")]
    return [f"{kind}::DefaultEnabled" for kind in kinds]


def _run(command: list[str], failure: str, directory: Path | None = None) -> bytes:
    environment = {**os.environ, "LC_ALL": "C"}
    result = subprocess.run(
        command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()
        # apt gives the reason for a bad signature as a warning.
        causes = [line[3:] for line in lines if line.startswith(("E: ", "W: GPG", "W: OpenPGP"))] or lines[-1:]
        raise ArchsplitError(f"{failure}: {'; '.join(' '.join(cause.split()) for cause in causes[:2])}")
    return result.stdout
