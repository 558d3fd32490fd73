"""Making and comparing packages with dpkg's own tools."""

import hashlib
import os
import shutil
import stat
from pathlib import Path

from debian.deb822 import Deb822

from tests.support.shell import run


def make_tree(root, files, name="libsample1", version="1.0-1", **fields):
    """`files` maps a path to bytes, to a file to copy, or to a symlink's target. `name=None` leaves out DEBIAN."""
    control = {
        "Package": name,
        "Version": version,
        "Architecture": "amd64",
        "Maintainer": "Sample maintainers <sample@archsplit.invalid>",
        "Section": "libs",
        "Priority": "optional",
        **{key.replace("_", "-"): value for key, value in fields.items()},
        "Description": "a sample\n Made by a test.",
    }
    text = "".join(f"{key}: {value}\n" for key, value in control.items())
    for path, content in {**({"DEBIAN/control": text.encode()} if name else {}), **files}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, root / path)
        elif isinstance(content, str):
            (root / path).symlink_to(content)
        else:
            (root / path).write_bytes(content)
    return root


def make_deb(tree, compression="gzip"):
    deb = tree.with_name(tree.name + ".deb")
    run("dpkg-deb", "--root-owner-group", f"-Z{compression}", "-b", tree, deb)
    return deb


def control_of(package):
    return Deb822(
        (package / "DEBIAN/control").read_text() if package.is_dir() else run("dpkg-deb", "-f", package).stdout
    )


def deb_named(directory, name):
    (deb,) = directory.glob(f"{name}_*.deb")
    return deb


def digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def snapshot(root):
    """Mode, link count and content or target of everything under a directory."""
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else digest(path) if path.is_file() else None
        found[str(path.relative_to(root))] = (stat.filemode(status.st_mode), status.st_nlink if content else 0, content)
    return found


def files_of(tree):
    return {path for path, (_, _, content) in snapshot(tree).items() if content and not path.startswith("DEBIAN/")}


def edit_control(package, old, new):
    text = (package / "DEBIAN/control").read_text()
    assert old in text
    (package / "DEBIAN/control").write_text(text.replace(old, new))
