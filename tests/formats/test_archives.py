"""`prune` writes a tar, a zip or a conda package as the same kind of file."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.support import code_files, images, stored
from tests.support.packages import digest, make_tree
from tests.support.shell import archsplit, run

FILES = {
    "lib/k_gfx900.co": code_files.hsaco("gfx900"),
    "lib/k_gfx1030.co": code_files.hsaco("gfx1030"),
    "lib/link.so": "libk.so",
    "notes": b"text",
}


def tree():
    make_tree(Path("tree").absolute(), FILES | {"lib/libk.so": stored.library()}, name=None)
    archsplit("prune", "tree", "--gpu", "gfx900", "-o", "expected")


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tar.xz", "a.tar.bz2", "a.tar.zst", "a.zip"])
def test_an_archive_stays_of_its_kind(name):
    tree()
    run("zip", "-qry", f"../{name}", ".", cwd="tree") if name == "a.zip" else run(
        "tar", "-caf", name, "-C", "tree", "."
    )
    archsplit("prune", name, "--gpu", "gfx900", "-o", "out/")
    assert Path("out", name).read_bytes()[:2] == Path(name).read_bytes()[:2]
    Path("back").mkdir()
    run("unzip", f"out/{name}", "-d", "back") if name == "a.zip" else run("tar", "-xf", f"out/{name}", "-C", "back")
    assert images.view("back") == images.view("expected")
    archsplit("verify", name, f"out/{name}", "--gpu", "gfx900")
    archsplit("prune", name, "--gpu", "gfx900", "--in-place")
    assert Path(name).read_bytes() == Path("out", name).read_bytes()


def conda_lists(root):
    files = sorted(path for path in Path(root).rglob("*") if path.is_file() and "info" not in path.parts)
    rows = [
        {
            "_path": str(path.relative_to(root)),
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "size_in_bytes": path.stat().st_size,
        }
        for path in files
    ]
    return {"paths": rows, "paths_version": 1}, "".join(f"{row['_path']}\n" for row in rows)


@pytest.mark.parametrize("name", ["k-1-0.conda", "k-1-0.tar.bz2"])
def test_a_conda_package_s_lists_stay_true(name):
    tree()
    paths, files = conda_lists("tree")
    make_tree(
        Path("tree").absolute(),
        {"info/paths.json": json.dumps(paths).encode(), "info/files": files.encode()},
        name=None,
    )
    parts = (
        {"info-k-1-0.tar.zst": ["info"], "pkg-k-1-0.tar.zst": ["lib", "notes"]}
        if name.endswith("conda")
        else {name: ["."]}
    )
    for part, members in parts.items():
        run("tar", "-caf", part, "-C", "tree", *members)
    if name not in parts:
        Path("metadata.json").write_text('{"conda_pkg_format_version": 2}')
        run("zip", "-q0", name, "metadata.json", *parts)
    archsplit("prune", name, "--gpu", "gfx900", "-o", "out/")
    archsplit("verify", name, f"out/{name}", "--gpu", "gfx900")
    if name not in parts:
        shutil.unpack_archive(f"out/{name}", "out", "zip")
    for part in parts:
        run("tar", "-xf", f"out/{part}", "--one-top-level=back")
    assert (json.loads(Path("back/info/paths.json").read_text()), Path("back/info/files").read_text()) == conda_lists(
        "expected"
    )


@pytest.mark.corpus
def test_conda_finds_no_altered_file_in_a_pruned_libcurand(tmp_path):
    create = ["micromamba", "create", "--yes", "--quiet", "--no-rc", "--root-prefix", tmp_path / "mamba", "--prefix"]
    run(*create, tmp_path / "tools", "--channel", "conda-forge", "conda", "libcurand")
    (fat,) = tmp_path.glob("mamba/pkgs/**/libcurand-[0-9]*.conda")
    archsplit("prune", fat, "--gpu", "sm_90", "-o", "out/")
    archsplit("verify", fat, f"out/{fat.name}", "--gpu", "sm_90")
    Path("explicit.txt").write_text(f"@EXPLICIT\nfile://{tmp_path}/out/{fat.name}#{digest(Path('out', fat.name))}\n")
    create[-2] = tmp_path / "other"
    run(*create, tmp_path / "env", "--safety-checks=enabled", "--extra-safety-checks", "--file", "explicit.txt")
    sizes = [next((tmp_path / each).glob("targets/*/lib/libcurand.so.*.*")).stat().st_size for each in ("env", "tools")]
    assert sizes[0] < sizes[1] * 0.7
    said = run(tmp_path / "tools/bin/conda", "doctor", "--prefix", tmp_path / "env").stdout
    assert "no packages with altered files" in said and "no packages with missing files" in said


def test_a_zip_member_without_a_name_is_damage():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(""), b"text")
    said = archsplit("prune", "a.zip", "--gpu", "gfx1030", "-o", "b.zip", status=2).stderr
    assert "a.zip: damaged archive: a member has no name" in said


def test_a_zip_keeps_its_names_and_its_comment():
    tree()
    Path("tree/lib/libk.so").rename("tree/lib/é.so")
    run("zip", "-qrz", "../a.zip", ".", cwd="tree", input="a comment")
    archsplit("prune", "a.zip", "--gpu", "gfx900", "-o", "b.zip")
    assert "a comment" in run("unzip", "b.zip", "-d", "back").stdout
    assert Path("back/lib/é.so").read_bytes() == Path("expected/lib/libk.so").read_bytes()


def test_what_follows_a_tar_s_end_is_kept():
    tree()
    run("tar", "-cf", "a.tar", "tree")
    Path("a.tar").write_bytes(Path("a.tar").read_bytes() + images.layer([("later", b"text")]))
    archsplit("prune", "a.tar", "--gpu", "gfx900", "-o", "b.tar")
    assert run("tar", "--ignore-zeros", "-tf", "b.tar").stdout.endswith("later\n")
