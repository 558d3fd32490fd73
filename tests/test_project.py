"""The project as a whole: that it installs, and that its manual holds together."""

import re
import shutil
import sys

import pytest

from tests.support import build
from tests.support.shell import ROOT, run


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
    assert next(tmp_path.glob("venv/lib/*/site-packages/splitter/py.typed")).is_file()
    assert names == {"libarchsplit1", "libsample1", "libsample1-all", "libsample1-gfx9", "libsample1-gfx10"}


@pytest.mark.fast
def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.fast
def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    names = set(re.findall(r"`([\w/-]*/[\w/-]*(?:\.(?:py|c|toml))?)`", text))
    assert len(names) > 40
    homes = (ROOT, ROOT / "splitter", ROOT / "splitter/features", ROOT / "tests", ROOT / "tests/features")
    assert [name for name in names if not any((home / name.lstrip("/")).exists() for home in homes)] == []
