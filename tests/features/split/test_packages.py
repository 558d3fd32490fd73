"""What `split` writes, judged by dpkg's own tools."""

import io
import os
import shutil
import tarfile

import pytest

from tests.support import build, formats, mirror
from tests.support.loading import bundles, install, load, split_trees
from tests.support.packages import control_of, deb_named, digest, files_of, make_deb, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, archsplit_json, run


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
    assert control_of(trees / f"{package}-gfx9")["Breaks"] == f"{package} (>> 0archsplit1)"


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
    assert control["Version"] == "1.0-1archsplit1"
    assert control["Depends"] == "libsample1 (= 1.0-1archsplit1), other (= 1.0-1), libsample1 (>= 1.0-1)"
    stranger = make_tree(tmp_path / "c", {"usr/include/b.h": b""}, "stranger")
    assert "is passed over: no GPU code found" in archsplit("split", library, stranger, "-o", "x").stderr
    assert not list((tmp_path / "x").glob("stranger*"))
    assert "no GPU code found" in archsplit("split", stranger, "-o", "y", status=2).stderr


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
    assert control_of(ours)["Version"] == "0.3.0~local"
