"""The HTML page, JUnit, Markdown, and the jobs in samples/ci."""

import os
import re
import shutil
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support import build, mirror
from tests.support.loading import install, split_trees
from tests.support.packages import make_tree
from tests.support.shell import archsplit, run

MARKUP, ESCAPE = '<b>&"x.so', "a\x1b[2J|*b*`\udcff.so"


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def in_chromium(path):
    options = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    options += [
        "--disable-component-update",
        "--disable-sync",
        "--user-data-dir=profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    return Parsed(run("chromium", *options, "--dump-dom", path.as_uri(), timeout=120).stdout)


def test_the_page_shows_the_real_sizes(rocrand_debs, tmp_path):
    archsplit("check", rocrand_debs, "--gpu", "gfx1030,gfx1031", "--html", "page.html", status=1)
    page = in_chromium(tmp_path / "page.html")
    assert not {"script", "link", "img"} & page.tags
    assert not {"src", "href"} & page.attributes
    text = "|".join(filter(str.strip, page.texts))
    download = sum(next(rocrand_debs.glob(f"librocrand1{part}_*")).stat().st_size for part in ("", "-gfx10"))
    assert "any GPU, before the split|7.9 MiB|24.2 MiB|100.0%" in text
    assert f"gfx1030|{download / 2**20:.1f} MiB|14.1 MiB" in text
    assert "librocrand.so.1.1|native|not covered" in text
    assert "gfx90a:xnack+|1.6 MiB" in text


def test_the_page_estimates_for_an_unsplit_package(tmp_path):
    archsplit("inspect", mirror.deb("bookworm", "librocrand1"), "--html", "page.html")
    assert "librocrand1-gfx9|≈ 8.4 MiB" in "|".join(
        filter(str.strip, Parsed((tmp_path / "page.html").read_text()).texts)
    )


def test_names_stay_text(tmp_path):
    tree = make_tree(tmp_path / "tree", {MARKUP: build.two(), ESCAPE: build.two()})
    options = ["--html", "page.html", "--junit", "junit.xml", "--markdown", "report.md"]
    results = [
        archsplit("check", tree, *options, status=1),
        archsplit("inspect", tree),
        archsplit("split", tree, "-o", "out"),
    ]
    results += [
        archsplit("verify", tree, "out"),
        archsplit("join", "out", "-o", "back"),
        archsplit("inspect", ESCAPE, status=2),
    ]
    assert not any("\x1b" in result.stdout + result.stderr for result in results)

    shown = "a\\x1b[2J|*b*`\\udcff.so"
    rendered = Parsed(MarkdownIt("commonmark").enable("table").render((tmp_path / "report.md").read_text()))
    for document in (in_chromium(tmp_path / "page.html"), rendered):
        assert {MARKUP, shown} <= set(document.texts)
        assert not {"b", "em"} & document.tags
    cases = ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")
    assert {(c.get("classname"), c.get("name"), len(c)) for c in cases} == {
        (name, gpu, int(gpu == "gfx1030")) for name in (MARKUP, shown) for gpu in ("gfx900", "gfx1030")
    }


def test_a_report_never_replaces_an_input(tmp_path):
    shutil.copy(build.two(), "lib.so")
    archsplit("check", "lib.so", "--junit", "junit.xml", "--html", "lib.so", status=2)
    assert os.listdir() == ["lib.so"]
    assert (tmp_path / "lib.so").read_bytes() == build.two().read_bytes()


@pytest.mark.parametrize("job", ["salsa-ci.yml", "github.yml", "autopkgtest-control"])
@pytest.mark.parametrize("status", [0, 1])
def test_the_documented_ci_jobs(tmp_path, job, status):
    library = build.two() if status else build.hip_library("gfx900 gfx1030")
    archsplit("split", library, "-o", "debian/output", "--no-loader")
    install(split_trees(library, tmp_path / "trees"), tmp_path / "stage")
    command = re.search(r"archsplit check .*", (build.SAMPLES / "ci" / job).read_text())[0].replace(
        " /usr", " stage/usr"
    )
    env = {"PATH": os.path.dirname(sys.executable), "GITHUB_STEP_SUMMARY": "summary", "AUTOPKGTEST_ARTIFACTS": "."}
    assert ("Failed" if status else "Passed") in run("/bin/sh", "-c", command, env=env, status=status).stdout
