"""The macros, in real runs of rpmbuild."""

import re
from pathlib import Path

import pytest

from splitter import __version__
from tests.formats.rpm.test_repacking import DATA, LIBRARY, N, library
from tests.support import build
from tests.support.judges import extracted
from tests.support.roots import system_with_tools
from tests.support.rpms import LIB64, RpmSystem, own_packages, rpm_builder, rpm_named, spec
from tests.support.shell import ROOT, archsplit, run


@pytest.fixture
def system(shared, tmp_path):
    return rpm_builder(shared, tmp_path / "system")


def rpmbuild(system, macro, files=(), listed="", last="", **options):
    files = {LIBRARY: library(), **{DATA.format(gpu): gpu.encode() for gpu in ("gfx900", "gfx1030")}, **dict(files)}
    listed = f"-f %{{archsplit_files}}\n/{LIBRARY}\n/{LIB64}/rocblas/library/*.dat\n{listed}"
    text = spec(N, listed, preamble=f"Epoch: 3\n{macro}", debug=options.pop("debug", False))
    text = text.replace("%files ", f"chmod +x %{{buildroot}}/{LIBRARY}\n{last}\n%files ", 1)
    return system.rpmbuild(text, files, "out", **options)


def names():
    return {path.name.rsplit("-", 2)[0] for path in Path("out").iterdir()}


def test_the_families_are_subpackages(system, tmp_path):
    Path("main.c").write_text("int main(void) {}")
    inputs = tmp_path / "main.c", build.hip_object("scale", "gfx900 gfx1030"), "-Wl,--unresolved-symbols=ignore-all"
    program = build.link(*inputs, name="bench", shared=False)
    odd = f"{LIB64}/rocblas/library/TensileLibrary_a [b]%{{name}}*_gfx900.dat"
    files = {"usr/bin/bench": program, "usr/include/sample.h": b"", odd: b"odd"}
    listed = (
        "/usr/include/sample.h\n%package bench\nSummary: A program\n%description bench\n%files bench\n/usr/bin/bench"
    )
    log = rpmbuild(system, '%{?archsplit:%archsplit "gfx900;gfx1030"}', files, listed).stdout
    assert f"archsplit: {N} is checked, split and verified. Its families: gfx9 gfx10\n" in log
    assert names() == {N, *(f"{N}-{suffix}" for suffix in ("all", "gfx9", "gfx10", "bench"))}
    requires = system.rpm("-qp", "--requires", rpm_named("out", N))
    assert f"({N}-gfx10(x86-64) = 3:1.0-4.fc44 if " in requires
    assert "libarchsplit.so.1()(64bit)" in requires
    archsplit("check", "out", "--gpu", "gfx900,gfx1030")
    archsplit("join", *(rpm_named("out", f"{N}{suffix}") for suffix in ("", "-gfx9", "-gfx10")), "-o", "back")
    assert Path("back", LIBRARY).read_bytes() == library().read_bytes()
    back = {
        str(path.relative_to("back")) for path in Path("back").rglob("*") if path.is_file() and not path.is_symlink()
    }
    assert back == {LIBRARY, DATA.format("gfx900"), DATA.format("gfx1030"), "usr/include/sample.h", odd}


def test_each_of_two_subpackages_gets_its_own_families(system):
    other = build.hip_library("gfx900 gfx1030", name="libother.so.2")
    files = {LIBRARY: library(), f"{LIB64}/libother.so.2": other}
    files["../config"] = f'[package.{N}]\nexclude = ["libother*"]\n'.encode()

    def section(name, path, option=""):
        head = f"%package -n {name}\nSummary: It\n%description -n {name}\n"
        return f"{head}%files -n {name} {option}\n%attr(755,root,root) /{path}\n"

    first = section(N, LIBRARY, "-f %{archsplit_files}")
    text = spec("sample", preamble=f"%archsplit -n {N}", sections=first + section("other", f"{LIB64}/libother.so.2"))
    assert f"libother.so.2 was split for {N} but is in other" in system.rpmbuild(text, files, "bad", status=1).stderr

    second = section("other", f"{LIB64}/libother.so.2", "-f %{archsplit_files other}")
    macros = f"%archsplit -n {N} -c /work/config\n%archsplit -n other gfx1030"
    system.rpmbuild(spec("sample", preamble=macros, sections=first + second), files, "out")
    assert names() == {
        "sample",
        N,
        f"{N}-all",
        f"{N}-gfx9",
        f"{N}-gfx10",
        "other",
        "other-all",
        "other-gfx9",
        "other-gfx10",
    }
    assert "archsplit" not in system.rpm("-qp", "--requires", rpm_named("out", "sample"))
    assert N not in system.rpm("-qp", "--requires", rpm_named("out", "other"))
    assert extracted("out") == extracted(library()) + extracted(other)


def test_a_glob_does_not_take_the_families_files(system):
    rpmbuild(system, "%archsplit", listed=f"/{LIB64}/*")
    assert not re.search(r"\.pack|\.data", system.rpm("-qpl", rpm_named("out", N)))
    assert extracted("out") == extracted(library())


@pytest.mark.parametrize(
    ("macro", "listed", "message"),
    [
        ("", f"%exclude /{DATA.format('gfx900')}", "but is in no package"),
        ("", f"%config /{DATA.format('gfx900')}", "has a flag or an owner"),
        ("-v 3:2-1", "", "its macro needs -v 3:1.0-4.fc44"),
        ("-n libs", "", "builds no package libs"),
    ],
)
def test_a_spec_that_undoes_the_split_fails(system, macro, listed, message):
    assert message in rpmbuild(system, f"%archsplit {macro}", listed=listed, status=1).stderr
    assert names() == set()


@pytest.mark.parametrize(
    ("macro", "last"),
    [("%global __spec_install_post %{nil}", ""), ("%global __os_install_post %{nil}", ""), ("", "exit 0")],
)
def test_a_spec_that_skips_stripping_is_split(system, macro, last):
    rpmbuild(system, f"%archsplit gfx900\n{macro}", last=last)
    assert names() == {N, f"{N}-all", f"{N}-gfx9", f"{N}-gfx10"}


def test_a_failed_install_is_not_split(system):
    result = rpmbuild(system, "%archsplit gfx900", last="false", status=1)
    assert ("Bad exit status" in result.stderr, "is checked" in result.stdout) == (True, False)


@pytest.mark.parametrize(("gpus", "warned"), [("%{?undefined}", True), ("gfx900", False)])
def test_an_empty_list_of_gpus_does_not_pass_in_silence(system, gpus, warned):
    assert ("no GPUs are listed" in rpmbuild(system, f"%archsplit {gpus}").stderr) == warned


def test_removal_leaves_none_of_the_spec_s_directories(system):
    top = "opt/rocm"
    files = {DATA.format(gpu).replace(LIB64, top): b"." for gpu in ("gfx900", "gfx1030")}
    rpmbuild(system, "%archsplit", files, f"%dir %attr(750,root,root) /{top}\n/{top}/*")
    archsplit("check", "out", "--gpu", "gfx900,gfx1030")
    system.rpm("-i", "--nodeps", *Path("out").iterdir())
    assert system.rpm("-V", "--nodeps", *names()) == ""
    system.rpm("-e", *names())
    assert not (system.root / top).exists()


def test_the_list_of_files_needs_the_macro(system):
    assert "needs a line with %archsplit" in rpmbuild(system, "", status=1).stderr


def test_the_families_take_a_subpackage_s_own_version(system):
    section = f"%package -n {N}\nEpoch: 2\nVersion: 5.2\nSummary: It\n%description -n {N}\n"
    section += f"%files -n {N} -f %{{archsplit_files}}\n/{LIBRARY}\n/opt/rocm\n"
    section += "%check\ncat %{buildroot}/opt/rocm/rocblas/library/*.dat"
    files = {LIBRARY: library(), **{DATA.format(g).replace(LIB64, "opt/rocm"): b"." for g in ("gfx900", "gfx1030")}}
    system.rpmbuild(spec("sample", preamble=f"%archsplit -n {N} -v 2:5.2-4.fc44", sections=section), files, "out")
    assert system.rpm("-qp", "--qf", "%{EVR}", rpm_named("out", f"{N}-gfx9")) == "2:5.2-4.fc44"
    archsplit("check", "out", "--gpu", "gfx900")
    system.shell(
        "for again in '' --short-circuit; do rpmbuild -bi $again --nodeps -D '_topdir /work' /work/a.spec; done"
    )


def test_a_gpu_that_is_not_covered_fails_the_build(system):
    assert "gfx1100" in rpmbuild(system, "%archsplit gfx900 gfx1100", status=1).stdout
    assert names() == set()


def test_on_another_architecture_the_library_stays_whole(system):
    said = rpmbuild(system, "%archsplit gfx900", options="--target ppc64le").stderr
    assert f"{N} stays whole" in said
    assert names() == {N}
    assert extracted("out") == extracted(library())


def test_the_debug_file_is_mended(system, tmp_path):
    Path("answer.c").write_text("int answer(void)\n{\n    return 42;\n}\n")
    run("gcc", "-g", "-fPIC", "-c", "answer.c")
    objects = build.hip_object("scale", "gfx900 gfx1030", "-DTABLE_SIZE=50000"), tmp_path / "answer.o"
    linked = build.link(*objects, "-fuse-ld=lld", "-B/usr/lib/llvm-19/bin", "-Wl,--build-id=sha1")
    rpmbuild(system, "%archsplit", {LIBRARY: linked}, debug=True)
    system.rpm("-i", "--nodeps", rpm_named("out", N), rpm_named("out", f"{N}-debuginfo"))
    address = next(line.split()[0] for line in run("nm", "-D", linked).stdout.splitlines() if line.endswith(" answer"))
    assert "answer.c:2" in system.run("eu-addr2line", "-e", f"/{LIBRARY}", f"0x{address}").stdout


def test_archsplit_s_own_packages(system, shared):
    own = own_packages(shared)
    assert rpm_named(own, "archsplit").name.startswith(f"archsplit-{__version__}-")
    # A distribution's own macros and signing see to the first five. The main package cannot be noarch beside a library.
    of_the_system = {"no-signature", "no-packager-tag", "no-group-tag", "missing-hash-section"}
    expected = {*of_the_system, "shared-library-not-executable", "no-binary", "outside-libdir-files", "spelling-error"}
    assert system.rpmlint(*own.glob("*.rpm")) == expected


def test_the_manual_s_spec_can_be_read_before_the_macros_are_installed(tmp_path):
    """Otherwise no builder could learn that it needs them."""
    shown = (ROOT / "docs/rpm.md").read_text().partition("```spec\n")[2].partition("```")[0]
    preamble, _, files = shown.partition("%files")
    system = RpmSystem(system_with_tools("trixie"), tmp_path / "root")
    (system.root / "a.spec").write_text(spec(N, files, preamble=preamble))
    assert system.run("rpmspec", "-q", "--buildrequires", "/a.spec").stdout == "archsplit-rpm-macros\n"
