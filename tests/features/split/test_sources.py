"""Many packages in one run: they are known by name and architecture, and taken one source at a time."""

import json
import shutil

import pytest

import splitter
from tests.support import stored
from tests.support.packages import control_of, deb_named, make_deb, make_tree, snapshot
from tests.support.shell import archsplit

ARCHITECTURES = ("amd64", "arm64")


@pytest.fixture
def both(tmp_path):
    return [stored.data_package(tmp_path / name, Architecture=name, Multi_Arch="same") for name in ARCHITECTURES]


@pytest.mark.parametrize("form", ["deb", "tree"])
def test_two_architectures(both, tmp_path, form):
    debs = list(map(make_deb, both))
    result = splitter.split(debs, "out", format=form, compression="none")
    assert len({package.path for package in result.packages}) == 8
    for deb in debs:
        archsplit("verify", deb, "out")
    assert splitter.check("out", write_baseline="baseline").passed
    assert {"libdata1:amd64", "libdata1-gfx9:arm64"} < set(json.loads((tmp_path / "baseline").read_text())["sizes"])
    assert splitter.check("out", baseline="baseline").passed

    splitter.join("out", "back")
    for tree in both:
        assert snapshot(tmp_path / f"back/libdata1_{tree.name}") == snapshot(tree)


def test_one_architecture_s_family_does_not_stand_in_for_the_other_s(both, tmp_path):
    splitter.split(both, "out", format="tree")
    shutil.rmtree(tmp_path / "out/libdata1-gfx9_arm64")
    assert [splitter.verify(tree, "out").passed for tree in both] == [True, False]


def test_builds_of_two_architectures_are_merged_apart(tmp_path):
    builds = [
        make_deb(stored.data_package(tmp_path / f"{name}-{gpu}", gpus=[gpu], Architecture=name))
        for name in ARCHITECTURES
        for gpu in ("gfx900", "gfx1030")
    ]
    result = splitter.merge(builds, "out", compression="none")
    families = {(package.architecture, package.family) for package in result.packages if package.family}
    assert families == {(name, family) for name in ARCHITECTURES for family in ("gfx9", "gfx10")}
    assert all(splitter.verify(build, "out").passed for build in builds)


def test_the_packages_of_a_source_are_found_wherever_they_stand(tmp_path):
    headers = make_tree(tmp_path / "dev", {}, "libdata-dev", Source="data", Depends="libdata1 (= 1.0-1)")
    trees = [headers, stored.package(tmp_path / "other"), stored.data_package(tmp_path / "data", Source="data")]
    result = splitter.split(map(make_deb, trees), "out", compression="none", loader=False)
    assert [row["name"] for row in result.to_json()["originals"]] == ["libdata-dev", "libmade1", "libdata1"]
    assert control_of(deb_named(tmp_path / "out", "libdata-dev"))["Depends"] == "libdata1 (= 1.0-1archsplit1)"


@pytest.mark.parametrize("command", ["split", "inspect", "verify", "join", "extract"])
def test_scratch_space_follows_the_largest_source(tmp_path, monkeypatch, command):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    (tmp_path / "debs").mkdir()
    size, count = 1_000_000, 6
    for number in range(count):
        tree = stored.package(tmp_path / "tree", {stored.DATA: bytes(size)}, f"libmade{number}")
        make_deb(tree).rename(tmp_path / f"debs/{number}.deb")
    splitter.split("debs", "split", compression="zstd", loader=False)
    used = []

    def measure(*_):
        # What has a name of its own is output. Scratch files have numbers.
        files = (path for path in tmp_path.glob(".archsplit-*/**/*") if path.name[0].isdigit() and path.is_file())
        used.append(sum(path.stat().st_size for path in files))

    options = {"jobs": 1, "progress": measure}
    {
        "split": lambda: splitter.split("debs", "out", compression="zstd", loader=False, **options),
        "inspect": lambda: splitter.inspect("debs", **options),
        "verify": lambda: splitter.verify("debs", "split", **options),
        "join": lambda: splitter.join("split", "out", **options),
        "extract": lambda: splitter.extract("debs", "out", **options),
    }[command]()
    assert size <= max(used) < 3 * size
