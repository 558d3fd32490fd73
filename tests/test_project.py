"""The project as a whole: that it installs, and that its manual holds together."""

import re
import shutil
import sys

import pytest

from splitter.elf.machines import BY_DEBIAN_NAME
from splitter.loader.build import ready_loader
from tests.support import build, images, stored
from tests.support.loading import bundles, load
from tests.support.packages import make_deb
from tests.support.shell import ROOT, run
from tests.support.wheels import make_wheel

SPLITTABLE = [BY_DEBIAN_NAME["amd64"], BY_DEBIAN_NAME["arm64"]]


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
    assert next(tmp_path.glob("venv/lib/*/site-packages/splitter/py.typed")).is_file()
    # Built again, elsewhere and later, the loaders are the same.
    carried = {path.name: path.read_bytes() for path in tmp_path.glob("venv/lib/*/site-packages/archsplit_loaders/*")}
    assert carried == {path.name: path.read_bytes() for path in map(ready_loader, SPLITTABLE)}

    def split_without_compiler(source, output, *options):
        run("venv/bin/archsplit", "split", source, "-o", output, *options, env={"PATH": "/nonexistent"})
        return {path.name.partition("_")[0] for path in (tmp_path / output).iterdir()}

    for arch in ("amd64", "arm64"):
        fat = build.two(arch=arch)
        names = split_without_compiler(fat, arch)
        assert names == {"libarchsplit1", "libsample1", "libsample1-all", "libsample1-gfx9", "libsample1-gfx10"}
        for package in (tmp_path / arch).glob("*.deb"):
            run("dpkg-deb", "-x", package, f"{arch}-root")
        directory = next(tmp_path.glob(f"{arch}-root/usr/lib/*-linux-gnu"))
        loaded = load(directory / "libsample.so.1", arch=arch, env={"LD_LIBRARY_PATH": directory})
        assert bundles(loaded) == bundles(load(fat, arch=arch))
    assert "gfx1030" in split_without_compiler(
        make_wheel(tmp_path, "fat", {"fat/libsample.so.1": build.two()}), "wheels"
    )
    assert "libmade1-gfx10" in split_without_compiler(make_deb(stored.package(tmp_path / "tree")), "debs")
    run("tar", "-xf", ROOT / "tests/released/0.3.0-rpms.tar.xz", "original")
    assert any(name.startswith("libmade1-gfx10-") for name in split_without_compiler("original", "rpms"))
    images.make("image", [[(stored.LIBRARY, stored.library())]])
    split_without_compiler("image", "images")
    assert "v1-gfx1030" in images.tags("images")


@pytest.mark.parametrize("machine", SPLITTABLE, ids=lambda machine: machine.debian_name)
def test_the_carried_loaders_need_only_an_old_libc(machine):
    dynamic = run("readelf", "-dVW", ready_loader(machine)).stdout
    assert set(re.findall(r"Shared library: \[(lib.*)\]", dynamic)) == {"libc.so.6"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 28


@pytest.mark.fast
def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text())]
    assert links

    def leads_somewhere(page, link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not anchor or not target.exists():
            return target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        return anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


@pytest.mark.fast
def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    names = set(re.findall(r"`([\w/-]*/[\w/-]*(?:\.(?:py|c|toml))?)`", text))
    assert len(names) > 40
    homes = (ROOT, ROOT / "splitter", ROOT / "splitter/features", ROOT / "tests", ROOT / "tests/features")
    assert [name for name in names if not any((home / name.lstrip("/")).exists() for home in homes)] == []
