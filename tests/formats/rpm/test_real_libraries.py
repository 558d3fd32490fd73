"""Debian's rocRAND and rocBLAS as RPMs, through both routes and onto a machine with one GPU."""

import shutil
from pathlib import Path

import pytest

from tests.support import mirror
from tests.support.rpms import LIB64, own_packages, rpm_builder, rpm_named, spec
from tests.support.shell import LIBDIR, archsplit, run

GPU = "gfx908"


@pytest.mark.parametrize("route", ["repack", "rpmbuild"])
@pytest.mark.parametrize("name", ["librocrand1", pytest.param("librocblas0", marks=pytest.mark.corpus)])
def test_one_family_gives_the_fat_library_s_code(name, route, shared, tmp_path):
    system, original = rpm_builder(shared, tmp_path / "system"), mirror.unpacked("trixie", name) / LIBDIR
    shutil.copytree(original, tmp_path / "files" / LIB64, symlinks=True)
    library = mirror.library("trixie", name).name
    run("cp", "-a", original, system.root / "fat")
    listed = "".join(f"\n/{LIB64}/{each.name}" for each in original.iterdir())
    if route == "repack":
        system.rpmbuild(spec(name, listed), tmp_path / "files", "built")
        archsplit("split", "built", "-o", "out")
        archsplit("verify", "built", "out")
    else:
        text = spec(name, f"-f %{{archsplit_files}}{listed}", preamble=f"%archsplit {GPU}")
        system.rpmbuild(text, tmp_path / "files", "out")
    assert "NOT OK" not in system.rpm("-K", "--nosignature", *Path("out").iterdir())

    packages = [rpm_named("out", name), rpm_named("out", f"{name}-gfx9")]
    packages += (rpm_named(own_packages(shared), each) for each in ("libarchsplit1", "archsplit-select"))
    system.provide(*packages)
    system.rpm("-i", packages.pop())
    system.shell(f"archsplit-select {GPU} -o /selector && rpm -i /selector/*.rpm")
    system.rpm("-i", *packages)
    assert system.rpm("-V", name, f"{name}-gfx9", "libarchsplit1", "archsplit-selection") == ""
    assert system.hip_picks(f"/{LIB64}/{library}", GPU).picks == system.hip_picks(f"/fat/{library}", GPU).picks
    for file in original.rglob(f"*{GPU}*"):
        assert (system.root / LIB64 / file.relative_to(original)).read_bytes() == file.read_bytes()

    archsplit("join", "out", "-o", "back")
    run("diff", "-r", "--no-dereference", f"back/{LIB64}", original)
