"""The loader, under AddressSanitizer and UBSan."""

import os
import random
import re
import shutil
import struct
import subprocess
import zlib

import pytest

from tests.support import build, formats
from tests.support.hosts import library_around
from tests.support.loading import (
    bundles,
    execute,
    fake_sysfs,
    install,
    load,
    load_cuda,
    only,
    pack_pages_of_two_processes,
    split_trees,
)
from tests.support.shell import archsplit, run


@pytest.fixture
def library(two_trees, tmp_path):
    return install(two_trees, tmp_path / "root")


@pytest.fixture
def packs(library):
    return next(library.parent.glob("archsplit/*/record")).parent


def checked(library, *arguments, **options):
    return load(library, *arguments, sanitized=True, **options)


def fat():
    return bundles(load(build.two()))


@pytest.mark.parametrize("families", [["gfx9"], ["gfx10"], ["gfx9", "gfx10"]])
def test_installed_families_are_loaded_in_silence(two_trees, tmp_path, families):
    result = checked(install(two_trees, tmp_path / "root", families))
    assert [list(b.items()) for b in bundles(result)] == [list(b.items()) for b in only(fat(), *families)]
    assert (result.stdout, result.stderr) == ("42\n", "")


def test_without_packs_the_host_code_works(two_trees, tmp_path):
    result = checked(install(two_trees, tmp_path / "root", []))
    assert (result.stdout, bundles(result)) == ("42\n", [{}, {}])
    assert result.stderr == (
        "archsplit: libsample.so.1: no GPU code is installed; install libsample1-all, "
        "or your GPU's one of: libsample1-gfx9 libsample1-gfx10\n"
    )


def test_without_a_pack_directory_it_says_where_that_belongs(library, packs):
    shutil.rmtree(packs)
    assert f"/usr/lib/x86_64-linux-gnu/archsplit/{packs.name}" in checked(library).stderr


def resealed(data, offset, replacement):
    """A pack with a change in its index, and a checksum that agrees."""
    data = data[:offset] + replacement + data[offset + len(replacement) :]
    pieces, entries, strings = struct.unpack_from("<III", data, 40)
    crc = zlib.crc32(data[:60] + data[64 : 64 + 56 * (pieces + entries) + strings])
    return data[:60] + struct.pack("<I", crc) + data[64:]


HUGE = struct.pack("<Q", 2**64 - 8)
FIRST_ENTRY = 64 + 2 * 56
DAMAGE = {
    "empty": (lambda data: b"", "truncated"),
    "cut in the header": (lambda data: data[:40], "truncated"),
    "cut in the code": (lambda data: data[:-1], "truncated"),
    "longer": (lambda data: data + b"\0", "wrong size"),
    "not a pack": (lambda data: b"x" * len(data), "not a pack"),
    "newer version": (lambda data: resealed(data, 8, b"\2"), "newer"),
    "newer feature": (lambda data: resealed(data, 12, b"\2"), "newer"),
    "foreign": (lambda data: resealed(data, 16, bytes(16)), "another library"),
    "flipped bit": (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged"),
    "too many pieces": (lambda data: resealed(data, 40, b"\xff" * 4), "damaged"),
    "unknown container": (lambda data: resealed(data, 64 + 56, b"\2"), "damaged"),
    "other format": (lambda data: resealed(data, 68, b"\3"), "damaged"),
    "too many entries": (lambda data: resealed(data, 72, b"\x09"), "damaged"),
    "piece outside": (lambda data: resealed(data, 80, HUGE), "damaged"),
    "entry outside": (lambda data: resealed(data, FIRST_ENTRY + 56 + 8, HUGE), "damaged"),
    "ID outside": (lambda data: resealed(data, FIRST_ENTRY + 24, b"\xff" * 4), "damaged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_pack_is_skipped_with_one_line(library, packs, damage):
    change, reason = DAMAGE[damage]
    (packs / "gfx9.pack").write_bytes(change((packs / "gfx9.pack").read_bytes()))
    result = checked(library)
    assert bundles(result) == only(fat(), "gfx10")
    assert re.fullmatch(rf"archsplit: skipping \S+/gfx9.pack: .*{reason}.*\n", result.stderr)


def test_a_pack_of_another_build_is_skipped(library, packs, tmp_path):
    other = split_trees(build.two("-DANSWER=43"), tmp_path / "other")
    shutil.copy(next(other.rglob("gfx10.pack")), packs)
    result = checked(library)
    assert bundles(result) == only(fat(), "gfx9")
    assert "another library or build" in result.stderr


def test_things_that_only_have_a_packs_name(library, packs):
    os.mkfifo(packs / "a.pack")
    (packs / "b.pack").mkdir()
    (packs / "c\x1b[2J.pack").symlink_to("nowhere")
    (packs / "gfx9.pack.dpkg-new").write_text("half")
    result = checked(library, timeout=20)
    assert bundles(result) == fat()
    assert len(result.stderr.splitlines()) == 3
    assert "\x1b" not in result.stderr


def test_packs_of_two_groupings_overlap_harmlessly(library, packs, tmp_path):
    for pack in split_trees(build.two(), tmp_path / "other", "--by", "target").rglob("*.pack"):
        shutil.copy(pack, packs)
    result = checked(library)
    assert (bundles(result), result.stderr) == (fat(), "")


def test_search_path_comes_first_and_the_first_valid_pack_wins(library, packs, tmp_path):
    first, second = tmp_path / "first" / packs.name, tmp_path / "second" / packs.name
    first.mkdir(parents=True)
    second.mkdir(parents=True)
    (first / "gfx10.pack").write_text("damaged")
    shutil.copy(packs / "gfx10.pack", second)
    (packs / "gfx10.pack").write_text("never read")
    result = checked(library, env={"ARCHSPLIT_PATH": f":{first.parent}::/nonexistent:{second.parent}"})
    assert bundles(result) == fat()
    assert result.stderr.count("skipping") == 1


def test_packs_are_found_beside_a_symlink_and_beside_its_target(library, packs, tmp_path):
    farm = tmp_path / "farm"
    (farm / "archsplit" / packs.name).mkdir(parents=True)
    (farm / library.name).symlink_to(library)
    shutil.move(packs / "gfx10.pack", farm / "archsplit" / packs.name)
    assert bundles(checked(farm / library.name)) == fat()


@pytest.mark.parametrize(
    ("gpus", "env", "missing"),
    [
        ([90000], {}, None),
        ([100300], {}, "gfx1030"),
        ([90000, 100300, 100300], {}, "gfx1030"),
        ([100301], {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}, "gfx1030"),
        ([100300], {"HSA_OVERRIDE_GFX_VERSION": "9.0.0"}, None),
        ([100300], {"HSA_OVERRIDE_GFX_VERSION": "9.0"}, "gfx1030"),
        ([90000, 100301], {"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0"}, "gfx1030"),
        ([90000, 100300], {"HIP_VISIBLE_DEVICES": "0"}, None),
        ([90000, 100300], {"HIP_VISIBLE_DEVICES": ""}, None),
        ([90000, 100300], {"CUDA_VISIBLE_DEVICES": "0,7,1"}, None),
        ([90000, 100300], {"ROCR_VISIBLE_DEVICES": "1,0", "HIP_VISIBLE_DEVICES": "0"}, "gfx1030"),
        ([90000, 100300], {"ROCR_VISIBLE_DEVICES": "GPU-000000000000abc1"}, None),
        ([90000, 100300], {"ROCR_VISIBLE_DEVICES": "GPU-000000000000abc2"}, "gfx1030"),
        ([100300], {"ARCHSPLIT_QUIET": "1"}, None),
    ],
)
def test_hint_for_a_present_gpu(library, packs, tmp_path, gpus, env, missing):
    (packs / "gfx10.pack").unlink()
    result = checked(library, env={"ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", *gpus), **env})
    hint = f"archsplit: libsample.so.1: no GPU code for {missing} is installed; install libsample1-gfx10\n"
    assert result.stderr == (hint if missing else "")


@pytest.mark.parametrize(
    ("gpus", "env", "message"),
    [
        ([110000], {}, "gfx1100 in any package"),
        ([100306, 90000], {}, "gfx1036 in any package; to hide it from HIP, set ROCR_VISIBLE_DEVICES=1"),
        ([100306, 90000], {"ROCR_VISIBLE_DEVICES": "1"}, None),
    ],
)
def test_a_gpu_that_no_package_serves_is_told_so(library, tmp_path, gpus, env, message):
    result = checked(library, env={"ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", *gpus), **env})
    assert result.stderr == (f"archsplit: libsample.so.1 has no code for {message}\n" if message else "")


def test_the_hint_is_given_once_per_process(two_trees, tmp_path):
    assert checked(install(two_trees, tmp_path / "root", []), "-c", "5").stderr.count("\n") == 1


def test_a_closed_stderr_does_not_end_the_process(two_trees, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [build.opener(), install(two_trees, tmp_path / "root", [])]
    output = subprocess.check_output(command, stderr=writer, env={"LD_LIBRARY_PATH": build.loader().parent})
    os.close(writer)
    assert output == b"42\n"


def test_debug_explains(library):
    explanation = checked(library, env={"ARCHSPLIT_DEBUG": "1"}).stderr
    assert "gfx10.pack: taken; it serves gfx1030" in explanation
    assert "2 containers from 2 packs" in explanation


@pytest.mark.parametrize("sanitized", [False, True])
def test_nothing_grows_over_a_thousand_cycles(library, tmp_path, sanitized):
    cuda = install(split_trees(build.cuda_library("sm_80 sm_90"), tmp_path / "out"), tmp_path / "cuda")

    def mappings_and_descriptors(target, cycles):
        result = load(
            target, "-c", cycles, sanitized=sanitized, env={"DUMP_DIR": "", "ASAN_OPTIONS": "quarantine_size_mb=0"}
        )
        return [int(number) for number in result.stdout.split()[:2]]

    for target in (library, cuda):
        (few, descriptors), (many, descriptors_later) = (mappings_and_descriptors(target, n) for n in (10, 1000))
        # AddressSanitizer's own allocator maps a little more as it goes.
        assert many <= few + (20 if sanitized else 0)
        assert descriptors_later == descriptors == mappings_and_descriptors(build.two(), 1)[1]


def test_libraries_that_stay_loaded_keep_their_code(library, tmp_path):
    other = install(split_trees(build.two(name="libother.so.1"), tmp_path / "out"), tmp_path / "other")
    mappings = checked(library, "-s", other).stdout
    assert {"libsample.so.1", "libother.so.1"} == set(re.findall(r"/(lib\w+.so.1)-\w+/gfx9.pack", mappings))


@pytest.mark.parametrize("kind", ["bundle", "compressed", "fatbin"])
def test_two_processes_share_the_code_pages(tmp_path, kind):
    """With two families, so that the loader has to piece a compressed bundle or a fatbin together."""
    code = [random.Random(seed).randbytes(1 << 20) for seed in range(2)]
    container = formats.make_bundle(dict(zip(map(formats.hip_id, ("gfx900", "gfx1030")), code, strict=True)))
    if kind == "compressed":
        container = formats.make_ccob(container, 2, "zstd")
    elif kind == "fatbin":
        container = formats.make_fatbin([(2, 80, 0, code[0]), (2, 90, 0, code[1])])
    fat = library_around(tmp_path, [container], cuda=kind == "fatbin")
    shared, private = pack_pages_of_two_processes(install(split_trees(fat, tmp_path / "out"), tmp_path / "root"))
    assert shared >= 0.99 * 2048
    # The kernel maps some neighbours of a page that is read, and not the same ones in each process.
    assert private <= 64


def test_attaching_twice_is_harmless(tmp_path):
    library = build.cuda_library("sm_80 sm_90")
    split = install(split_trees(library, tmp_path / "out"), tmp_path / "root")
    assert load_cuda(split, "-t", sanitized=True).containers == load_cuda(library).containers


@pytest.mark.parametrize("codec", ["zlib", "zstd"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_bundles_keep_their_version_and_method(tmp_path, version, codec):
    plain = [
        formats.section_bytes(build.hip_object("scale", targets, "-DTABLE_SIZE=30000"), ".hip_fatbin")
        for targets in ("gfx900 gfx906 gfx1030 gfx1100", "gfx900")
    ]
    source = library_around(tmp_path, [formats.make_ccob(bundle, version, codec) for bundle in plain])
    trees, expected = split_trees(source, tmp_path / "out"), list(map(formats.bundle_entries, plain))
    headers = set()
    for families in ([], ["gfx10"], ["gfx11"], ["gfx9", "gfx11"], ["gfx9", "gfx10", "gfx11"]):
        result = checked(install(trees, tmp_path / "root", families))
        assert bundles(result) == only(expected, *families)
        assert {c[:8] for c in result.containers} == {b"CCOB" + struct.pack("<HH", version, codec == "zstd")}
        headers.add(result.containers[0][: (20, 24, 32)[version - 1]][-8:])
    assert len(headers) == 5
    # LLVM must agree. Version 1 has no size, so it cannot be cut out of memory exactly.
    if version > 1:
        (tmp_path / "joined").write_bytes(result.containers[0])
        target = formats.hip_id("gfx1030")
        run(
            "clang-offload-bundler-22",
            "--unbundle",
            "--type=o",
            f"--targets={target}",
            "--input=joined",
            "--output=code",
        )
        assert (tmp_path / "code").read_bytes() == expected[0][target]
    archsplit("join", trees, "-o", "back")
    assert next((tmp_path / "back").rglob(source.name)).read_bytes() == source.read_bytes()


def test_a_privileged_program_ignores_the_environment_and_its_own_place(tmp_path):
    """The kernel sets AT_SECURE for a program only, so the test says so in getauxval's place."""
    objects = [build.hip_object(name, "gfx900 gfx1030") for name in ("scale", "offset")]
    (tmp_path / "secure.c").write_text("unsigned long getauxval(unsigned long type) { return type == 23; }")
    run("gcc", "-shared", "secure.c", "-o", "secure.so")
    library = install(split_trees(build.link(*objects), tmp_path / "out"), tmp_path / "root")
    env = {"LD_PRELOAD": tmp_path / "secure.so", "ARCHSPLIT_PATH": library.parent / "archsplit"}
    assert bundles(load(library, env=env)) == [{}, {}]
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/usr/lib/x86_64-linux-gnu"]
    for name in ("libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1", "ld-linux-x86-64.so.2"):
        sandbox += ["--ro-bind", f"/usr/lib/x86_64-linux-gnu/{name}", f"/usr/lib/x86_64-linux-gnu/{name}"]
    sandbox += ["--ro-bind", library.parent / "archsplit", "/usr/lib/x86_64-linux-gnu/archsplit"]
    installed = execute(*sandbox, "--setenv", "LD_PRELOAD", env["LD_PRELOAD"], build.opener(), library)
    assert [len(bundle) for bundle in bundles(installed)] == [2, 2]


def test_the_released_loader_needs_only_an_old_libc(rocrand_debs, tmp_path):
    run("dpkg-deb", "-x", next(rocrand_debs.glob("libarchsplit1_*")), "loader")
    library = next((tmp_path / "loader").rglob("libarchsplit.so.1"))
    dynamic, symbols = run("readelf", "-d", library).stdout, run("nm", "-D", library).stdout
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libc.so.6"]
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", symbols)) <= 28
    assert re.findall(r" [TDBR] (\S+)", symbols) == ["archsplit_attach"]
    assert " getenv" not in symbols
