"""apt with a state of its own. It does all fetching and checks all signatures, and needs no root."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from debian.deb822 import Deb822

from splitter.base.errors import ArchsplitError
from splitter.features.repo.catalog import Catalog
from splitter.features.repo.release import Release, release_of
from splitter.formats.deb.repository import is_own_release

# The machine's hooks would refresh its own caches, and fetch indexes that are of no use here.
_CONFIGURATION = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear APT::Architectures;
Acquire::Languages "none";
Acquire::Retries "3";
APT::Get::Always-Include-Phased-Updates "true";
Debug::NoLocking "true";
"""
_HELPER = "/usr/lib/apt/apt-helper"


def native_architecture() -> str:
    if not shutil.which("apt-get"):
        raise ArchsplitError("repo needs apt, and apt-get was not found", "`archsplit split` takes .deb files")
    return _run(["apt-config", "dump", "--format", "%v", "APT::Architecture"], "cannot ask apt").decode()


class PrivateApt:
    """An apt with lists of its own. It has the machine's keys, proxies and logins, and by default its sources."""

    def __init__(self, directory: Path, sources: Sequence[str], architecture: str) -> None:
        directory = directory.absolute()
        self._lists, self._architecture = directory / "lists", architecture
        (directory / "lists/partial").mkdir(parents=True)
        (directory / "empty").mkdir()
        (directory / "apt.conf").write_text(_CONFIGURATION)
        settings: dict[str, object] = {
            "APT::Architectures::": architecture,
            "Dir::State::Lists": directory / "lists",
            "Dir::State::status": os.devnull,
            "Dir::State::extended_states": os.devnull,
            "Dir::Cache": directory,
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Cache::srcpkgcache": "",
            **dict.fromkeys(_other_indexes(), "false"),
        }
        if sources:
            (directory / "sources.list").write_bytes(os.fsencode("".join(f"{line}\n" for line in sources)))
            settings["Dir::Etc::SourceList"] = directory / "sources.list"
            settings["Dir::Etc::SourceParts"] = settings["Dir::Etc::PreferencesParts"] = directory / "empty"
            settings["Dir::Etc::Preferences"] = directory / "empty/preferences"
            settings["APT::Default-Release"] = ""
        self._options = ["-c", str(directory / "apt.conf"), *(f"-o{key}={value}" for key, value in settings.items())]

    def catalog(self, target_release: str | None) -> Catalog:
        """Fetches the lists. One that cannot be had is an error. `target_release` is apt's `-t`."""
        _run(["apt-get", *self._options, "update", "--error-on=any"], "apt cannot read the sources")
        lists = list(self._package_lists())
        target = [f"-oAPT::Default-Release={target_release}"] if target_release else []
        candidates = _run(["apt-cache", *self._options, *target, "dumpavail"], "apt cannot read its lists")
        return Catalog(lists, candidates.decode(errors="replace"), self._architecture)

    def _package_lists(self) -> Iterator[tuple[Release, str]]:
        """The text of each, in the order of the sources. Those that archsplit made are taken away from apt."""
        command = ["apt-get", *self._options, "indextargets", "--format", "$(FILENAME)", "Created-By: Packages"]
        # apt names the files of a source alike, up to their last part.
        releases = {
            str(path).rpartition("_")[0]: Deb822(path.read_text("utf-8", errors="replace"))
            for path in sorted(self._lists.glob("*Release"))
        }
        for name in dict.fromkeys(os.fsdecode(_run(command, "apt cannot read its lists")).splitlines()):
            start = max((each for each in releases if name.startswith(f"{each}_")), key=len, default="")
            fields = releases.get(start, Deb822())
            if is_own_release(fields):
                # The owner's machine may well use the repository, which must not become its own input.
                Path(name).unlink()
            else:
                text = _run([_HELPER, "cat-file", name], "apt cannot read its lists").decode(errors="replace")
                yield release_of(fields), text
        # apt fetches no list that is empty, as that of security updates is at first.
        yield from ((release_of(fields), "") for fields in releases.values() if not is_own_release(fields))

    def download(self, name: str, version: str, directory: Path) -> Path:
        """Into a directory that does not exist yet."""
        directory.mkdir()
        _run(["apt-get", *self._options, "download", f"{name}={version}"], "apt cannot fetch it", directory)
        for path in directory.iterdir():
            return path.resolve()
        raise ArchsplitError("apt fetched no file for it")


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
