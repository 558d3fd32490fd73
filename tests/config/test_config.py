"""The settings of archsplit.toml."""

import os

import pytest

from tests.support import build, stored
from tests.support.loading import families_of, homes, split_trees
from tests.support.packages import control_of, make_tree, snapshot
from tests.support.shell import LIBDIR, archsplit

ROCBLAS = f"{LIBDIR}/rocblas/4.4.1/library"
CONFIG = """\
version = 1
by = "target"
exclude = ["*_gfx803.dat"]

[families]
big = ["gfx900", "gfx1030"]

[[data]]
patterns = ["tuning/{gpu}.json"]

[[data]]
patterns = ["TensileLibrary_keep_*.dat"]
shared = true

[file."special.bin"]
gpus = "gfx1100, gfx1101"

[package.libsample1]
by = "family"

[package.libsample1.file."TensileLibrary_old_gfx803.dat"]
exclude = false

[package.libother1]
exclude = ["**"]
"""


@pytest.fixture
def configurable(tmp_path):
    names = [
        "TensileLibrary_a_gfx803.dat",
        "TensileLibrary_old_gfx803.dat",
        "TensileLibrary_keep_gfx906.dat",
        "TensileLibrary_a_gfx906.dat",
        "special.bin",
    ]
    files = {f"{ROCBLAS}/{name}": name.encode() for name in names} | {"usr/share/tuning/gfx1200.json": b"{}"}
    return make_tree(tmp_path / "tree", files | {f"{LIBDIR}/libsample.so.1": build.two()})


def test_settings_and_their_precedence(configurable, tmp_path):
    (tmp_path / "archsplit.toml").write_text(CONFIG)
    assert {os.path.basename(path): home for path, home in homes(configurable, tmp_path / "out").items()} == {
        "libsample.so.1": None,
        "TensileLibrary_a_gfx803.dat": None,
        "TensileLibrary_old_gfx803.dat": "gfx8",
        "TensileLibrary_keep_gfx906.dat": None,
        "TensileLibrary_a_gfx906.dat": "gfx9",
        "special.bin": "gfx11",
        "gfx1200.json": "gfx12",
    }
    assert control_of(tmp_path / "out/libsample1-big")["X-Archsplit-Targets"] == "gfx900 gfx1030"
    flagged = split_trees(
        configurable, tmp_path / "flagged", "--by", "target", "--exclude", "*_old_*", "--exclude", "*.bin"
    )
    assert families_of(flagged) == {"big", "gfx906", "gfx1200"}


def test_the_config_may_come_from_any_editor(configurable, tmp_path):
    shouted = CONFIG.replace("gfx900", "GFX900").replace("gfx1100,", "Gfx1100;")
    spellings = [CONFIG.encode(), shouted.replace("\n", "\r\n").encode("utf-8-sig")]
    results = []
    for number, spelling in enumerate(spellings):
        (tmp_path / "settings").write_bytes(spelling)
        results.append(snapshot(split_trees(configurable, tmp_path / f"out{number}", "--config", "settings")))
    assert results[0] == results[1]
    (tmp_path / "settings").write_bytes(CONFIG.encode("utf-16"))
    said = archsplit("split", configurable, "--dry-run", "--config", "settings", status=2).stderr
    assert "settings: byte 0 is not UTF-8" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exlude = []", "exlude: unknown key; did you mean 'exclude'?"),
        ("[package.a1]\nversion_suffix = ''", "package.a1.version_suffix: unknown key; did you mean 'version-suffix'?"),
        ("[[data]]\npattern = 'a'", "did you mean 'patterns'?"),
        ("[file.a]\ngpu = 'gfx900'", "did you mean 'gpus'?"),
        ("version = 2", "version 1 only"),
        ("by = 'vendor'", "must be one of family, target"),
        ("exclude = 3", "list of strings"),
        ("package = 3", "must be a table"),
        ("by = ", "not valid TOML"),
        ("[families]\na = ['radeon']", "'radeon' is not a GPU"),
        ("[families]\na = ['gfx900']\nb = ['GFX900']", "in the family a too"),
        ("[families]\n'../x' = ['gfx900']", "letters, digits"),
        ("[families]\nall = ['gfx900']", "taken"),
        ("[families]\ngfx9 = ['gfx1030']", "other GPUs"),
        ("[families]\na = ['gfx90a:xnack+']", "every mode"),
        ("[[data]]\npatterns = ['*.dat']", "needs one {gpu}"),
    ],
)
@pytest.mark.fast
def test_config_errors(tmp_path, text, message):
    (tmp_path / "archsplit.toml").write_text(text)
    stderr = archsplit("split", stored.package(tmp_path / "in"), "--dry-run", status=2).stderr
    assert stderr.startswith("archsplit: error: archsplit.toml: ")
    assert message in stderr
