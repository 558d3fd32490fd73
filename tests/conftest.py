import os
import shutil

import pytest
from hypothesis import settings

from tests.support import build, mirror, stored
from tests.support.loading import split_trees
from tests.support.shell import FAST, archsplit, made_once

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)


@pytest.fixture(scope="session")
def _failing_compilers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("compilers")
    for name in ("cc", "gcc", "g++", "clang", "x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc"):
        (directory / name).symlink_to(shutil.which("false"))
    return directory


@pytest.fixture(autouse=True)
def _fast_tests_keep_their_word(request, monkeypatch, _failing_compilers):
    if request.node.get_closest_marker("fast"):
        monkeypatch.setenv(FAST, "1")
        monkeypatch.setenv("PATH", str(_failing_compilers), prepend=os.pathsep)
        monkeypatch.delenv("CC", raising=False)


@pytest.fixture
def fat(tmp_path):
    """A small package's tree, for fast tests."""
    return stored.package(tmp_path / "fat")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Makes a directory once for all tests of this run, in whichever process."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    return lambda name, make: made_once(base / "shared" / name, make)


@pytest.fixture(scope="session")
def two_trees(shared):
    return shared("two", lambda into: split_trees(build.two(), into))


@pytest.fixture(scope="session")
def rocrand_debs(shared):
    return shared("rocrand-debs", lambda into: archsplit("split", mirror.deb("bookworm", "librocrand1"), "-o", into))


@pytest.fixture(scope="session")
def rocrand_trees(shared):
    return shared("rocrand-trees", lambda into: split_trees(mirror.deb("bookworm", "librocrand1"), into))


@pytest.fixture(scope="session")
def cublas_trees(shared):
    return shared("cublas-trees", lambda into: split_trees(mirror.deb("trixie", "libcublas12"), into))
