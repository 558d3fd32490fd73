"""Whatever an input holds or links to is read, or else named as unread."""

import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

import splitter
from tests.support import build, formats, kpack, stored
from tests.support.checking import findings
from tests.support.packages import digest, make_deb, make_tree
from tests.support.shell import archsplit, archsplit_json, run

BUNDLE = formats.make_bundle({formats.hip_id("gfx1100"): b"9" * 99})
CCOB = formats.make_ccob(BUNDLE, 2, "zstd")
FROM_THE_FUTURE = CCOB[:4] + b"\x63\0" + CCOB[6:]


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def all_say(tree, words):
    """Each command does the rest of its work, and has those words in what it reports."""
    inspected, extracted = splitter.inspect(tree), splitter.extract(tree, "code")
    checked, pruned = splitter.check(tree, gpus="gfx900"), splitter.prune(tree, "pruned", gpus="gfx900")
    split = splitter.split(tree, "out", format="tree", loader=False)
    assert {"gfx900", "gfx1030"} <= set(inspected.targets)
    assert pruned.size_after < pruned.size_before
    texts = [inspected.to_text(), *extracted.warnings, checked.to_text() + "".join(checked.warnings)]
    assert [text for text in [*texts, "".join(pruned.warnings), split.to_text()] if words not in text] == []
    assert splitter.verify(tree, "out").passed
    return checked


UNREAD = {
    "a later version": FROM_THE_FUTURE,
    "in an archive": b"!<arch>\n" + f"{'a.o/':<48}{len(FROM_THE_FUTURE):<10}`\n".encode() + FROM_THE_FUTURE,
    "kpack": b"KPAK" + bytes(60),
    "an installer": b"#!/bin/sh\nexit\n" + gzip.compress(tarred({"a.co": BUNDLE})),
    "an AppImage": Path("/bin/true").read_bytes().replace(b"\0\0\0\0", b"\0AI\2", 1),
    "a program with a zip": Path("/bin/true").read_bytes() + zipped({"libk.so": b""}),
    "thin archive": b"!<thin>\n",
    "rpm": b"\xed\xab\xee\xdb" + bytes(60),
    "windows": b"MZ" + bytes(400) + b".nv_fatb",
    "32-bit": b"\x7fELF\x01\x01" + bytes(400) + b".hip_fatbin\0",
    "a cut library in a zip": zipped({"libcut.so": stored.library()[:5000]}),
    "a cut zip": zipped({"a.co": BUNDLE})[:-30],
    "a cut tar": tarred({"a.txt": b"a", "b.co": BUNDLE})[:1024],
    "a tar cut inside a header": tarred({"a.txt": b"a", "b.co": BUNDLE})[:1200],
    "a tar with a damaged header": tarred({"a.txt": b"a", "b.co": BUNDLE}).replace(b"b.co", b"c.co"),
    "a tar with a huge header": tarred({"a" * 100_000: b"a"}),
}


@pytest.mark.parametrize("name", UNREAD)
def test_an_unread_file_is_named_and_stops_nothing(tmp_path, name):
    tree = stored.package(tmp_path / "in", {"usr/odd": UNREAD[name]})
    assert [finding.kind for finding in all_say(tree, "usr/odd").findings] == ["unread"]
    assert digest(tmp_path / "pruned/usr/odd") == digest(tree / "usr/odd")
    assert [row["path"][:7] for row in archsplit_json("inspect", tree)["unread"]] == ["usr/odd"]
    assert "No GPU code" not in archsplit("inspect", tree / "usr/odd", status=None).stdout
    (tmp_path / "archsplit.toml").write_text('[[check.known-gaps]]\nfile = "odd**"\nreason = "Not ours."')
    assert "no longer needed" not in archsplit("check", tree, "--gpu", "gfx900").stderr


PACKERS = {
    "a.whl": zipped,
    "a.tar": tarred,
    "a.tar.gz": lambda files: gzip.compress(tarred(files)[:700]) + gzip.compress(tarred(files)[700:]),
    "a.tar.xz": lambda files: lzma.compress(tarred(files)),
    "a.conda": lambda files: zipped({"pkg.tar.zst": zstandard.compress(tarred(files))}),
    "a.co.gz": lambda files: gzip.compress(files["../lib/k.co"]),
}


@pytest.mark.fast
@pytest.mark.parametrize("name", PACKERS)
def test_archives_are_read_alone_and_within_a_package(tmp_path, name):
    content = PACKERS[name]({"README": b"text" * 300, "../lib/k.co": BUNDLE})
    (tmp_path / name).write_bytes(content)
    assert splitter.inspect(name).targets == ("gfx1100",)
    assert [path.read_bytes() for path in splitter.extract(name, "code").files] == [b"9" * 99]
    assert splitter.check(name, gpus="gfx1100,gfx900").failing_gpus == ("gfx900",)
    assert "must be unpacked first" in archsplit("split", "--name", "liba1", name, "-o", "none", status=2).stderr

    tree = stored.package(tmp_path / "in", {f"usr/{name}": content, "usr/changelog.gz": gzip.compress(b"text")})
    assert "gfx1100" in splitter.inspect(tree).targets
    assert splitter.check(tree, gpus="gfx900").failing_gpus == ("gfx900",)
    assert [
        left["path"] for left in archsplit_json("split", tree, "--dry-run", "--no-loader")["originals"][0]["left"]
    ] == ([] if name == "a.co.gz" else [f"usr/{name}"])


@pytest.mark.fast
@pytest.mark.parametrize("style", ["gnu", "posix"])
def test_a_sparse_file_in_a_tar_is_read_with_its_holes(tmp_path, style):
    code = b"9" * 200_000 + bytes(300_000) + b"9"
    (tmp_path / "dense").write_bytes(formats.make_bundle({formats.hip_id("gfx1100"): code}))
    run("cp", "--sparse=always", "dense", "k.co")
    run("tar", "--sparse", "--hole-detection=raw", f"--format={style}", "-cf", "a.tar", "k.co")
    assert (tmp_path / "a.tar").stat().st_size < len(code)
    assert [path.read_bytes() for path in splitter.extract("a.tar", "code").files] == [code]


@pytest.mark.fast
def test_archives_without_end_are_refused_at_the_limit(tmp_path):
    content = BUNDLE
    for _ in range(7):
        content = zipped({"inner.zip": content})
    (tmp_path / "deep.zip").write_bytes(content)
    assert "levels of archives" in findings("deep.zip")


@pytest.mark.fast
def test_files_beside_and_below_packages(fat, tmp_path):
    folder = make_tree(tmp_path / "folder", {"a.deb": make_deb(fat), "extra.co": BUNDLE, "Packages": b"a"}, name=None)
    assert splitter.inspect(folder).targets == ("gfx900", "gfx1030", "gfx1100", "sm_80", "sm_90")
    assert "extra.co is not read" in splitter.split(folder, dry_run=True, loader=False).warnings[0]
    deeper = make_tree(tmp_path / "deeper", {"pool/main/a.deb": make_deb(fat)}, name=None)
    assert splitter.inspect(deeper).targets == ("gfx900", "gfx1030", "sm_80", "sm_90")


@pytest.mark.fast
def test_links_that_leave_the_input(tmp_path):
    store = make_tree(tmp_path / "store", {"lib/libmade.so.1": stored.library()}, name=None)
    links = {"libmade.so.1": f"{store}/lib/libmade.so.1", "libmade.so": "../store/lib/libmade.so.1"}
    farm = make_tree(tmp_path / "farm", links | {"more": str(store), "libgone.so": "gone", "loop": "loop"}, name=None)
    document = archsplit_json("inspect", farm)
    assert [row["path"] for row in document["files"]] == ["libmade.so"]
    assert [row["path"] for row in document["unread"]] == ["libgone.so", "more"]
    assert "more is not read" in archsplit("check", farm).stderr
    assert "outside the input" in archsplit("prune", farm, "--gpu", "gfx900", "-o", "out", status=2).stderr


def test_a_kpack_library_without_its_archives_is_named(tmp_path):
    library = kpack.split(build.two(), tmp_path / "root")
    tree = stored.package(tmp_path / "in", {"usr/k.so": library})
    assert "kpack has moved its GPU code to" in splitter.inspect(tree).to_text()
    assert not splitter.check(tree, gpus="gfx900").passed


def test_lto_members_are_named():
    archive = build.archive(build.hip_object("offset", "gfx900", "-flto"), build.hip_object("scale", "gfx900 gfx906"))
    assert "-flto" in findings(archive, "--gpu", "gfx906")


def frozen(directory, library):
    """A program with the section that PyInstaller 6 adds."""
    packed = zlib.compress(library)
    table = struct.pack("!IIIIBc14s", 32, 0, len(packed), len(library), 1, b"b", b"libk.so")
    closing = struct.pack("!8sIIII64s", b"MEI\x0c\x0b\x0a\x0b\x0e", len(packed) + 120, len(packed), 32, 311, b"")
    (directory / "pydata").write_bytes(packed + table + closing)
    run("objcopy", "--add-section", "pydata=pydata", "/bin/true", "app")
    return (directory / "app").read_bytes()


@pytest.mark.parametrize("wrap", [frozen, lambda _, library: b"#!/bin/python3\n" + zipped({"libk.so": library})])
def test_programs_that_unpack_themselves_are_read(tmp_path, wrap):
    tree = make_tree(tmp_path / "in", {"app": wrap(tmp_path, stored.library())}, name=None)
    assert splitter.check(tree, gpus="gfx900").passed
    assert "app/libk.so lacks" in splitter.check(tree, gpus="gfx1100").to_text()
    assert "gfx900" in splitter.inspect(tree / "app").targets


@pytest.mark.parametrize("register", ["GOMP_offload_register_ver", "__tgt_register_lib"])
def test_other_offload_code_is_noticed(tmp_path, register):
    source = f"void {register}(void); __attribute__((constructor)) static void start(void) {{ {register}(); }}"
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", "libomp.so", input=source)
    assert not all_say(
        stored.package(tmp_path / "in", {"usr/libomp.so": tmp_path / "libomp.so"}), "offload code"
    ).passed


def test_relocatable_code_that_was_never_linked():
    """Only with clang's new driver. With the old one the host's link fails."""
    library = build.link(build.hip_object("offset", "gfx900", "-fgpu-rdc", "--offload-new-driver"))
    assert "device link was left out" in findings(library, build.hip_library("gfx900"))
