"""A dry run makes the same plan as the real run, so it refuses what that would refuse."""

import os

import pytest

import splitter
from tests.support import stored
from tests.support.packages import make_deb, make_tree
from tests.support.shell import LIBDIR, archsplit, without_loader_or_compiler

pytestmark = pytest.mark.fast


def with_template(name, text):
    def prepare(tmp_path):
        make_tree(tmp_path / "templates", {name: text.encode()}, name=None)
        return [stored.package(tmp_path / "in"), "--templates", "templates"]

    return prepare


def with_files(files):
    return lambda tmp_path: [stored.package(tmp_path / "in", files)]


def two_versions(tmp_path):
    return [make_deb(stored.package(tmp_path / version, version=version)) for version in ("1.0-1", "1.0-2")]


def a_family_s_name_is_taken(tmp_path):
    return [stored.package(tmp_path / "a"), stored.data_package(tmp_path / "b", "libmade1-gfx9")]


def two_suffixes(tmp_path):
    (tmp_path / "archsplit.toml").write_text('[package.libdata1]\nversion-suffix = "+other"')
    return [stored.package(tmp_path / "a", Source="s"), stored.data_package(tmp_path / "b", Source="s")]


REFUSALS = {
    "two versions of one package": (two_versions, "are named libmade1"),
    "a family's name is taken": (a_family_s_name_is_taken, "are named libmade1-gfx9"),
    "a bad suffix": (lambda t: [stored.package(t / "in"), "--version-suffix", "+a b"], "cannot end a version"),
    "two suffixes in one source": (two_suffixes, "same version-suffix"),
    "an unknown variable": (with_template("family.control", "Package: ${nothing}"), "unknown variable"),
    "a template that gives no name": (with_template("all.control", "Version: 1"), "no Package field"),
    "one that gives a path": (with_template("family.control", "Package: ../a\nVersion: 1\nArchitecture: all"), "valid"),
    "a bad override template": (with_template("family.lintian-overrides", "${nothing}"), "unknown variable"),
    "a file where the packs go": (with_files({f"{LIBDIR}/archsplit": b""}), "not a directory"),
    "a name too long for a file": (
        lambda t: [stored.package(t / "in", name="a" * 140, version="1" * 89, Architecture="a" * 40)],
        "too long",
    ),
}


def assert_both_refuse(arguments, message, **options):
    dry, real = (archsplit("split", *arguments, *flag, status=2, **options) for flag in (["--dry-run"], []))
    assert message in dry.stderr
    assert dry.stderr == real.stderr


@pytest.mark.parametrize("case", REFUSALS)
def test_both_refuse(tmp_path, case):
    prepare, message = REFUSALS[case]
    assert_both_refuse([*prepare(tmp_path), "-o", "out", "--no-loader"], message)
    assert not (tmp_path / "out").exists()


def test_both_refuse_a_bad_environment(fat, tmp_path_factory):
    assert_both_refuse([fat, "-o", "out", "--no-loader"], "SOURCE_DATE_EPOCH", env={"SOURCE_DATE_EPOCH": "today"})
    assert_both_refuse([fat, "-o", "out"], "could not build the loader", env={"CC": "false"})
    assert_both_refuse(
        [fat, "-o", "out"], "no C compiler", env=without_loader_or_compiler(tmp_path_factory.mktemp("site"))
    )


def test_both_refuse_an_output_that_cannot_be_made(fat, tmp_path):
    (tmp_path / "file").touch()
    for flag in (["--dry-run"], []):
        assert "file" in archsplit("split", fat, "-o", "file/out", "--no-loader", *flag, status=2).stderr


def test_the_dry_run_lists_what_is_written(fat, tmp_path):
    def settled(result):
        return [(p.name, p.version, p.architecture, p.role, p.gpus, p.targets, p.data_files) for p in result.packages]

    inputs = [fat, stored.data_package(tmp_path / "data"), make_tree(tmp_path / "dev", {}, "a-dev", Source="libmade1")]
    before = sorted(os.listdir())
    planned = splitter.split(inputs, "out", dry_run=True, loader=False)
    assert sorted(os.listdir()) == before
    assert settled(planned) == settled(splitter.split(inputs, "out", loader=False, compression="none"))
    assert {package.role for package in planned.packages} == {"common", "family", "all", "sibling"}
