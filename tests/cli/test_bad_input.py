"""Bad input gets a clear error, and leaves nothing behind."""

import os
import signal
import struct
import subprocess
import tarfile
import time

import pytest

from tests.support import build, formats, mirror
from tests.support.hosts import library_around
from tests.support.loading import install
from tests.support.packages import make_deb, make_tree
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, run, without_loader_or_compiler

BUNDLE = formats.make_bundle({formats.hip_id("gfx900"): b"9" * 9000})


def assert_refused(tmp_path, source, *words, command="split", **options):
    before = set(tmp_path.rglob("*"))
    result = archsplit(command, source, "-o", "new/out", status=2, env={"TMPDIR": tmp_path}, **options)
    assert result.stdout == ""
    assert result.stderr.startswith("archsplit: error: ")
    for word in (os.path.basename(source), *words):
        assert word in result.stderr
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("kept", [0.001, 0.3, 0.99])
@pytest.mark.parametrize("kind", ["library", "deb"])
def test_truncated(tmp_path, kind, kept):
    data = (build.two() if kind == "library" else mirror.deb("bookworm", "librocrand1")).read_bytes()
    (tmp_path / "cut").write_bytes(data[: int(len(data) * kept)])
    assert_refused(tmp_path, "cut", "truncated")


def test_no_gpu_code(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "nothing").mkdir()
    for source in (build.mock_runtime(), mirror.deb("bookworm", "libhiprand1"), "empty", "nothing"):
        assert_refused(tmp_path, source, "no GPU code found")


def test_what_is_not_a_file(tmp_path):
    os.mkfifo("fifo")
    assert_refused(tmp_path, "absent", "No such file")
    assert_refused(tmp_path, "fifo", "not a regular file", timeout=20)


def test_already_split(two_trees, rocrand_debs, tmp_path):
    for source in (two_trees, rocrand_debs, two_trees / "libsample1-gfx9", install(two_trees, tmp_path / "root")):
        assert_refused(tmp_path, source, "already split")


def test_a_wrapper_that_points_at_no_container(tmp_path):
    formats.patched(build.two(), tmp_path / "bad.so", formats.section_place(build.two(), ".hip_fatbin")[1], b"XX")
    assert_refused(tmp_path, "bad.so", "no container")
    assert "no container" in archsplit("inspect", "bad.so", status=2).stderr


def test_output_must_be_new_or_empty(tmp_path):
    make_tree(tmp_path / "full", {"mine": b"keep"}, name=None)
    assert "not empty" in archsplit("split", build.two(), "-o", "full", status=2).stderr
    assert "not a directory" in archsplit("split", build.two(), "-o", "full/mine", status=2).stderr
    assert "inside the input" in archsplit("split", "full", "-o", "full/out", status=2).stderr
    assert os.listdir("full") == ["mine"]


@pytest.mark.parametrize("size", [1, 30, 42])
@pytest.mark.parametrize("output", ["disk", "disk/a/b"])
def test_full_disk(tmp_path, size, output):
    os.mkdir("disk")
    command = [*ARCHSPLIT, "split", mirror.deb("bookworm", "librocrand1"), "-o", output, "--compression", "none"]
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--size", size << 20, "--tmpfs", tmp_path / "disk"]
    result = run(*sandbox, "sh", "-c", '"$@"; echo $?; ls -A disk', "sh", *command)
    assert result.stdout == "2\n"
    assert f"{output}: cannot write the output: No space left on device" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_interrupted(tmp_path, stop):
    command = [*ARCHSPLIT, "split", mirror.deb("trixie", "libcublas12"), "-o", "out", "--no-loader"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and sum(len(names) for *_, names in os.walk(tmp_path)) < 22:
            time.sleep(0.02)
        process.send_signal(stop)
        process.send_signal(stop)
        assert (process.stderr.read(), process.wait()) == ("archsplit: error: interrupted; nothing was written\n", 2)
    assert os.listdir() == []


def test_no_compiler(tmp_path_factory):
    result = archsplit(
        "split", build.two(), "-o", "out", status=2, env=without_loader_or_compiler(tmp_path_factory.mktemp("site"))
    )
    assert "--no-loader" in result.stderr
    assert os.listdir() == []


def member(name, kind=tarfile.REGTYPE, link="", size=0):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, link, size
    return info


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([member("../../escape")], "outside"),
        ([member("/absolute")], "outside"),
        ([member("./up", tarfile.SYMTYPE, "../../.."), member("./up/escape")], "not a directory"),
        ([member("./a", tarfile.SYMTYPE, "../../escape"), member("./a")], "twice"),
        ([member("./a", tarfile.LNKTYPE, "../../etc/passwd")], "outside"),
        ([member("./a", tarfile.LNKTYPE, "./absent")], "not a file"),
        ([member("./DEBIAN/postinst")], "cannot hold"),
        ([member("./a\nb")], "cannot hold"),
        ([member("./" + "a/" * 3000)], "limit"),
        ([member("./" + "a" * 100_000)], "limit"),
        ([member("./huge", size=1 << 40)], "limit"),
    ],
)
def test_hostile_package_members(tmp_path, members, cause):
    run("ar", "x", make_deb(make_tree(tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two()}), "none"))
    with tarfile.open("data.tar") as tar:
        tar.getmembers()
        good = (tmp_path / "data.tar").read_bytes()[: tar.offset]
    (tmp_path / "data.tar").write_bytes(
        good + b"".join(info.tobuf(tarfile.GNU_FORMAT) for info in members) + bytes(1024)
    )
    run("ar", "rc", "bad.deb", "debian-binary", "control.tar", "data.tar")
    for command in ("split", "extract"):
        assert_refused(tmp_path, "bad.deb", cause, command=command)


def test_a_damaged_tar_header_is_not_taken_for_the_end(tmp_path):
    deb = make_deb(make_tree(tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two(), "usr/z": b"z"}), "none")
    formats.flip_byte(deb, deb.read_bytes().rindex(b"./usr/z"))
    assert_refused(tmp_path, deb, "damaged tar")


@pytest.mark.parametrize("field", ["Package: ../x", "Version: 1/../..", "Architecture: a/b", "no colon here"])
def test_hostile_control_fields(tmp_path, field):
    tree = make_tree(tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two()})
    with (tree / "DEBIAN/control").open("a") as control:
        control.write(field + "\n")
    assert_refused(tmp_path, tree, "control")


def nested_archives(depth):
    data = BUNDLE
    for _ in range(depth):
        data = b"!<arch>\n" + f"{'inner/':<48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)
    return data


def zstd_bomb():
    blocks = (struct.pack("<I", (1 << 17) << 3 | 2)[:3] + b"\0") * 100_000
    return formats.make_ccob(
        BUNDLE, 3, "zstd", formats.zstandard.compress(BUNDLE) + b"\x28\xb5\x2f\xfd\x00\x58" + blocks
    )


CCOB = formats.make_ccob(BUNDLE, 3, "zstd")
HOSTILE_FILES = {
    "version 9": (CCOB[:4] + b"\x09" + CCOB[5:], "version 9"),
    "method 7": (CCOB[:6] + b"\x07" + CCOB[7:], "method 7"),
    "declared size": (CCOB[:16] + struct.pack("<Q", 1 << 50) + CCOB[24:], "limit"),
    "undeclared size": (zstd_bomb(), "more than its header says"),
    "entry count": (formats.BUNDLE_MAGIC + struct.pack("<Q", 1 << 60), "limit"),
    "entry past the end": (BUNDLE[:-1], "gfx900"),
    "ID length": (formats.BUNDLE_MAGIC + struct.pack("<QQQQ", 1, 0, 0, 1 << 40), "limit"),
    "fatbin entries": (formats.make_fatbin([(2, 80, 0, b"")] * 5000), "limit"),
    "empty fatbin entry": (formats.make_fatbin([(2, 80, 0, b"")]).replace(b"\1\1\x40", b"\1\1\0"), "damaged"),
    "nesting": (nested_archives(20), "limit"),
}


@pytest.mark.parametrize("case", HOSTILE_FILES)
def test_hostile_containers(tmp_path, case):
    data, cause = HOSTILE_FILES[case]
    (tmp_path / "k.hsaco").write_bytes(data)
    assert_refused(tmp_path, "k.hsaco", cause, command="extract", timeout=60)


def test_a_target_id_stays_text(tmp_path):
    hostile = "../../../escape\n\x1b[2JPackage: x"
    fat = library_around(
        tmp_path, [formats.make_bundle({formats.hip_id(t): b"x" * 9000 for t in ("gfx900", f"gfx9{hostile}")})]
    )
    results = [
        archsplit("extract", fat, "-o", "a/b/c/d"),
        archsplit("split", fat, "-o", "out"),
        archsplit("inspect", fat),
    ]
    assert not any("\x1b" in result.stdout + result.stderr for result in results)
    assert len(list((tmp_path / "a/b/c/d").glob("*/*"))) == 2
    assert [path for path in tmp_path.rglob("*escape*") if "a/b/c/d" not in str(path)] == []
    control = run("dpkg-deb", "-f", next((tmp_path / "out").glob("*-gfx9_*"))).stdout
    assert "\x1b" not in control
    assert control.count("\nPackage:") == 0
