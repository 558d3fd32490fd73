"""The lists of pip, conda and dpkg stay true, and `verify` notices if they do not."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import splitter
from tests.support import stored
from tests.support.code_files import cubin
from tests.support.packages import digest, make_deb, make_tree
from tests.support.shell import CACHE, LIBDIR, archsplit, made_once, run
from tests.support.wheels import make_wheel, record_hash

GPUS = "gfx1030,sm_90"


def pruned_copy(tree, part=""):
    run("cp", "-a", tree, "after")
    splitter.prune(Path("after", part), gpus=GPUS, in_place=True)
    assert splitter.verify(tree, "after", gpus=GPUS).findings == ()
    return Path("after").absolute()


def assert_verify_notices_each_stale_list(before, after, lists):
    for spoil in (lambda old, new: old, lambda old, new: new.replace(b"libk", b"libx"), lambda old, new: new[:-150]):
        right = {path: (after / path).read_bytes() for path in lists}
        make_tree(after, {path: spoil((before / path).read_bytes(), right[path]) for path in lists}, name=None)
        assert {os.path.relpath(f.file, after) for f in splitter.verify(before, after, gpus=GPUS).findings} == {*lists}
        make_tree(after, right, name=None)


def conda_environment(root):
    """With a Python project, whose RECORD conda lists too."""
    files = {"made/libk.so": stored.library(), "made/1.cubin": cubin(80), "made/2.cubin": cubin(90)}
    shutil.unpack_archive(make_wheel("fat", "made", files), root / "lib/python3/site-packages", "zip")
    make_tree(root, {"lib/libk.so": "python3/site-packages/made/libk.so", "CACHEDIR.TAG": b""}, name=None)
    rows = [
        {"_path": str(path.relative_to(root)), "sha256_in_prefix": digest(path), "size_in_bytes": path.stat().st_size}
        for path in sorted(root.glob("lib/**/*"))
        if path.is_file()
    ]
    record = {"name": "made", "files": [row["_path"] for row in rows], "paths_data": {"paths": rows}}
    return make_tree(root, {"conda-meta/made-1-0.json": json.dumps(record).encode()}, name=None)


@pytest.mark.parametrize(
    "part", [pytest.param("", marks=pytest.mark.fast), ".pixi/envs/default/lib/python3/site-packages/made"]
)
def test_conda_and_pixi(tmp_path, part):
    prefix = ".pixi/envs/default"
    conda_environment(tmp_path / "project" / prefix)
    after = pruned_copy(tmp_path / "project", part)
    record = json.loads((after / prefix / "conda-meta/made-1-0.json").read_text())
    files = [path for path in sorted((after / prefix).glob("lib/**/*")) if path.is_file() and path.name[0] != "."]
    assert [after / prefix / path for path in record["files"]] == files
    rows = [(row["sha256_in_prefix"], row["size_in_bytes"]) for row in record["paths_data"]["paths"]]
    assert rows == [(digest(path), path.stat().st_size) for path in files]
    assert splitter.inspect(after / prefix / "lib/libk.so").targets == ("gfx1030", "sm_90")
    lists = [f"{prefix}/conda-meta/made-1-0.json", f"{prefix}/lib/python3/site-packages/made-1.0.dist-info/RECORD"]
    assert_verify_notices_each_stale_list(tmp_path / "project", after, lists)


@pytest.mark.fast
def test_a_copy_has_true_lists_too(tmp_path):
    before = conda_environment(tmp_path / "env")
    assert len(splitter.prune(before, "out", gpus=GPUS).to_json()["updated_lists"]) == 2
    assert splitter.verify(before, "out", gpus=GPUS).findings == ()
    assert digest(Path("out/lib/libk.so")) in Path("out/conda-meta/made-1-0.json").read_text()


@pytest.mark.fast
def test_the_other_rows_of_a_record_keep_their_bytes(tmp_path):
    others = b'\xef\xbb\xbfa,b.txt,,\r\n"caf\xe9.py",md5=x,1\r\n\r\n'
    files = {"k/lib,k.so": stored.library(), "k-1.dist-info/RECORD": others + b'"k/lib,k.so",sha256=old,1\r\n'}
    after = pruned_copy(make_tree(tmp_path / "site", files, name=None))
    new = (after / "k/lib,k.so").read_bytes()
    row = f'"k/lib,k.so",{record_hash(new)},{len(new)}\r\n'
    assert (after / "k-1.dist-info/RECORD").read_bytes() == others + row.encode()


@pytest.mark.parametrize("part", [pytest.param("", marks=pytest.mark.fast), "usr/lib"])
def test_dpkg(tmp_path, part):
    """With a merged /usr, a diversion, a conffile, and a directory that becomes empty."""
    files = {
        "lib/libk.so.1": stored.library(),
        f"{LIBDIR}/libkd.so.1": stored.library(),
        f"{LIBDIR}/libk/sm_80/k.cubin": cubin(80),
        f"{LIBDIR}/libk/sm_90/k.cubin": cubin(90),
        f"{LIBDIR}/own.cubin": cubin(80),
    }
    sums = "".join(f"{hashlib.md5(content).hexdigest()}  {path}\n" for path, content in files.items())
    control = {"DEBIAN/conffiles": f"/{LIBDIR}/own.cubin\n".encode(), "DEBIAN/md5sums": sums.encode()}
    deb = make_deb(make_tree(tmp_path / "package", files | control, "libk1", Architecture="all"))
    root = make_tree(tmp_path / "root", {"var/lib/dpkg/status": b"", "usr/lib/.keep": b"", "lib": "usr/lib"}, name=None)
    run("dpkg-divert", f"--root={root}", "--local", "--no-rename", f"/{LIBDIR}/libkd.so.1")
    run("dpkg", f"--root={root}", "--force-not-root", "--log=/dev/null", "-i", deb, env={"PATH": "/usr/sbin:/usr/bin"})
    after = pruned_copy(root, part)
    assert run("dpkg", f"--root={after}", "--verify").stdout == ""
    assert {path.name for path in (after / LIBDIR).rglob("*")} == {
        *("libkd.so.1.distrib", "own.cubin", "libk", "sm_90", "k.cubin")
    }
    assert splitter.inspect([after / "lib/libk.so.1", after / LIBDIR / "libkd.so.1.distrib"]).targets == (
        *("gfx1030", "sm_90"),
    )
    assert_verify_notices_each_stale_list(
        root, after, [f"var/lib/dpkg/info/libk1.{each}" for each in ("list", "md5sums")]
    )


@pytest.mark.corpus
def test_conda_doctor_finds_nothing_in_an_environment_with_curand(tmp_path):
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
    conda = made_once(CACHE / "conda", lambda into: run(*create, into / "env", "conda")) / "env/bin/conda"
    run(*create, tmp_path / "env", "libcurand")
    result = splitter.prune("env", gpus="H100", in_place=True)
    assert result.size_before - result.size_after > 30 << 20
    said = run(conda, "doctor", "--prefix", tmp_path / "env").stdout
    assert "no packages with altered files" in said and "no packages with missing files" in said


@pytest.mark.corpus
def test_vllm_and_flashinfer_get_a_short_report(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--python", "env/bin/python"]
    run(*install, "vllm==0.36.0", "flashinfer-cubin==0.6.13")
    result = archsplit("prune", "env", "--in-place", "--gpu", "sm_90")
    assert len((result.stdout + result.stderr).splitlines()) < 40
    assert sum(path.stat().st_size for path in tmp_path.glob("env/lib/*/*/flashinfer_cubin*/**/*")) <= 65 << 20
