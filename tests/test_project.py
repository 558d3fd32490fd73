"""The project as a whole: that it installs, and keeps its shape."""

import re
import shutil
import sys

import pytest

from tests.support import build
from tests.support.shell import ROOT, run

LAYERS = [
    "base",
    "gpu",
    "containers",
    "elf",
    "sameness",
    "launcher",
    "packs",
    "loader",
    "deb",
    "scan",
    "plan",
    "operations",
    "report",
    "cli",
]


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_runs_when_installed_elsewhere(tmp_path, route):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "__pycache__"), symlinks=True)
    if route == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", source)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=a", "-c", "user.email=a@b.invalid", "commit", "-m", "a"],
        ):
            run("git", *step, cwd=source)
        requirement = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--no-compile", requirement)
    shutil.rmtree(source)
    run("venv/bin/archsplit", "split", build.two(), "-o", "out")
    names = {path.name.partition("_")[0] for path in (tmp_path / "out").iterdir()}
    assert names == {"libarchsplit1", "libsample1", "libsample1-all", "libsample1-gfx9", "libsample1-gfx10"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    text = "".join(path.read_text() for path in (ROOT / "splitter" / layer).glob("*.py"))
    assert set(re.findall(r"from splitter\.(\w+)", text)) <= set(LAYERS[: LAYERS.index(layer) + 1])
    assert layer == "cli" or not re.search(r"\b(print|sys\.exit)\(", text)


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
