"""Reading and writing wheels."""

import codecs
import random
import struct
import zipfile
from pathlib import Path

import pytest

import splitter
from splitter.base.errors import ArchsplitError
from tests.support import stored
from tests.support.packages import digest, snapshot
from tests.support.shell import archsplit, archsplit_json, run
from tests.support.wheels import TAG, TOOLS, contents_of, make_wheel, wheel_files, wheel_named, write_zip

INFO, NAME = "made-1.0.dist-info", f"made-1.0-{TAG}.whl"
TEXT = b"".join(b"line %d\n" % (n * n) for n in range(5000))


def files():
    data = {f"made/rocblas/library/TensileLibrary_a_{gpu}.dat": gpu.encode() * 99 for gpu in ("gfx900", "gfx1030")}
    return {"made/lib.so": stored.library(), "made/te,xt é.py": TEXT, "made/empty": b"", **data}


@pytest.fixture
def wheel():
    return make_wheel("fat", "made", files())


def split(source="fat", output="out", *options):
    return archsplit_json("split", source, "-o", output, "--no-loader", *options)


def unpacked(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()
    }


def packed_sizes(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {entry.filename: entry.compress_size for entry in archive.infolist()}


def rewrite(wheel, path, old, new):
    """With a right RECORD, so that only the meaning is wrong."""
    contents = {name: each for name, each in contents_of(wheel).items() if not name.endswith("/RECORD")}
    (name,) = [name for name in contents if name.endswith(path)]
    assert old in contents[name]
    write_zip(
        wheel,
        wheel_files(
            wheel.name.partition("-")[0], {**contents, name: contents[name].replace(old, new)}, wheel.name.split("-")[1]
        ),
    )


def test_every_command_takes_a_wheel_and_a_folder(wheel):
    pure = [make_wheel("fat", "pure", {"pure.py": TEXT}, version, "py2.py3-none-any") for version in ("1.0", "2.0")]
    report = split()
    assert report["find_links"] == sorted(
        (path.name for path in Path("out").glob("[gs]*/")), key=report["find_links"].index
    )
    assert {"gfx900", "gfx1030", "sm_80", "sm_90"} <= set(report["find_links"])
    assert [digest(Path("out", each.name)) for each in pure] == list(map(digest, pure))
    for source in (wheel, "fat", "out", "out/sm_90"):
        assert splitter.inspect(source).targets == ("gfx900", "gfx1030", "sm_80", "sm_90")
        assert splitter.check(source, gpus="gfx900,gfx1100").failing_gpus == ("gfx1100",)
    assert (
        len({len(splitter.extract(each, each.replace("/", "-") + "-all").files) for each in ("out", "out/sm_90")}) == 1
    )
    codes = [{path.read_bytes() for path in splitter.extract(each, f"{each}-code").files} for each in ("fat", "out")]
    assert codes[0] == codes[1] != set()
    archsplit("verify", wheel, "out/sm_90")
    pure[0].unlink()
    Path("out", pure[0].name).unlink()
    archsplit("verify", "fat", "out")
    archsplit("join", "out", "-o", "back")
    assert unpacked("back") == contents_of(wheel)
    assert "already split" in archsplit("split", "out", "-o", "again", status=2).stderr


def test_one_project_for_several_pythons():
    wheels = [make_wheel("fat", "made", files(), tag=f"{each}-{each}-linux_x86_64") for each in ("cp311", "cp312")]
    split()
    assert len(list(Path("out/sm_90").glob("made-*"))) == 2
    archsplit("verify", "fat", "out")
    assert list(map(unpacked, splitter.join("out", "back").directories)) == list(map(contents_of, wheels))


def test_a_wheel_without_gpu_code_is_passed_on():
    pure = make_wheel("fat", "pure", {"pure.py": TEXT})
    result = archsplit("split", pure, "-o", "out", "--no-loader")
    assert "pure (unchanged)" in result.stdout
    assert digest(Path("out", pure.name)) == digest(pure)


def test_unchanged_members_are_copied_and_output_is_reproducible(wheel):
    large = random.Random(1).randbytes(1000) * 5000
    wheel = make_wheel("fat", "made", {**files(), "made/lib.so": stored.library() + large})
    for jobs in ("1", "3"):
        split("fat", f"split{jobs}", "-j", jobs)
        archsplit("prune", wheel, "--gpu", "gfx900", "-o", f"pruned{jobs}/", "-j", jobs)
    for kind in ("split", "pruned"):
        assert snapshot(Path(f"{kind}1")) == snapshot(Path(f"{kind}3"))
        written = wheel_named(f"{kind}1", "made")
        assert packed_sizes(written)["made/te,xt é.py"] == packed_sizes(wheel)["made/te,xt é.py"]
        assert contents_of(written)["made/lib.so"].endswith(large)


def test_prune_writes_a_valid_wheel(wheel):
    result = splitter.prune(wheel, "out/", gpus="gfx1030")
    assert result.path == Path("out", NAME)
    assert splitter.inspect(result.path).targets == ("gfx1030",)
    before, after = contents_of(wheel), contents_of(result.path)
    changed = {path for path in before if before[path] != after.get(path)}
    assert changed == {"made/lib.so", "made/rocblas/library/TensileLibrary_a_gfx900.dat", f"{INFO}/RECORD"}
    archsplit("verify", wheel, result.path, "--gpu", "gfx1030")
    assert f"name it {NAME}" in archsplit("prune", wheel, "--gpu", "gfx1030", "-o", "small.whl").stderr
    archsplit("verify", wheel, "small.whl", "--gpu", "gfx1030")
    archsplit("prune", wheel, "--gpu", "gfx1030", "--in-place")
    assert snapshot(Path("fat")) == snapshot(Path("out"))


def test_wheels_above_pypi_s_limit_are_marked(wheel):
    contents = wheel_files("made", {**files(), "made/weights": bytes(101 << 20)})
    write_zip(wheel, contents, level=0)
    assert "above PyPI's 100 MB" in archsplit("prune", wheel, "--gpu", "gfx900", "-o", "pruned/").stderr
    result = splitter.split(wheel, "out", loader=False)
    assert [row["name"] for row in result.to_json()["packages"] if row["over_limit"]] == ["made"]
    assert "made (above PyPI's 100 MB)" in result.to_text()


def with_record(change):
    contents = wheel_files("made", files())
    return {**contents, f"{INFO}/RECORD": change(contents[f"{INFO}/RECORD"])}


def without(path):
    return {name: content for name, content in wheel_files("made", files()).items() if name != path}


def with_file(path, content=b"x"):
    return wheel_files("made", {**files(), path: content})


BAD = {
    "leads outside the package": lambda: with_file("made/../../evil.py"),
    "/etc/evil leads outside": lambda: with_file("/etc/evil"),
    "not a directory": lambda: with_file("made/empty/below"),
    "for each byte of the wheel is over the limit of 100": lambda: with_file("bomb", bytes(70 << 20)),
}
# pip installs these.
STALE = {
    "a file twice": lambda: with_file("made/./empty"),
    "a file that is not listed": lambda: {**wheel_files("made", files()), "made/more": b""},
    "a listed file that is absent": lambda: without("made/empty"),
    "another hash": lambda: {**wheel_files("made", files()), "made/te,xt é.py": TEXT[::-1]},
    "a weak hash": lambda: with_record(lambda text: text.replace(b"sha256=", b"md5=")),
    "a broken row": lambda: with_record(lambda text: text + b"a,b\n"),
    "no RECORD": lambda: without(f"{INFO}/RECORD"),
}
# No installer takes these.
MISLABELLED = {
    "one .dist-info directory": lambda: with_file("other-1.dist-info/WHEEL"),
    "unknown Wheel-Version 2.0": lambda: with_file(f"{INFO}/WHEEL", b"Wheel-Version: 2.0\n"),
    "is that of other 1.0": lambda: with_file(f"{INFO}/METADATA", b"Name: other\nVersion: 1.0\n"),
    "wrong METADATA": lambda: with_file(f"{INFO}/METADATA", b"Name: ../made\nVersion: 1.0\n"),
}


@pytest.mark.parametrize("way", STALE)
def test_a_stale_record_is_no_obstacle(way):
    wheel = write_zip(Path("fat", NAME), STALE[way]())
    split()
    archsplit("verify", wheel, "out")
    run(TOOLS / "wheel", "unpack", wheel_named("out/gfx900", "made"))


@pytest.mark.parametrize("cause", MISLABELLED)
def test_a_mislabelled_wheel_is_read_but_not_split(cause):
    wheel = write_zip(Path(NAME), MISLABELLED[cause]())
    assert splitter.inspect(wheel).targets == ("gfx900", "gfx1030", "sm_80", "sm_90")
    assert splitter.check(wheel, gpus="gfx900,gfx1100").failing_gpus == ("gfx1100",)
    assert f"{NAME}: " in (said := archsplit("split", wheel, "--dry-run", status=2).stderr)
    assert cause in said


def assert_refused(wheel, cause):
    for command in (["inspect"], ["split", "--no-loader", "-o", "out"], ["prune", "--gpu", "gfx900", "-o", "out"]):
        message = archsplit(*command, wheel, status=2).stderr
        assert wheel.name in message
        assert cause in message
    assert not Path("out").exists()


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_wheel_is_refused(cause):
    assert_refused(write_zip(Path(NAME), BAD[cause]()), cause)


def test_a_cut_wheel_and_one_that_understates_a_size_are_refused(wheel):
    whole = wheel.read_bytes()
    wheel.write_bytes(whole[:-100])
    assert_refused(wheel, "truncated or damaged archive")
    write_zip(wheel, with_record(lambda text: text.replace(b",%d\n" % len(TEXT), b",\n")))
    wheel.write_bytes(wheel.read_bytes().replace(struct.pack("<I", len(TEXT)), struct.pack("<I", 10)))
    assert_refused(wheel, "holds more than its header says")


def test_no_damage_gives_another_error(tmp_path):
    whole, generator = make_wheel("fat", "made", {"made/lib.so": stored.library()}).read_bytes(), random.Random(7)
    refused = 0
    for number in range(150):
        damaged = bytearray(whole)
        for _ in range(generator.randint(1, 3)):
            damaged[generator.choice([generator.randrange(50), -generator.randrange(1, 900)])] = generator.randrange(
                256
            )
        Path(NAME).write_bytes(damaged)
        try:
            splitter.split(NAME, f"out{number}", loader=False, jobs=1)
        except ArchsplitError as error:
            assert NAME in str(error)
            refused += 1
    assert 30 < refused < 150


SAVED = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "no last line end": lambda text: text.partition(b"\n\n")[0].rstrip(b"\n"),
    "old": lambda text: text.replace(b"Metadata-Version: 2.1", b"Metadata-Version: 1.2"),
}


@pytest.mark.parametrize("way", SAVED)
def test_metadata_as_tools_really_write_it(way):
    clean = wheel_files("made", files(), fields=["Requires-Dist: old (>=1.*.x)", "Provides-Extra: gfx900"])
    saved = {path: SAVED[way](clean[path]) for path in (f"{INFO}/METADATA", f"{INFO}/WHEEL")}
    contents = wheel_files("made", {**files(), **saved})
    contents[f"{INFO}/RECORD"] = codecs.BOM_UTF8 + SAVED[way](contents[f"{INFO}/RECORD"] + b"made/,,\n\n")
    wheel = write_zip(
        Path("fat", f"Made-1.0-7b-{TAG}.whl"), {"made/": b"", "hollow/": b"", **contents, f"{INFO}/RECORD.jws": b"{}"}
    )
    assert "made loses the signature of its RECORD, which has changed" in split()["warnings"]
    assert Path(f"out/Made-1.0-7barchsplit-{TAG}.whl").exists()
    archsplit("verify", wheel, "out")
    archsplit("join", "out", "-o", "back")
    assert unpacked("back") == contents_of(wheel)


TAMPERED = {
    "more only for an extra": ("made", "METADATA", b"Provides-Extra: sm90\n", b"Requires-Dist: other\n"),
    "its description differs": ("made", "METADATA", b"in the text", b"otherwise"),
    "it must need made==1.0": ("made_sm90", "METADATA", b"made==1.0\n", b"made\n"),
    "it differs from that in": ("made_data_gfx900", "gfx900.dat", b"gfx900", b"gfx901"),
    "Root-Is-Purelib does not follow": ("made_gfx9", "WHEEL", b"false", b"true"),
    "unknown Archsplit-Version 3": ("made_gfx9", "WHEEL", b"Archsplit-Version: 2", b"Archsplit-Version: 3"),
    "its run path must be": ("made", "lib.so", b"$ORIGIN/../", b"$ORIGIN/./."),
    "not a copy of the original": ("pure", "METADATA", b"in the text", b"otherwise"),
}


@pytest.mark.parametrize("finding", TAMPERED)
def test_verify_sees_wrong_metadata(wheel, finding):
    make_wheel("fat", "pure", {"pure.py": b""})
    split()
    project, *change = TAMPERED[finding]
    rewrite(wheel_named("out", project), *change)
    assert finding in archsplit("verify", "fat", "out", status=1).stdout


def test_verify_judges_a_place(wheel):
    split()
    rewrite(wheel_named("out/sm_90", "made"), "METADATA", b'extra == "sm80"', b'extra == "other"')
    for given in ("out", "out/sm_90"):
        assert "its extra sm80 does not bring made-sm80" in archsplit("verify", wheel, given, status=1).stdout
    own = wheel_named("out/gfx900", "made")
    own.unlink()
    assert "out/gfx900: it has no wheel of made" in archsplit("verify", wheel, "out", status=1).stdout
    own.symlink_to(wheel_named("out/gfx1030", "made").resolve())
    assert "gfx9.pack is missing" in archsplit("verify", wheel, "out", status=1).stdout


def test_a_wheel_is_written_only_as_wheels(wheel):
    assert "cannot be written as deb" in archsplit("split", wheel, "--dry-run", "--format", "deb", status=2).stderr
    tree = stored.package(Path("tree"))
    assert "cannot be written as wheel" in archsplit("split", tree, "--dry-run", "--format", "wheel", status=2).stderr
