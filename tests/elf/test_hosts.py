"""Every linker, kind of file and link flag, on x86-64 and under qemu on arm64."""

import shutil

import pytest

from tests.support import build, formats
from tests.support.hosts import library_around
from tests.support.linking import FLAGS, TARGETS, complaints, host, start
from tests.support.loading import bundles, install, load, only, split_trees
from tests.support.packages import control_of, make_tree
from tests.support.shell import LIBDIR, archsplit, archsplit_json, run


def assert_splits(fat, tmp_path, arch="amd64", saves=150_000):
    trees = split_trees(fat, tmp_path / "out")
    split = install(trees, tmp_path / "root", ["gfx9", "gfx10"])
    expected = only(start(fat, arch), "gfx9", "gfx10")
    assert start(split, arch) == expected
    assert split.stat().st_size <= fat.stat().st_size - saves
    assert complaints(split) <= complaints(fat)
    assert formats.section_place(split, ".text")[0] == formats.section_place(fat, ".text")[0]
    assert formats.section_bytes(split, ".text") == formats.section_bytes(fat, ".text")
    archsplit("join", trees, "-o", "back")
    assert next((tmp_path / "back/usr").rglob(fat.name)).read_bytes() == fat.read_bytes()
    return split, expected


def matrix():
    for arch in ("amd64", "arm64"):
        for kind in ("library", "pie", "exec"):
            yield from ((arch, kind, flags) for flags in ("plain", "all"))
    for flags in sorted(FLAGS.keys() - {"plain", "all"}):
        yield "amd64", "library", flags
        yield pytest.param("arm64", "library", flags, marks=pytest.mark.corpus)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
@pytest.mark.parametrize(("arch", "kind", "flags"), list(matrix()))
def test_matrix(tmp_path, arch, linker, kind, flags):
    fat = host(kind, linker, FLAGS[flags], arch)
    split, expected = assert_splits(fat, tmp_path, arch)
    untouched = split.read_bytes()
    tools = [[f"{build.TRIPLETS[arch]}-strip"], ["llvm-strip-19"], [f"{build.TRIPLETS[arch]}-objcopy"]]
    # patchelf 0.14 leaves non-PIE programs in a state that strip complains about, split or not.
    tools += [["patchelf", "--set-rpath", f"{build.mock_runtime(arch).parent}:/{'x' * 300}"]] * (kind != "exec")
    for tool in tools:
        split.write_bytes(untouched)
        assert run(*tool, split).stderr == ""
        assert start(split, arch) == expected
        assert formats.section_bytes(split, ".note.gnu.build-id") == formats.section_bytes(fat, ".note.gnu.build-id")


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
@pytest.mark.parametrize("kind", ["library", "pie"])
@pytest.mark.parametrize("tool", ["strip", "patchelf"])
def test_input_that_another_tool_changed(tmp_path, linker, kind, tool):
    original = host(kind, linker)
    fat = tmp_path / original.name
    shutil.copy(original, fat)
    run(tool, *(["--set-rpath", f"{build.mock_runtime().parent}:/{'x' * 300}"] * (tool == "patchelf")), fat)
    assert_splits(fat, tmp_path)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize(
    "script",
    [
        "SECTIONS { .hip_fatbin : { *(.hip_fatbin) } } INSERT AFTER .bss;",
        "SECTIONS { .hipFatBinSegment : { *(.hipFatBinSegment) } } INSERT BEFORE .dynamic;",
    ],
    ids=["code last", "wrappers in RELRO"],
)
def test_linker_scripts(tmp_path, linker, script):
    (tmp_path / "script.ld").write_text(script)
    relro_name = ["-Wl,-z,norelro"] if linker == "lld" and "Segment" in script else ["-Wl,-z,relro,-z,now"]
    assert_splits(host(linker=linker, extra=[f"-Wl,-T,{tmp_path}/script.ld", *relro_name]), tmp_path)


def test_a_profiled_program_has_no_hook_and_needs_none(tmp_path):
    assert_splits(host("pie", extra=["-pg"]), tmp_path)


def test_a_section_below_one_page(tmp_path):
    objects = [build.hip_object("scale", "gfx900 gfx1030", "--offload-compress", "-DTABLE_SIZE=16")]
    assert_splits(build.link(*objects, *build.with_mock_runtime()), tmp_path, saves=0)


def test_the_loader_is_cross_built(tmp_path):
    archsplit("split", host(arch="arm64"), "-o", "out", "--format", "tree")
    loader = tmp_path / "out/libarchsplit1"
    assert control_of(loader)["Architecture"] == control_of(tmp_path / "out/libsample1")["Architecture"] == "arm64"
    shutil.move(loader, "loader")
    env = {"LD_LIBRARY_PATH": tmp_path / "loader/usr/lib/aarch64-linux-gnu"}
    split = install(tmp_path / "out", tmp_path / "root")
    assert bundles(load(split, arch="arm64", env=env)) == start(host(arch="arm64"), "arm64")


def test_64k_pages(tmp_path):
    fat = build.link(
        build.hip_object("scale", TARGETS, "--offload-compress", "-DTABLE_SIZE=60000", arch="arm64"), arch="arm64"
    )
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root")
    assert bundles(load(split, arch="arm64", env={"QEMU_PAGESIZE": "65536"})) == bundles(load(fat, arch="arm64"))


@pytest.mark.parametrize(("triple", "name"), [("powerpc64le-linux-gnu", "ppc64el"), ("riscv64-linux-gnu", "riscv64")])
def test_other_machines_are_inspected_and_left_whole(triple, name):
    library = build.built(
        "libother.so", "ld.lld-19", "-shared", build.hip_object("offset", "gfx900 gfx1030", arch=triple)
    )
    (row,) = archsplit_json("inspect", library)["files"]
    assert (row["architecture"], [target["id"] for target in row["targets"]]) == (name, ["gfx900", "gfx1030"])
    assert f"built for {name}" in archsplit("split", library, "-o", "out", status=2).stderr


BUNDLE = formats.make_bundle({formats.hip_id("gfx900"): b"9" * 9000, formats.hip_id("gfx1030"): b"10" * 9000})
REFUSALS = {
    "no _init": (lambda d: library_around(d, [BUNDLE], "-nostartfiles"), "_init"),
    "own init": (lambda d: host(extra=["-Wl,-init=sample_answer"]), "_init"),
    "rodynamic": (lambda d: host(linker="lld", flags=["rodynamic"]), "cannot move"),
    "no wrappers": (lambda d: library_around(d, [BUNDLE], unwrapped=[0]), "no .hipFatBinSegment"),
    "last unwrapped": (lambda d: library_around(d, [BUNDLE] * 2, unwrapped=[1]), "does not end in"),
    "pointer": (lambda d: library_around(d, [BUNDLE], extra=".data\n.quad container0 + 5000"), "not a wrapper's"),
    "packed pointer": (
        lambda d: library_around(
            d, [BUNDLE], "-Wl,-z,pack-relative-relocs", extra=".data\n.balign 8\n.quad container0"
        ),
        "not a wrapper's",
    ),
    "stray bytes": (lambda d: library_around(d, [BUNDLE + b"mine"]), "belong to no container"),
    "too small": (lambda d: library_around(d, [formats.make_fatbin([(2, 80, 0, bytes(8))])], cuda=True), "too small"),
    "object": (lambda d: build.hip_object("scale", TARGETS), "object file"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refused_file_stays_whole_beside_one_that_is_split(tmp_path, case):
    make, reason = REFUSALS[case]
    refused = make(tmp_path)
    assert reason in archsplit("split", refused, "-o", "alone", status=2).stderr
    tree = make_tree(tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two(), f"{LIBDIR}/refused.so": refused})
    (left,) = archsplit_json("split", tree, "-o", "out", "--format", "tree", "--no-loader")["originals"][0]["left"]
    assert left["path"] == f"{LIBDIR}/refused.so"
    assert reason in left["reason"]
    assert (tmp_path / "out/libsample1" / left["path"]).read_bytes() == refused.read_bytes()


def test_a_debug_file_is_refused(tmp_path):
    run("objcopy", "--only-keep-debug", build.two(), "debug")
    assert "debug file" in archsplit("split", "debug", "-o", "out", status=2).stderr


def test_a_container_without_a_wrapper_stays_readable_where_it_was(tmp_path):
    first, second = (formats.make_fatbin([(2, c, 0, bytes([c + n]) * 9000) for c in (80, 90)]) for n in (0, 1))
    fat = library_around(tmp_path, [first, second], cuda=True, unwrapped=[0])
    assert "1 container in .nv_fatbin" in archsplit("split", fat, "--dry-run").stdout
    split = install(split_trees(fat, tmp_path / "out"), tmp_path / "root")
    run("strip", split)
    assert formats.section_place(split, ".nv_fatbin")[0] == formats.section_place(fat, ".nv_fatbin")[0]
    assert formats.section_bytes(split, ".nv_fatbin").startswith(first)
    assert load(split).containers == [second]


def test_a_package_with_a_library_a_plugin_a_program_and_a_copy(tmp_path):
    plugin = build.hip_library("gfx1030 gfx1100", name="plugin.so")
    files = {f"{LIBDIR}/libsample.so.1": build.two(), "usr/bin/sample": host("pie")}
    files |= {f"{LIBDIR}/sample/{directory}/plugin.so": plugin for directory in ("a", "b")}
    tree = make_tree(tmp_path / "tree", files)
    (tree / "usr/bin/sample").chmod(0o755)
    install(split_trees(tree, tmp_path / "out"), tmp_path / "root", ["gfx10"])
    for path, fat in files.items():
        assert start(tmp_path / "root" / path) == only(start(fat), "gfx10")
