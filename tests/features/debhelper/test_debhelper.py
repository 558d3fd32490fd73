"""archsplit's own packages and the addon, in real trixie and sid systems."""

import re
import shutil

import pytest
from debian.deb822 import Deb822

from tests.support import build, formats, mirror
from tests.support.builder import builder, lintian
from tests.support.packages import control_of, deb_named, digest, files_of
from tests.support.shell import LIBDIR, archsplit, run

SUITES = ["trixie", pytest.param("sid", marks=pytest.mark.corpus)]
N = "libhipsample1"


@pytest.fixture
def suite():
    return "trixie"


@pytest.fixture
def system(suite, shared, tmp_path):
    system = builder(shared, tmp_path / "system", suite)
    shutil.copytree(build.SAMPLES / "debian-package", system.root / "work/source")
    if suite == "sid":
        # Compat 14 applies the relations itself.
        edit(system, r"\(= 13\)", "(= 14)")
        edit(system, r"(?m)^(Recommends|Conflicts|Breaks|Replaces|Provides): \$.*\n|\$\{archsplit:Depends\}, ", "")
    return system


def edit(system, pattern, replacement, file="debian/control"):
    path = system.root / "work/source" / file
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count
    path.write_text(text)


def build_example(system, *options, **keywords):
    for old in (system.root / "work").glob("*_*"):
        old.unlink()
    return system.shell(f"cd /work/source && dpkg-buildpackage -uc -us {' '.join(options)} 2>&1", **keywords).stdout


def unpack(system, *names):
    shutil.rmtree(system.root / "unpacked", ignore_errors=True)
    for name in names:
        run("dpkg-deb", "-x", deb_named(system.root / "work", name), system.root / "unpacked")
    return system.root / "unpacked"


def assert_runs(system, *install):
    system.publish(*(system.root / "work").glob("*.deb"))
    system.apt("install", f"{N}-tests", *install)
    system.run("/usr/libexec/hipsample/answer")
    system.assert_intact("libhipsample")
    fat = system.hip_picks("/work/source/libhipsample.so.1", "gfx1030")
    assert system.hip_picks("libhipsample.so.1", "gfx1030").picks == fat.picks


@pytest.mark.parametrize("suite", SUITES)
def test_own_packages(system):
    assert lintian(system, "/own/*.changes") == set()
    system.shell("cd /own/archsplit && AUTOPKGTEST_TMP=$(mktemp -d) debian/tests/build-example")
    assert system.run("python3", "-c", "import lief", status=1).stderr
    page = system.shell("MANWIDTH=200 man archsplit-split").stdout
    assert all(option in page for option in re.findall(r"--[a-z-]+", archsplit("split", "--help").stdout))
    assert "--root" in system.shell("man archsplit_select").stdout
    assert "--none" in system.shell("man archsplit-select").stdout
    assert "_ARCHSPLIT_COMPLETE" in (system.root / "usr/share/bash-completion/completions/archsplit").read_text()
    dynamic = run("readelf", "-d", "--dyn-syms", "-W", system.root / LIBDIR / "libarchsplit.so.1").stdout
    assert all(word in dynamic for word in ("BIND_NOW", "__stack_chk_fail", "printf_chk"))


@pytest.mark.parametrize("suite", SUITES)
def test_the_example_builds_twice_alike_and_works(system, tmp_path):
    work = system.root / "work"
    assert "archsplit: warning" not in build_example(system)
    first = {deb.name: digest(deb) for deb in work.glob("*.deb")}
    assert lintian(system, "/work/*.changes") == set()
    build_example(system, "-B", env={"TZ": "Asia/Tokyo", "DEB_BUILD_OPTIONS": "parallel=1"})
    assert {deb.name: digest(deb) for deb in work.glob("*.deb")} == first

    archsplit("check", *work.glob("*.deb"))
    family = control_of(deb_named(work, f"{N}-gfx9"))
    assert (family["X-Archsplit-Gpus"], family["Breaks"]) == ("gfx900 gfx906", f"{N} (>> 1.0)")
    assert re.fullmatch(rf"libc6 \S+ \S+, {N} \(>= 1.0\)", control_of(deb_named(work, f"{N}-tests"))["Depends"])
    for data in unpack(system, f"{N}-gfx9").rglob("*.hsaco"):
        assert digest(data) == digest(work / "source" / data.name)
    archsplit("join", *(deb for deb in work.glob(f"{N}*.deb")), "-o", "joined")
    assert (tmp_path / f"joined/usr/share/doc/{N}/changelog.gz").is_file()

    assert_runs(system, f"{N}-gfx10", "libhipsample-dev")
    assert system.families(N) == {"gfx10", "tests"}
    for linker in ("bfd", "lld"):
        system.shell(
            f"gcc -B/usr/lib/llvm-19/bin -fuse-ld={linker} /work/source/answer.c -lhipsample -o /tmp/a && /tmp/a"
        )
    assert_source_lines(unpack(system, N, f"{N}-dbgsym"), "libhipsample.so.1")


def assert_source_lines(root, name):
    library, debug = root / LIBDIR / name, root / "usr/lib/debug"
    address = re.search(r"(\w+) T sample_answer", run("nm", "-D", library).stdout)[1]
    assert "scale.hip:" in run("eu-addr2line", f"--debuginfo-path={debug}", "-e", library, f"0x{address}").stdout
    gdb = run(
        "gdb", "-nx", "-batch", "-iex", f"set debug-file-directory {debug}", "-ex", "info line sample_answer", library
    )
    assert "scale.hip" in gdb.stdout
    assert "warning" not in gdb.stderr
    run("objcopy", "--dump-section", ".gnu_debuglink=link", library, "/dev/null")
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", library).stdout)[1]
    symbols = debug / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    with open("link", "rb") as link:
        assert int.from_bytes(link.read()[-4:], "little") == formats.zlib.crc32(symbols.read_bytes())


@pytest.mark.parametrize("suite", SUITES)
def test_nostrip_and_nocheck(system):
    build_example(system, "-b", env={"DEB_BUILD_OPTIONS": "nostrip nocheck"})
    assert ".debug_info" in run("readelf", "-S", unpack(system, N) / LIBDIR / "libhipsample.so.1").stdout
    assert_runs(system)


def test_unlisted_and_retired_families(system):
    edit(system, "-gfx10\n", "-gfx8\n")
    edit(system, "Family: gfx10", "Family: gfx8")
    log = build_example(system, "-b")
    assert f"{N}-gfx8 is an empty package" in log
    assert f"\nPackage: {N}-gfx10\n" in log
    assert "Provides" not in control_of(deb_named(system.root / "work", f"{N}-gfx8"))
    archsplit("check", *(system.root / "work").glob("*.deb"))
    assert_runs(system, f"{N}-gfx9")
    edit(system, r"\Z", "\noverride_dh_archsplit:\n\tdh_archsplit --fail-unlisted\n", "debian/rules")
    assert f"\nPackage: {N}-gfx10\n" in build_example(system, "-b", status=2)


def test_debhelper_s_options_and_errors(system):
    edit(system, r"\Z", "\noverride_dh_archsplit:\n\tfalse\n", "debian/rules")
    build_example(system, "-b", status=2)
    debian = system.root / "work/source/debian"
    shutil.copytree(debian, system.root / "saved", symlinks=True)

    def moved(options="", change=None, status=0):
        shutil.rmtree(debian)
        shutil.copytree(system.root / "saved", debian, symlinks=True)
        if change:
            edit(system, *change)
        result = system.shell(f"cd /work/source && umask 077 && dh_archsplit {options}", status=status)
        files = {path.name for path in debian.glob(f"{N}-gfx*/usr/lib/**/*") if path.is_file()}
        assert {path.stat().st_mode & 0o777 for path in debian.glob(f"{N}*/usr/**/*")} <= {0o644, 0o755}
        assert not status or (not files and not list(debian.glob(".archsplit*")))
        return result.stderr if status else files

    everything = moved()
    assert len(everything) == 7
    assert moved("-a") == moved(f"-p{N}") == everything
    assert moved("-i") == moved(f"-N{N}") == moved("-plibhipsample-dev") == moved("--no-act") == set()
    assert moved(f"-N{N}-gfx11") == everything - {"gfx11.pack", "offset_gfx1100.hsaco"}
    assert f"{LIBDIR}/hipsample1/offset_gfx1100.hsaco" in files_of(debian / N)
    assert moved("-X.hsaco") == {"gfx9.pack", "gfx10.pack", "gfx11.pack"}
    assert "no GPU code" in moved("-Xhipsample", status=25)
    assert f"Conflicts field of {N}-gfx9 lacks" in moved(change=(r"Conflicts: .*\n", ""), status=25)
    assert f"\nPackage: {N}-all\n" in moved(change=(f"{N}-all", "other"), status=25)


def test_repacking_a_changes_file_adds_no_lintian_tag(system):
    """The example without its split, and Debian's own librocrand1."""
    edit(
        system,
        r"(?s)\nPackage: libhipsample1-all.*| *dh-sequence-archsplit,\n|\$\{archsplit:Depends\}, |Replaces: \S+\n",
        "",
    )
    build_example(system, "-b")
    work = system.root / "work"
    shutil.copy(mirror.deb("bookworm", "librocrand1"), work)
    changes = next(work.glob("*.changes"))
    archsplit("split", changes, deb_named(work, "librocrand1"), "-o", system.root / "out", "--compression", "xz")
    assert lintian(system, "/out/*.deb /out/*.changes") <= lintian(system, "/work/*.deb /work/*.changes")
    archsplit("verify", changes, system.root / "out")
    unsplit_needs = control_of(deb_named(work, f"{N}-tests"))["Depends"]

    system.publish(*(system.root / "out").glob("libhipsample*"))
    system.apt("install", "libhipsample-dev", f"{N}-dbgsym", f"{N}-tests")
    assert set(system.versions("libhipsample").values()) == {"1.0archsplit1"}
    system.assert_intact("libhipsample")
    assert_source_lines(system.root, "libhipsample.so.1")
    found = system.shell("cd /work/source && dpkg-shlibdeps -O -xlibfoo /usr/libexec/hipsample/answer").stdout
    assert found == f"shlibs:Depends={unsplit_needs}\n"

    formats.flip_byte(deb_named(work, "libhipsample-dev"), 999)
    assert "does not match its checksum" in archsplit("split", changes, "-o", "again", status=2).stderr


def test_stanzas(tmp_path):
    def names(*arguments):
        return [
            p["Package"] for p in Deb822.iter_paragraphs(archsplit("stanzas", *arguments).stdout, use_apt_pkg=False)
        ]

    assert names(mirror.deb("bookworm", "librocrand1")) == [
        f"librocrand1-{x}" for x in ("all", "gfx8", "gfx9", "gfx10")
    ]
    assert names("--name", "a1", "--target", "GFX90A:xnack-;gfx900", "--by", "target") == [
        "a1-all",
        "a1-gfx900",
        "a1-gfx90a",
    ]
    assert names("--name", "a1", "--target", "7.5 8.6+PTX") == ["a1-all", "a1-sm75", "a1-sm86", "a1-ptx"]
    archsplit("stanzas", "--target", "gfx900", status=2)
    (tmp_path / "debian/archsplit-templates").mkdir(parents=True)
    (tmp_path / "debian/archsplit-templates/family.stanza").write_bytes(
        b"\xef\xbb\xbfPackage: ${package}.${family}\r\n"
    )
    assert names("--name", "a1", "--target", "gfx900") == ["a1-all", "a1.gfx9"]


def test_stanzas_carry_the_build_profiles_and_architectures(tmp_path):
    (tmp_path / "debian").mkdir()
    stanza = "Package: a1\nArchitecture: amd64 ppc64el\nBuild-Profiles: <!pkg.a.nogpu> <stage2>\n"
    (tmp_path / "debian/control").write_text(f"Source: a\n\n{stanza}")
    text = archsplit("stanzas", "--name", "a1", "--target", "gfx900").stdout
    found = [(p["Architecture"], p["Build-Profiles"]) for p in Deb822.iter_paragraphs(text, use_apt_pkg=False)]
    assert found == [("amd64 ppc64el", "<!pkg.a.nogpu> <stage2>")] * 2


def test_on_an_architecture_that_cannot_be_split_the_build_goes_on(system):
    """Only the packaging is for ppc64el. The library in it is this machine's."""
    edit(
        system,
        r"override_dh_strip:\n.*",
        "override_dh_strip override_dh_makeshlibs override_dh_shlibdeps:",
        "debian/rules",
    )
    edit(system, r"\Z", f"\noverride_dh_auto_build:\n\tmake CC=gcc LIBDIR=/{LIBDIR}\n", "debian/rules")
    log = build_example(system, "-B", "-d", "--host-arch=ppc64el", env={"DEB_BUILD_OPTIONS": "nocheck"})
    assert f"{N} stays whole" in log
    work = system.root / "work"
    assert "archsplit" not in control_of(deb_named(work, N)).get("Depends", "")
    assert "Provides" not in control_of(deb_named(work, f"{N}-gfx9"))
    assert digest(unpack(system, N) / "usr/lib/powerpc64le-linux-gnu/libhipsample.so.1") == digest(
        work / "source/libhipsample.so.1"
    )


def test_one_build_directory_per_target(system):
    rules = (build.SAMPLES / "per-target.rules").read_text()
    (system.root / "work/source/debian/rules").write_text(rules)
    assert "archsplit: warning" not in build_example(system, "-b")
    archsplit("check", *(system.root / "work").glob("*.deb"))
    system.publish(*(system.root / "work").glob("*.deb"))
    system.apt("install", f"{N}-gfx10")
    own = system.hip_picks("/work/source/debian/builds/gfx1030/libhipsample.so.1", "gfx1030")
    assert system.hip_picks("libhipsample.so.1", "gfx1030").picks == own.picks
    assert (system.root / LIBDIR / "hipsample1/offset_gfx1030.hsaco").is_file()
