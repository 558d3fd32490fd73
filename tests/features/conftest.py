"""Inputs that the tests of several features share."""

import os

import pytest

from tests.support import build
from tests.support.packages import make_tree
from tests.support.shell import LIBDIR


@pytest.fixture
def rich_tree(tmp_path):
    """A package with one of everything."""
    files = {
        f"{LIBDIR}/libsample.so.1.0": build.two(),
        f"{LIBDIR}/libsample.so.1": "libsample.so.1.0",
        f"{LIBDIR}/libplain.so.1": build.mock_runtime(),
        f"{LIBDIR}/rocblas/library/TensileLibrary_lazy_gfx900.dat": b"nine",
        f"{LIBDIR}/rocblas/library/TensileLibrary_fallback.dat": b"shared",
        "usr/bin/helper": b"#!/bin/sh\n",
        "usr/share/doc/libsample1/copyright": b"Public domain\n",
        f"usr/share/sample/{'long ' * 30}é\\.txt": b"text",
        "etc/sample.conf": b"a = 1\n",
        "DEBIAN/conffiles": b"/etc/sample.conf\n",
        "DEBIAN/postinst": b"#!/bin/sh\n",
        "DEBIAN/shlibs": b"libsample 1 libsample1\n",
    }
    fields = {"Multi_Arch": "same", "Depends": "libc6", "X_ROCm_GPU_Architecture": "gfx900 gfx1030", "X_Note": "voilà"}
    tree = make_tree(tmp_path / "tree", files, version="2:1.0-1", **fields)
    (tree / "DEBIAN/postinst").chmod(0o755)
    (tree / "usr/bin/helper").chmod(0o2750)
    (tree / "var/empty").mkdir(parents=True, mode=0o700)
    os.link(tree / "usr/bin/helper", tree / "usr/bin/a-helper")
    os.link(tree / LIBDIR / "libsample.so.1.0", tree / LIBDIR / "libalias.so")
    return tree
