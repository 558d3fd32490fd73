"""Making wheels with zipfile, and installing them with the real pip and uv."""

import base64
import csv
import hashlib
import os
import sys
import zipfile
from pathlib import Path

from tests.support.loading import NO_GPUS
from tests.support.shell import CACHE, made_once, run

TAG = "py3-none-manylinux_2_28_x86_64"
INSTALLERS = ("pip", "uv-hardlink", "uv-symlink")
TOOLS = Path(sys.executable).parent


def record_hash(content):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def wheel_files(name, files, version="1.0", tag=TAG, fields=(), pure=False):
    """All that a wheel holds. A value of `files` is bytes, or a file to read."""
    info = f"{name}-{version}.dist-info"
    head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Description-Content-Type: text/plain"]
    label = f"Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: {str(pure).lower()}\nTag: {tag}\n\n"
    contents = {path: each.read_bytes() if isinstance(each, Path) else each for path, each in files.items()}
    contents.setdefault(f"{info}/METADATA", "\n".join([*head, *fields, "", "Version: in the text\n"]).encode())
    contents.setdefault(f"{info}/WHEEL", label.encode())
    rows = [f'"{path}",{record_hash(content)},{len(content)}\n' for path, content in contents.items()]
    return {**contents, f"{info}/RECORD": "".join([*rows, f"{info}/RECORD,,\n"]).encode()}


def write_zip(path, contents, level=1):
    """At a level that archsplit does not use, so that what it has compressed again shows."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name, (2025, 3, 4, 5, 6, 8))
            entry.external_attr = (0o100755 if content.startswith(b"\x7fELF") else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, level)
    return path


def make_wheel(directory, name, files, version="1.0", tag=TAG, **options):
    contents = wheel_files(name, files, version, tag, **options)
    return write_zip(Path(directory).absolute() / f"{name}-{version}-{tag}.whl", contents)


def contents_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {entry.filename: archive.read(entry) for entry in archive.infolist() if not entry.is_dir()}


def wheel_named(directory, name):
    (wheel,) = Path(directory).glob(f"{name}-*.whl")
    return wheel


def downloaded(requirement, *options):
    """A directory with the wheels of a real project."""
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", *options, requirement, "-d"]
    return made_once(CACHE / "downloads" / requirement, lambda into: run(*download, into))


def torch_stack():
    return downloaded("torch==2.14.1")


def pip(major=""):
    """The program of the newest pip, or of that major version. Any Python can run it."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", f"pip=={major}.*" if major else "pip", "--target"]
    return made_once(CACHE / f"pip{major}", lambda into: run(*install, into)) / "pip/__pip-runner__.py"


class Environment:
    """A virtual environment with nothing in it, not even pip. Its installer sees no index and no settings."""

    def __init__(self, root, installer="pip"):
        self.root, self.cache = Path(root).absolute(), Path(f"{root}-cache").absolute()
        self.python = self.root / "bin/python"
        # pip's major version, or uv's way of linking.
        self._tool, _, self._mode = installer.partition("-")
        run(sys.executable, "-m", "venv", "--without-pip", self.root)
        (self.site,) = self.root.glob("lib/python*/site-packages")

    def command(self, command, *arguments, **options):
        if self._tool == "pip":
            words = [
                self.python,
                pip(self._mode),
                "--isolated",
                "--no-cache-dir",
                "--disable-pip-version-check",
                command,
            ]
        else:
            words = [TOOLS / "uv", "--no-config", "--cache-dir", self.cache, "pip", command, "--python", self.python]
        return run(*words, *arguments, env={"PIP_CONFIG_FILE": os.devnull}, **options)

    def install(self, *arguments, index=None):
        own = ["--no-compile"] if self._tool == "pip" else ["--link-mode", self._mode]
        result = self.command("install", *own, *(["--index-url", index] if index else ["--no-index"]), *arguments)
        assert "extra" not in result.stderr, result.stderr
        return self

    def uninstall(self, *projects):
        self.command("uninstall", *(["--yes"] if self._tool == "pip" else []), *projects)

    @property
    def projects(self):
        return {path.name.partition("-")[0].replace("_", "-") for path in self.site.glob("*.dist-info")}

    @property
    def size(self):
        return sum(path.stat().st_size for path in self.site.rglob("*") if path.is_file())

    def run(self, program, *arguments, env=None, **options):
        """With no variable but those that keep the machine's GPUs out."""
        settings = [f"{name}={value}" for name, value in {**NO_GPUS, **(env or {})}.items()]
        return run("env", "-i", *settings, self.python, "-B", "-c", program, *arguments, **options)

    def assert_records_true(self, complete=True):
        """Every listed hash is right. If `complete`, every file is listed once, and with its hash."""
        listed = []
        for record in self.site.glob("*.dist-info/RECORD"):
            for name, digest, size in csv.reader(record.read_text().splitlines()):
                listed.append(path := Path(os.path.normpath(self.site / name)))
                if digest or (complete and path != record):
                    with path.open("rb") as file:
                        found = base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest()).decode()
                    assert (digest.rstrip("="), int(size)) == (f"sha256={found.rstrip('=')}", path.stat().st_size), name
        own = sorted(path for path in listed if path.is_relative_to(self.site))
        assert own
        assert not complete or set(own) == {path for path in self.site.rglob("*") if path.is_file()} - {
            self.site / ".archsplit.pruned.json"
        }

    def assert_sound(self):
        self.assert_records_true()
        self.command("check")

    def assert_uninstalls(self):
        self.uninstall(*self.projects)
        assert list(self.root.glob("lib/*/site-packages/*")) == []
