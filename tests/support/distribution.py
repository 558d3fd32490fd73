"""A made-up distribution for `repo` to follow, and a key to sign with."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.packages import make_deb, make_tree
from tests.support.shell import run


class Distribution:
    """A flat repository that dpkg's and apt's own tools make. It keeps old versions, as a mirror's pool does.

    `release` are the fields of its Release. Without any it has no such file.
    """

    def __init__(self, directory, **release):
        self.directory, self.release = directory, release
        directory.mkdir(parents=True, exist_ok=True)
        self.line = f"deb [trusted=yes] file:{directory} ./"
        if release:
            self.make_index()

    def upload(self, name, files=None, version="1.0-1", **fields):
        files = files or {}
        sizes = (len(each.read_bytes() if isinstance(each, Path) else each) for each in files.values())
        with tempfile.TemporaryDirectory(dir=self.directory.parent) as work:
            tree = make_tree(Path(work, "tree"), files, name, version, Installed_Size=1 + sum(sizes) // 1024, **fields)
            deb = make_deb(tree).rename(self.directory / f"{name}_{version}_amd64.deb")
        self.make_index()
        return deb

    def make_index(self, more=""):
        """`more` are lines for every entry."""
        index = run("apt-ftparchive", "packages", ".", cwd=self.directory).stdout
        (self.directory / "Packages").write_text(index.replace("\nFilename:", f"\n{more}Filename:"))
        if self.release:
            (self.directory / "Release").unlink(missing_ok=True)
            head = "".join(f"{key}: {value}\n" for key, value in self.release.items())
            sums = run("apt-ftparchive", "release", ".", cwd=self.directory).stdout
            (self.directory / "Release").write_text(head + sums)


@contextmanager
def signing_key(algorithm="ed25519", *options):
    """Yields the environment in which gpg has a key for owner@archsplit.invalid."""
    # Not under the test's directory, whose path can be too long for the agent's socket.
    with tempfile.TemporaryDirectory() as home:
        env = {"GNUPGHOME": home}
        run(
            "gpg",
            "--batch",
            "--passphrase=",
            *options,
            "--quick-gen-key",
            "owner@archsplit.invalid",
            algorithm,
            "sign",
            env=env,
        )
        try:
            yield env
        finally:
            run("gpgconf", "--kill", "all", env=env)
