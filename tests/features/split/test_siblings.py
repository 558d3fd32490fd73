"""Packages that are not split themselves: those that are passed over, brought along, or left behind."""

import pytest
from debian.deb822 import Changes, PkgRelation

import splitter
from tests.support import stored
from tests.support.packages import control_of, deb_named, digest, make_deb, make_tree
from tests.support.shell import archsplit, run

pytestmark = pytest.mark.fast


def library(tmp_path, name="libdata1", **options):
    return make_deb(stored.data_package(tmp_path / name, name, **{"Source": "data"} | options))


def plain(tmp_path, name="libdata-dev", **fields):
    return make_deb(make_tree(tmp_path / name, {}, name, **fields))


def names_in(directory):
    return {path.name.partition("_")[0] for path in directory.glob("*.deb")}


def test_a_plain_package_among_many_is_passed_over(tmp_path):
    other = plain(tmp_path, "other")
    said = archsplit("split", other, library(tmp_path), "-o", "out").stderr
    assert "other.deb is passed over: no GPU code found" in said
    assert names_in(tmp_path / "out") == {"libdata1", "libdata1-all", "libdata1-gfx9", "libdata1-gfx10"}
    assert "no GPU code found" in archsplit("split", other, "-o", "alone", status=2).stderr


@pytest.mark.parametrize("size", ["100K", "0.1 MiB", "100000"])
def test_min_saving(tmp_path, size):
    debs = library(tmp_path, size=20_000), library(tmp_path, "libsmall1", Source="small")
    said = archsplit("split", *debs, "-o", "out", "--min-saving", size, "--compression", "none").stderr
    assert "libsmall1.deb is passed over: splitting it would save" in said
    assert {name.partition("-")[0] for name in names_in(tmp_path / "out")} == {"libdata1"}


def test_a_small_library_follows_its_source_unsplit(tmp_path):
    debs = library(tmp_path, size=20_000), library(tmp_path, "libsmall1", Depends="libdata1 (= 1.0-1)")
    splitter.split(debs, "out", min_saving="100K", compression="none")
    assert "libsmall1-all" not in names_in(tmp_path / "out")
    assert control_of(deb_named(tmp_path / "out", "libsmall1"))["Depends"] == "libdata1 (= 1.0-1archsplit1)"


def holds(version, relation):
    return run("dpkg", "--compare-versions", version, *relation["version"], status=None).returncode == 0


@pytest.mark.parametrize("field", ["Depends", "Breaks", "Recommends"])
def test_every_relation_between_siblings_says_what_it_said(tmp_path, field):
    bounds = ("1.0-1", "1.0-1+1~", "1.0-1.1~", "1.0-1+", "1.0-1~", "1.0", "1.0-2")
    old = ", ".join(f"libdata1 ({operator} {bound})" for operator in ("<<", "<=", "=", ">=", ">>") for bound in bounds)
    splitter.split([library(tmp_path), plain(tmp_path, Source="data", **{field: old})], "out", compression="none")
    new = control_of(deb_named(tmp_path / "out", "libdata-dev"))[field]
    for (before,), (after,) in zip(*map(PkgRelation.parse_relations, (old, new)), strict=True):
        assert holds("1.0-1archsplit1", after) == holds("1.0-1", before), before
        assert holds("1.0-2", after) == holds("1.0-2", before), before


def test_a_sibling_that_was_left_out_is_named(tmp_path):
    deb, headers = library(tmp_path), plain(tmp_path, Source="data", Breaks="libdata1 (>> 1.0-1)")
    plain(tmp_path, "libdata-tools", Source="data", Depends="libdata1 (= 1.0-1)")

    def left_behind(inputs, output):
        return [line.split()[0] for line in splitter.split(inputs, output).warnings if "cannot be installed" in line]

    assert left_behind([deb], "alone") == ["libdata-dev"]
    assert left_behind([deb, headers], "both") == []


def test_a_changes_file_gives_one(tmp_path):
    debs = library(tmp_path), plain(tmp_path, Source="data", Depends="libdata1 (= 1.0-1)")
    rows = "".join(f" {digest(deb)} {deb.stat().st_size} {deb.name}\n" for deb in debs)
    text = f"Format: 1.8\nSource: data\nVersion: 1.0-1\nDistribution: unstable\nChecksums-Sha256:\n{rows}"
    (tmp_path / "data.changes").write_text(text)
    splitter.split("data.changes", "out")

    path = tmp_path / "out/data_1.0-1archsplit1_amd64.changes"
    changes = Changes(path.read_text())
    assert (changes["Source"], changes["Distribution"]) == ("data (1.0-1)", "unstable")
    assert set(changes["Binary"].split()) == names_in(tmp_path / "out")
    for field, key in (("Files", "md5sum"), ("Checksums-Sha1", "sha1"), ("Checksums-Sha256", "sha256")):
        sums = "".join(f"{row[key]}  {row['name']}\n" for row in changes[field])
        run(f"{key.removesuffix('sum')}sum", "--check", input=sums, cwd="out")
    assert splitter.verify("data.changes", path).passed
