"""What `split` writes, judged by dpkg's own tools, and what `join` makes of it."""

import io
import os
import shutil
import subprocess
import tarfile

import pytest
from debian.deb822 import PkgRelation

from splitter.base.output import scratch_space
from splitter.base.span import Span
from splitter.formats.deb import xz
from tests.support import build, formats, mirror
from tests.support.hosts import library_around
from tests.support.loading import bundles, install, load, split_trees
from tests.support.packages import control_of, deb_named, digest, files_of, make_deb, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, archsplit_json, run

V = "5.3.3-4+archsplit1"


@pytest.fixture
def rich_tree(tmp_path):
    """A package with one of everything."""
    files = {
        f"{LIBDIR}/libsample.so.1.0": build.two(),
        f"{LIBDIR}/libsample.so.1": "libsample.so.1.0",
        f"{LIBDIR}/libplain.so.1": build.mock_runtime(),
        f"{LIBDIR}/rocblas/library/TensileLibrary_lazy_gfx900.dat": b"nine",
        f"{LIBDIR}/rocblas/library/TensileLibrary_fallback.dat": b"shared",
        "usr/bin/helper": b"#!/bin/sh\n",
        "usr/share/doc/libsample1/copyright": b"Public domain\n",
        f"usr/share/sample/{'long ' * 30}é\\.txt": b"text",
        "etc/sample.conf": b"a = 1\n",
        "DEBIAN/conffiles": b"/etc/sample.conf\n",
        "DEBIAN/postinst": b"#!/bin/sh\n",
        "DEBIAN/shlibs": b"libsample 1 libsample1\n",
    }
    fields = {"Multi_Arch": "same", "Depends": "libc6", "X_ROCm_GPU_Architecture": "gfx900 gfx1030", "X_Note": "voilà"}
    tree = make_tree(tmp_path / "tree", files, version="2:1.0-1", **fields)
    (tree / "DEBIAN/postinst").chmod(0o755)
    (tree / "usr/bin/helper").chmod(0o2750)
    (tree / "var/empty").mkdir(parents=True, mode=0o700)
    os.link(tree / "usr/bin/helper", tree / "usr/bin/a-helper")
    os.link(tree / LIBDIR / "libsample.so.1.0", tree / LIBDIR / "libalias.so")
    return tree


def test_rocrand_relations(rocrand_debs):
    names = ["librocrand1", "librocrand1-all", "librocrand1-gfx10"]
    common, everything, family = (control_of(deb_named(rocrand_debs, name)) for name in names)
    original = control_of(mirror.deb("bookworm", "librocrand1"))
    assert common["Depends"] == (
        f"{original['Depends']}, libarchsplit1 (>= 0.1.0~), librocrand1-all (= {V}) | librocrand1-gpu (= {V})"
    )
    assert common["Replaces"] == ", ".join(f"librocrand1-gfx{n} (<< {V})" for n in (8, 9, 10))
    assert common["Source"] == family["Source"] == "rocrand (5.3.3-4)"
    assert everything["Depends"] == ", ".join(f"librocrand1-gfx{n} (= {V}) | archsplit-skip-gfx{n}" for n in (8, 9, 10))
    assert "metapackage" in everything["Description"]
    assert family["Provides"] == f"librocrand1-gpu (= {V}), archsplit-code-gfx10, librocrand1-gfx1030 (= {V})"
    assert (family["Recommends"], family["Conflicts"]) == ("librocrand1", f"librocrand1 (<< {V})")
    assert not {"Depends", "Breaks"} & set(family)


def test_rocrand_sizes(rocrand_debs):
    fat = mirror.unpacked("bookworm", "librocrand1")
    library = fat / LIBDIR / "librocrand.so.1.1"
    code = formats.bundle_entries(formats.section_bytes(library, ".hip_fatbin"))

    def installed(name):
        return 1024 * int(control_of(deb_named(rocrand_debs, name))["Installed-Size"])

    rest = (
        sum((fat / path).lstat().st_size for path in files_of(fat)) - formats.section_place(library, ".hip_fatbin")[2]
    )
    assert installed("librocrand1") <= rest + 2**20
    for family in ("gfx8", "gfx9", "gfx10"):
        own = sum(len(bytes_) for name, bytes_ in code.items() if name.startswith(formats.hip_id(family)))
        assert own <= installed(f"librocrand1-{family}") <= 1.02 * own


def test_real_packages_join_byte_for_byte(rocrand_debs, cublas_trees, tmp_path):
    for split, original in ((rocrand_debs, ("bookworm", "librocrand1")), (cublas_trees, ("trixie", "libcublas12"))):
        archsplit("join", split, "-o", original[1])
        assert snapshot(tmp_path / original[1]) == snapshot(mirror.unpacked(*original))


@pytest.mark.parametrize("compression", ["xz", "zstd", "none"])
def test_everything_in_a_package_survives(rich_tree, tmp_path, compression):
    deb = make_deb(rich_tree, compression)
    before = digest(deb)
    archsplit("split", deb, "-o", "out", "--compression", compression)
    assert digest(deb) == before
    owners = {}
    for package in sorted((tmp_path / "out").iterdir()):
        tree = tmp_path / package.name.partition("_")[0]
        run("dpkg-deb", "-R", package, tree)
        run("md5sum", "--strict", "-c", "DEBIAN/md5sums", cwd=tree)
        listed = {line[34:] for line in (tree / "DEBIAN/md5sums").read_text().splitlines()}
        assert listed == {path for path in files_of(tree) if not (tree / path).is_symlink()} - {"etc/sample.conf"}
        assert control_of(package)["Installed-Size"] == installed_size_by_dpkg(tree, tmp_path / "source")
        assert (tree / f"usr/share/doc/{tree.name}/copyright").is_file()
        for path in files_of(tree):
            assert owners.setdefault(path, tree.name) == tree.name
    assert files_of(rich_tree) <= set(owners)

    common, original = control_of(tmp_path / "libsample1"), control_of(rich_tree)
    assert {key for key in original if common[key] != original[key]} == {"Version", "Depends"}
    assert "X-ROCm-GPU-Architecture" not in control_of(tmp_path / "libsample1-gfx9")
    assert control_of(tmp_path / "libsample1-gfx9")["Multi-Arch"] == "same"
    ours, theirs = snapshot(tmp_path / "libsample1"), snapshot(rich_tree)
    changed = {os.path.basename(path) for path in theirs if ours.get(path) != theirs[path]}
    assert changed == {"control", "libsample.so.1.0", "libalias.so", "TensileLibrary_lazy_gfx900.dat"}
    assert (tmp_path / "libsample1" / LIBDIR / "libalias.so").stat().st_nlink == 2

    archsplit("join", "out", "-o", "back")
    assert snapshot(tmp_path / "back") == theirs


def installed_size_by_dpkg(tree, source):
    shutil.rmtree(source, ignore_errors=True)
    control = b"Source: a1\nMaintainer: a <a@b.invalid>\n\nPackage: a1\nArchitecture: all\nDescription: a\n"
    changelog = b"a1 (1) sid; urgency=low\n\n  * a\n\n -- a <a@b.invalid>  Wed, 01 Jan 2025 00:00:00 +0000\n"
    make_tree(source, {"debian/control": control, "debian/changelog": changelog}, name=None)
    run("cp", "-a", tree, source / "debian/tmp")
    for name in ("control", "md5sums"):
        (source / "debian/tmp/DEBIAN" / name).unlink()
    return run("dpkg-gencontrol", "-O", cwd=source).stdout.partition("Installed-Size: ")[2].split()[0]


def test_owners_survive_without_root(tmp_path):
    run("ar", "x", make_deb(make_tree(tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two()}), "none"))
    with tarfile.open("data.tar", "a") as tar:
        info = tarfile.TarInfo("./usr/scores")
        info.uid, info.gid, info.uname, info.gname, info.mode, info.size = 5, 60, "games", "games", 0o4664, 1
        tar.addfile(info, io.BytesIO(b"0"))
    run("ar", "rc", "owned.deb", "debian-binary", "control.tar", "data.tar")
    run(
        "bwrap",
        "--unshare-user",
        "--uid",
        "1234",
        "--dev-bind",
        "/",
        "/",
        *ARCHSPLIT,
        "split",
        "owned.deb",
        "-o",
        "out",
    )
    listing = run("dpkg-deb", "-c", deb_named(tmp_path / "out", "libsample1")).stdout.splitlines()
    assert {tuple(line.split()[:2]) for line in listing if "root/root" not in line} == {("-rwSrw-r--", "games/games")}


def test_trees_have_a_control_file_and_join_from_one_directory(rich_tree, tmp_path):
    trees = split_trees(rich_tree, tmp_path / "out")
    assert {path.name for path in (trees / "libsample1/DEBIAN").iterdir()} == {
        "control",
        "conffiles",
        "postinst",
        "shlibs",
    }
    assert bundles(load(install(trees, tmp_path / "root"))) == bundles(load(build.two()))
    archsplit("join", "root", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(rich_tree)


@pytest.mark.parametrize(
    ("soname", "package"),
    [
        ("libfoo.so.1", "libfoo1"),
        ("libFoo_bar2.so.3", "libfoo-bar2-3"),
        ("libfoo-1.2.so", "libfoo1.2"),
        ("libfoo.so", "libfoo"),
    ],
)
def test_a_bare_library_is_named_after_its_soname(tmp_path, soname, package):
    shutil.copy(build.two(name=soname), "any.name")
    trees = split_trees("any.name", tmp_path / "out")
    assert {path.name for path in trees.iterdir()} == {package + suffix for suffix in ("", "-all", "-gfx9", "-gfx10")}
    assert os.readlink(trees / package / LIBDIR / soname) == "any.name"
    assert control_of(trees / f"{package}-gfx9")["Breaks"] == f"{package} (>> 0+archsplit1)"


def test_naming_options(tmp_path):
    options = [
        "--name",
        "other",
        "--package-version",
        "3.1",
        "--version-suffix",
        "",
        "--maintainer",
        "a <a@b>\nEvil: 1",
    ]
    control = control_of(split_trees(build.two(), tmp_path / "out", *options) / "other-gfx9")
    assert (control["Version"], control["Maintainer"]) == ("3.1", "a <a@b> Evil: 1")
    assert "not a valid package name" in archsplit("split", build.two(), "-o", "x", "--name", "../a", status=2).stderr


def test_a_plain_directory_keeps_its_layout(tmp_path):
    tree = make_tree(tmp_path / "tree", {"opt/rocm/lib/libsample.so.1": build.two(), "README": b"a"}, name=None)
    split = install(split_trees(tree, tmp_path / "out"), tmp_path / "root")
    assert split == tmp_path / "root/opt/rocm/lib/libsample.so.1"
    assert bundles(load(split)) == bundles(load(build.two()))
    archsplit("join", "out", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)


def test_packages_of_one_source_are_kept_consistent(tmp_path):
    library = make_tree(tmp_path / "a", {f"{LIBDIR}/libsample.so.1": build.two()}, Source="sample")
    relation = "libsample1 (= 1.0-1), other (= 1.0-1), libsample1 (>= 1.0-1)"
    headers = make_tree(tmp_path / "b", {"usr/include/a.h": b""}, "libsample-dev", Source="sample", Depends=relation)
    archsplit("split", library, headers, "-o", "out", "--no-loader")
    control = control_of(deb_named(tmp_path / "out", "libsample-dev"))
    assert control["Version"] == "1.0-1+archsplit1"
    assert control["Depends"] == "libsample1 (= 1.0-1+archsplit1), other (= 1.0-1), libsample1 (>= 1.0-1)"
    stranger = make_tree(tmp_path / "c", {"usr/include/b.h": b""}, "stranger")
    assert "no GPU code found" in archsplit("split", library, stranger, "-o", "x", status=2).stderr


def test_dry_run_writes_nothing_and_foresees_the_packages(tmp_path):
    deb = mirror.deb("bookworm", "librocrand1")
    planned = archsplit_json("split", deb, "-o", "out", "--by", "target", "--dry-run")["packages"]
    assert list(tmp_path.iterdir()) == []
    made = archsplit_json("split", deb, "-o", "out", "--by", "target", "--format", "tree", "--no-loader")["packages"]
    assert [p["family"] for p in planned[1:-1]] == ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx1030"]
    assert planned[5]["targets"] == ["gfx90a:xnack+", "gfx90a:xnack-"]
    for guess, fact in zip(planned, made, strict=True):
        assert guess["name"] == fact["name"]
        assert abs(guess["installed_bytes"] - fact["installed_bytes"]) < 64_000


def test_the_loaders_package_does_not_depend_on_the_input(rocrand_debs, tmp_path):
    archsplit(
        "split", build.cuda_library("sm_80 sm_90"), "-o", "out", "--compression", "none", env={"LD_RUN_PATH": "/x"}
    )
    ours = deb_named(tmp_path / "out", "libarchsplit1")
    assert digest(ours) == digest(deb_named(rocrand_debs, "libarchsplit1"))
    assert control_of(ours)["Version"] == "0.1.0~local"


def test_no_relation_makes_a_cycle(rocrand_debs):
    controls = list(map(control_of, rocrand_debs.iterdir()))

    def names(control, field):
        return {item["name"] for group in PkgRelation.parse_relations(control.get(field, "none")) for item in group}

    edges = {
        a["Package"]: {
            b["Package"] for b in controls if names(a, "Depends") & (names(b, "Provides") - {"none"} | {b["Package"]})
        }
        for a in controls
    }
    while leaves := {name for name, needs in edges.items() if not needs}:
        edges = {name: needs - leaves for name, needs in edges.items() if name not in leaves}
    assert edges == {}


def test_xz_blocks_make_one_stream(tmp_path):
    parts = [b"", b"a", os.urandom(70_001), b"abc" * 99_999]
    with scratch_space(tmp_path) as scratch:
        blocks = [xz.compress_block([Span.of_bytes(part)], scratch) for part in parts]
        stream = b"".join(span.read() for span in xz.stream(blocks))
    assert subprocess.check_output(["xz", "-d", "--single-stream"], input=stream) == b"".join(parts)


@pytest.mark.parametrize("flags", [[], ["--offload-compression-level=9"], ["-DTABLE_SIZE=60000"]])
@pytest.mark.parametrize("llvm", [19, 22])
def test_compressed_bundles_join_byte_for_byte(tmp_path, llvm, flags):
    fat = build.two("--offload-compress", *flags, llvm=llvm)
    assert archsplit("split", fat, "-o", "out", "--no-loader").stderr == ""
    archsplit("join", "out", "-o", "back")
    assert digest(tmp_path / "back" / LIBDIR / fat.name) == digest(fat)


def test_a_compression_that_cannot_be_reproduced_is_announced(tmp_path):
    plain = formats.section_bytes(build.hip_object("scale", "gfx900 gfx1030"), ".hip_fatbin")
    odd = subprocess.check_output(["zstd", "--fast=5", "--check"], input=plain)
    fat = library_around(tmp_path, [formats.make_ccob(plain, 2, "zstd", odd)])
    assert "not the same compressed bytes" in archsplit("split", fat, "-o", "out", "--no-loader").stderr
    assert "1 bundle in other compressed bytes" in archsplit("join", "out", "-o", "back").stdout
    joined = tmp_path / "back" / LIBDIR / fat.name
    assert formats.uncompressed(load(joined).containers[0]) == plain
    assert joined.stat().st_size == fat.stat().st_size


JOIN_FAULTS = {
    "stripped": (lambda out: run("strip", out / "libsample1" / LIBDIR / "libalias.so"), "changed after the split"),
    "family missing": (lambda out: shutil.rmtree(out / "libsample1-gfx10"), "family gfx10"),
    "data missing": (lambda out: next(out.rglob("*gfx900.dat")).unlink(), "libsample1-gfx9"),
    "data changed": (lambda out: formats.flip_byte(next(out.rglob("*gfx900.dat")), 0), "changed after the split"),
    "code changed": (lambda out: formats.flip_byte(next(out.rglob("gfx10.pack")), 5000), "gfx10.pack: damaged"),
    "record changed": (lambda out: formats.flip_byte(next(out.rglob("record")), 200), "record"),
    "newer record": (lambda out: formats.flip_byte(next(out.rglob("record")), 9), "newer archsplit"),
    "manifest changed": (lambda out: formats.flip_byte(next(out.rglob("*.manifest")), 200), "manifest"),
    "common missing": (lambda out: shutil.rmtree(out / "libsample1"), "no split library"),
}


@pytest.mark.parametrize("fault", JOIN_FAULTS)
def test_join_refuses_what_it_cannot_prove(rich_tree, tmp_path, fault):
    damage, message = JOIN_FAULTS[fault]
    damage(split_trees(rich_tree, tmp_path / "out"))
    assert message in archsplit("join", "out", "-o", "back", status=2).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"tree", "out"}


def test_an_installed_library_can_be_joined_alone(two_trees, tmp_path):
    archsplit("join", install(two_trees, tmp_path / "root"), "-o", "back")
    assert digest(tmp_path / "back/libsample.so.1") == digest(build.two())
