"""A made-up distribution for `repo` to follow, and a key to sign with."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.packages import make_deb, make_tree
from tests.support.shell import run


class Distribution:
    """A flat repository that dpkg's and apt's own tools make. It keeps old versions, as a mirror's pool does."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir(exist_ok=True)
        self.line = f"deb [trusted=yes] file:{directory} ./"

    def upload(self, name, files=None, version="1.0-1", **fields):
        files = files or {}
        sizes = (len(each.read_bytes() if isinstance(each, Path) else each) for each in files.values())
        with tempfile.TemporaryDirectory(dir=self.directory.parent) as work:
            tree = make_tree(Path(work, "tree"), files, name, version, Installed_Size=1 + sum(sizes) // 1024, **fields)
            deb = make_deb(tree).rename(self.directory / f"{name}_{version}_amd64.deb")
        self.make_index()
        return deb

    def make_index(self):
        (self.directory / "Packages").write_text(run("apt-ftparchive", "packages", ".", cwd=self.directory).stdout)


@contextmanager
def signing_key():
    """Yields the environment in which gpg has a key for owner@archsplit.invalid."""
    # Not under the test's directory, whose path can be too long for the agent's socket.
    with tempfile.TemporaryDirectory() as home:
        env = {"GNUPGHOME": home}
        run("gpg", "--batch", "--passphrase", "", "--quick-gen-key", "owner@archsplit.invalid", "ed25519", env=env)
        try:
            yield env
        finally:
            run("gpgconf", "--kill", "all", env=env)
