"""Built RPMs through every command, with rpm as the judge."""

import shutil
import sqlite3
from pathlib import Path

import pytest

from tests.support import build, code_files, mirror
from tests.support.judges import extracted
from tests.support.loading import fake_sysfs
from tests.support.roots import system_with_tools
from tests.support.rpms import LIB64, RpmSystem, rpm_named, spec
from tests.support.shell import LIBDIR, archsplit, archsplit_json, run

N, LIBRARY, DATA = "libsample1", f"{LIB64}/libsample.so.1", f"{LIB64}/rocblas/library/TensileLibrary_lazy_{{}}.dat"
FILES = f"""
%attr(755,root,root) /{LIBRARY}
/{LIB64}/rocblas/
%caps(cap_net_raw=ep) %attr(755,root,root) /usr/bin/probe
%attr(2750,root,daemon) /usr/bin/guarded
%config(noreplace) /etc/sample.conf
%lang(de) %verify(not size mtime) "/usr/share/sample/grüße und so"
%license /usr/share/licenses/sample/COPYING
/usr/share/sample/empty
/usr/share/sample/one
/usr/share/sample/two
%ghost %attr(640,root,root) /var/log/sample.log
"""
SECTIONS = f"""
%post -p <lua>
print("posted")
%triggerin -- bash
true
%filetriggerin -- /opt/sample
true
%package devel
Summary: Headers
Requires: {N}%{{?_isa}} = %{{epoch}}:%{{version}}-%{{release}}
%description devel
%files devel
/{LIB64}/libsample.so
"""
# All that rpm can say of a package but for its release, its size and what follows from those.
QUERIES = ["--scripts", "--triggers", "--filetriggers", "--changelog", "--recommends", "--conflicts"]
ATTRIBUTES = "[%{FILENAMES} %{FILEMODES:perms} %{FILEUSERNAME}:%{FILEGROUPNAME} %{FILEFLAGS} %{FILEVERIFYFLAGS} "
ATTRIBUTES += "%{FILECAPS} %{FILELANGS} %{FILENLINKS} %{FILEMTIMES} %{FILECOLORS} %{FILEREQUIRE}\n]"


def library(gpus="gfx900 gfx1030"):
    runtime = mirror.with_dependencies("bookworm", "libamdhip64-5") / LIBDIR / "libamdhip64.so.5"
    return build.link(build.hip_object("scale", gpus), runtime)


def make_rpms(system, into, gpus="gfx900 gfx1030", **options):
    files = {LIBRARY: library(gpus), f"{LIB64}/libsample.so": "libsample.so.1", "etc/sample.conf": b"a = 1\n"}
    files |= {DATA.format(gpu): f"for {gpu}".encode() for gpu in gpus.split()}
    files |= {f"usr/bin/{name}": b"#!/bin/sh\n" for name in ("probe", "guarded")}
    files |= {f"usr/share/sample/{name}": name.encode() for name in ("grüße und so", "one")}
    files |= {"usr/share/sample/empty": b"", "usr/share/licenses/sample/COPYING": b"MIT"}
    text = spec(N, FILES, preamble="Epoch: 2\nRecommends: (more or less)\nConflicts: other < 1", sections=SECTIONS)
    text = text.replace("%files ", "ln %{buildroot}/usr/share/sample/one %{buildroot}/usr/share/sample/two\n%files ", 1)
    system.rpmbuild(text, files, into, **options)


@pytest.fixture
def system(tmp_path):
    return RpmSystem(system_with_tools("trixie"), tmp_path / "system")


@pytest.fixture(scope="module")
def built(shared):
    def make(into):
        make_rpms(RpmSystem(system_with_tools("trixie"), into / "root"), into)
        shutil.rmtree(into / "root")

    return shared("sample-rpms", make)


@pytest.fixture(scope="module")
def split(shared, built):
    return shared("sample-rpms-split", lambda into: archsplit("split", built, "-o", into))


def unpacked(system, package, into):
    (file,) = system.inside(package)
    system.shell(f"rm -rf /x; mkdir /x; rpm2archive -n - <{file} | tar -xC /x --no-same-owner --no-same-permissions")
    return shutil.move(system.root / "x", into)


def assert_sound(system, *packages):
    assert "NOT OK" not in system.rpm("-K", "--nosignature", *packages)


def test_all_that_the_header_says_survives(system, built, split):
    before, after = rpm_named(built, N), rpm_named(split, N)
    assert_sound(system, *split.glob("*.rpm"))
    assert system.rpm("-qp", "--qf", "%{EVR}", after) == "2:1.0-4.fc44.archsplit1"
    assert system.rpm("-qp", *QUERIES, after) == system.rpm("-qp", *QUERIES, before)
    old, new = (system.rpm("-qp", "--qf", ATTRIBUTES, each).splitlines() for each in (before, after))
    assert {line.split()[0] for line in set(old) - set(new)} == {f"/{DATA.format(g)}" for g in ("gfx900", "gfx1030")}
    assert all("/archsplit" in line or "Tensile" in line for line in set(new) - set(old))
    assert rpm_named(split, f"{N}-devel").read_bytes() == rpm_named(built, f"{N}-devel").read_bytes()
    archsplit("verify", built, split)


@pytest.mark.parametrize("update", ["4.fc44.1", "4.fc44_1", "4.fc45", "5.fc44"])
def test_every_update_outranks_it(system, update):
    def compare(first, second):
        return system.rpm("--eval", f"%{{lua: print(rpm.vercmp('{first}', '{second}'))}}").strip()

    assert (compare("4.fc44.archsplit1", "4.fc44"), compare("4.fc44.archsplit1", update)) == ("1", "-1")


def install(system, split, built, *families):
    """Without the programs, since the sandbox knows no group but root and cannot set capabilities."""
    system.rpm("-i", "--nodeps", rpm_named(split, "libarchsplit1"))
    packages = [rpm_named(split, f"{N}{suffix}") for suffix in ("", *families)]
    system.rpm("-i", "--nodeps", "--excludepath", "/usr/bin", *packages, rpm_named(built, f"{N}-devel"))


def test_a_missing_family_is_named_with_the_command(system, built, split):
    install(system, split, built, "-gfx10")
    assert len(system.hip_picks("libsample.so.1", "gfx1030").picks) == 1
    fake_sysfs(system.root / "fake", 90000)
    said = system.hip_picks("libsample.so.1", "gfx900", status=None, env={"ARCHSPLIT_SYSFS": "/fake"}).stderr
    assert f"no GPU code for gfx900 is installed; run dnf install {N}-gfx9\n" in said
    (system.root / "usr/bin/dnf").unlink()
    said = system.hip_picks("libsample.so.1", "gfx900", status=None, env={"ARCHSPLIT_SYSFS": "/fake"}).stderr
    assert f"run zypper install {N}-gfx9\n" in said
    found = archsplit_json("detect", "--root", system.root, env={"ARCHSPLIT_SYSFS": system.root / "fake"})
    assert (found["libraries"][0]["install"], found["command"]) == ([f"{N}-gfx9"], "archsplit-select")


def test_join_gives_back_the_package_and_its_files(system, built, split, tmp_path):
    archsplit("join", split, "-o", "back")
    before, after = rpm_named(built, N), rpm_named("back", N)
    assert_sound(system, after)
    for query in (["--dump"], ["--qf", ATTRIBUTES], ["--provides", *QUERIES], ["--qf", "%{NEVRA} %{SIZE}"]):
        assert system.rpm("-qp", *query, after) == system.rpm("-qp", *query, before)
    archsplit("verify", after, split)
    after.unlink()
    run("diff", "-r", "--no-dereference", "back", unpacked(system, before, tmp_path / "original"))
    assert not Path("back/usr/bin/guarded").stat().st_mode & 0o6000


@pytest.mark.parametrize("payload", ["w.ufdio", "w6.gzdio", "w6.bzdio", "w2.xzdio", "w2.lzdio"])
def test_every_compression_is_read(system, built, payload, tmp_path):
    make_rpms(system, tmp_path / "fat", payload=payload)
    assert extracted(rpm_named("fat", N)) == extracted(rpm_named(built, N))
    archsplit("split", rpm_named("fat", N), "-o", "out", "--no-loader", *["--compression", "none"] * ("uf" in payload))
    assert_sound(system, *Path("out").iterdir())
    assert (unpacked(system, rpm_named("out", N), tmp_path / "common") / "etc/sample.conf").read_bytes() == b"a = 1\n"


def test_prune(system, built, tmp_path):
    archsplit("prune", rpm_named(built, N), "--gpu", "gfx1030", "-o", "small.rpm")
    archsplit("verify", rpm_named(built, N), "small.rpm", "--gpu", "gfx1030")
    archsplit("check", "small.rpm", "--gpu", "gfx900", status=1)
    assert_sound(system, Path("small.rpm"))
    before, after = (set(system.rpm("-qpl", each).split("\n")) for each in (rpm_named(built, N), Path("small.rpm")))
    assert before ^ after == {f"/{DATA.format('gfx900')}"}


def test_builds_merge_and_a_gpu_is_added(system, tmp_path):
    for gpu in ("gfx900", "gfx1030"):
        make_rpms(system, tmp_path / gpu, gpu)
    archsplit("merge", "gfx900", "gfx1030", "-o", "out")
    assert extracted("out") == extracted("gfx900") + extracted("gfx1030")
    assert_sound(system, *Path("out").iterdir())
    archsplit("verify", "gfx900", "out")
    archsplit("split", "gfx900", "-o", "first")
    archsplit("merge", "first", rpm_named("gfx1030", N), "-o", "added")
    assert f"{N}-all" in system.rpm("-qp", "--supplements", rpm_named("added", f"{N}-gfx1030"))
    archsplit("check", "first", "added", "--gpu", "gfx900,gfx1030")


def test_a_build_id_link_does_not_keep_a_code_object(system):
    code = {
        f"{LIB64}/rocblas/library/Kernels.so-000-{gpu}.hsaco": code_files.hsaco(gpu) for gpu in ("gfx900", "gfx1030")
    }
    links = {f"usr/lib/.build-id/0{n}/abc": f"../../../../{path}" for n, path in enumerate(code)}
    system.rpmbuild(spec(N, f"\n/{LIB64}/rocblas/\n/usr/lib/.build-id/"), code | links, "fat")
    archsplit("split", "fat", "-o", "out")
    archsplit("verify", "fat", "out")
    assert "gfx900.hsaco" in system.rpm("-qpl", rpm_named("out", f"{N}-gfx9"))
    archsplit("prune", "fat", "--gpu", "gfx1030", "-o", "small")
    archsplit("verify", "fat", "small", "--gpu", "gfx1030")
    left = system.rpm("-qpl", rpm_named("small", N))
    assert ("gfx900" in left, "/00" in left, "/01/abc" in left) == (False, False, True)


def test_a_relocatable_package_stays_so(system):
    files = {
        path.replace(LIB64, "opt/rocm/lib"): each
        for path, each in {LIBRARY: library(), DATA.format("gfx900"): b"9"}.items()
    }
    system.rpmbuild(spec(N, "\n/opt/rocm", preamble="Prefix: /opt/rocm"), files, "fat")
    archsplit("split", "fat", "-o", "out")
    system.rpm("-i", "--nodeps", rpm_named("out", "libarchsplit1"))
    system.rpm("-i", "--nodeps", "--prefix", "/opt/else/where", *Path("out").glob(f"{N}-*"))
    assert (system.root / DATA.format("gfx900").replace(LIB64, "opt/else/where/lib")).read_bytes() == b"9"
    assert len(system.hip_picks("/opt/else/where/lib/libsample.so.1", "gfx900").picks) == 1


def test_each_architecture_requires_its_own_families(system):
    files = {DATA.format(gpu).replace(LIB64, "usr/lib"): b"." for gpu in ("gfx900", "gfx1030")}
    system.rpmbuild(spec(N, "\n/usr/lib/rocblas"), files, "fat", options="--target i686")
    archsplit("split", "fat", "-o", "out")
    assert f"{N}-gfx9(x86-32) = " in system.rpm("-qp", "--requires", rpm_named("out", f"{N}-all"))


def test_a_lost_signature_is_reported_and_the_output_can_be_signed(system, built, tmp_path):
    (file,) = system.inside(rpm_named(built, N))
    sign = "rpmsign --define '_gpg_name signer' --define '__gpg /usr/bin/gpg' --addsign"
    system.shell(f"gpg --batch --passphrase '' --quick-gen-key signer ed25519 sign; {sign} {file}; gpgconf --kill all")
    assert f"{N} loses its signature" in archsplit("split", f"{system.root}{file}", "-o", system.root / "out").stderr
    pruned = archsplit("prune", f"{system.root}{file}", "--gpu", "gfx900", "-o", system.root / "out/pruned.rpm")
    assert "loses its signature" in pruned.stderr
    system.shell(f"{sign} /out/*.rpm; gpg -a --export >/key; gpgconf --kill all; rpm --import /key")
    assert system.shell("rpm -K /out/*.rpm").stdout.count("digests signatures OK") == 6


def test_a_repository_stands_for_its_packages(system, built):
    shutil.copytree(built, system.root / "repo/Packages/l")
    system.run("createrepo_c", "/repo")
    archsplit("check", system.root / "repo", "--gpu", "gfx900")
    refused = archsplit("prune", system.root / "repo", "--gpu", "gfx900", "--in-place", status=2)
    assert "repodata: it lists the packages' checksums" in refused.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"<html>404", "not an RPM package"),
        (lambda data: data[:50], "truncated"),
        (lambda data: data[:5000], "truncated"),
        (lambda data: data[:-1], "its last 1 bytes are missing"),
        (lambda data: data.replace(b"Made by a test", b"Made by a pest"), "does not match its digest"),
        (lambda data: data.replace(b"a = 1", b"a = 2"), "/etc/sample.conf does not match its size or digest"),
        (lambda data: data.replace(b"./etc/sample", b"./etc/simple"), "disagree on etc/simple.conf"),
        (lambda data: data[:108] + b"\x7f\0\0\0" + data[112:], "bytes of metadata is over the limit"),
    ],
)
def test_damage_is_named(built, shared, change, message):
    plain = shared("plain-rpm", lambda into: archsplit("split", built, "-o", into, "--compression", "none"))
    Path("bad.rpm").write_bytes(change(rpm_named(plain, N).read_bytes()))
    said = archsplit("inspect", "bad.rpm", status=2).stderr
    assert "bad.rpm" in said
    assert message in said


@pytest.mark.parametrize("backend", ["sqlite", "ndb", "bdb_ro"])
def test_pruning_a_root_names_what_rpm_will_report(system, built, backend, tmp_path):
    rpm = ["rpm", "--root", "/image", "--define", f"_db_backend {backend}"]
    options = "-i", "--nodeps", "--noscripts", "--notriggers", "--nocaps"
    system.run(*rpm[: 3 if backend == "bdb_ro" else None], *options, *system.inside(*built.iterdir()))
    if backend == "bdb_ro":
        _to_berkeley_db(system.root / "image/var/lib/rpm")

    def reported():
        said = system.run(*rpm, "-Va", "--nodeps", "--nocaps", "--nomode", "--nogroup", status=None).stdout
        return {line.rpartition(" /")[2] for line in said.splitlines()}

    assert reported() == set()
    run("tar", "-C", system.root / "image", "-cf", "root.tar", ".")
    for arguments in (["root.tar", "-o", "small.tar"], [system.root / "image" / LIB64, "--in-place"]):
        said = archsplit("prune", *arguments, "--gpu", "gfx1030").stderr
        assert f"`rpm -V` will report these packages: {N}\n" in said
    assert reported() == {LIBRARY, DATA.format("gfx900")}


def _to_berkeley_db(directory):
    """rpm can still read that form, but no longer writes it."""
    rows = sqlite3.connect(directory / "rpmdb.sqlite").execute("SELECT hnum, blob FROM Packages").fetchall()
    lines = "".join(f" {number.to_bytes(4, 'little').hex()}\n {blob.hex()}\n" for number, blob in rows)
    for file in directory.glob("rpmdb.sqlite*"):
        file.unlink()
    run(
        "db_load",
        directory / "Packages",
        input=f"VERSION=3\nformat=bytevalue\ntype=hash\nHEADER=END\n{lines}DATA=END\n",
    )


def test_the_debuginfo_package_still_serves(system, tmp_path):
    source = f"{system.root}/usr/src/answer.c"
    Path(source).write_text("int answer(void)\n{\n    return 42;\n}\n")
    run("gcc", "-g", "-fPIC", "-c", source, "-o", "answer.o")
    linked = build.link(
        build.hip_object("scale", "gfx900 gfx1030", "-DTABLE_SIZE=50000"),
        tmp_path / "answer.o",
        "-fuse-ld=lld",
        "-B/usr/lib/llvm-19/bin",
        "-Wl,--build-id=sha1",
    )
    text = spec(N, f"\n/{LIBRARY}", debug=True).replace("%files ", f"chmod +x %{{buildroot}}/{LIBRARY}\n%files ", 1)
    system.rpmbuild(text, {LIBRARY: linked}, "fat")
    archsplit("split", "fat", "-o", "out")
    archsplit("verify", "fat", "out")
    address = next(line.split()[0] for line in run("nm", "-D", linked).stdout.splitlines() if line.endswith(" answer"))
    system.rpm("-i", "--nodeps", rpm_named("out", N), rpm_named("fat", f"{N}-debuginfo"))
    found = run(
        "gdb",
        "-batch",
        "-ex",
        f"set debug-file-directory {system.root}/usr/lib/debug",
        "-ex",
        f"file {system.root}/{LIBRARY}",
        "-ex",
        "info line answer",
    )
    assert "Line 2 of" in found.stdout
    system.rpm("-U", "--nodeps", rpm_named("out", f"{N}-debuginfo"))
    assert "answer.c:2" in system.run("eu-addr2line", "-e", f"/{LIBRARY}", f"0x{address}").stdout


def test_rpmlint_finds_nothing_new(system, built, split):
    before, after = system.rpmlint(*built.iterdir()), system.rpmlint(*split.iterdir())
    # docs/rpm.md has the reason for each.
    assert after - before == {"no-binary", "no-dependency-on", "spelling-error"}


@pytest.mark.corpus
@pytest.mark.parametrize("format", [4, 6])
def test_rpm_6(format, tmp_path):
    system = RpmSystem(system_with_tools("sid"), tmp_path / "system")
    make_rpms(system, tmp_path / "fat", options=f"--define '_rpmformat {format}'")
    archsplit("split", "fat", "-o", "out")
    archsplit("verify", "fat", "out")
    archsplit("join", "out", "-o", "back")
    assert_sound(system, *Path("out").iterdir(), rpm_named("back", N))
    query = "-qp", "--qf", "%{RPMFORMAT} %{PAYLOADSHA3_256ALT} %{PAYLOADSIZEALT} [%{FILEMIMES} ]"
    assert system.rpm(*query, rpm_named("back", N)) == system.rpm(*query, rpm_named("fat", N))
    install(system, Path("out"), Path("fat"), "-gfx10")
    assert system.rpm("-V", "--nodeps", N, f"{N}-gfx10") == ""


@pytest.mark.corpus
def test_a_file_over_4_gib(system, tmp_path):
    text = spec(N, f"\n/{LIBRARY}\n/opt/large").replace(
        "%files ",
        "mkdir %{buildroot}/opt\ntruncate -s 4100M %{buildroot}/opt/large\necho end >>%{buildroot}/opt/large\n%files ",
        1,
    )
    system.rpmbuild(text, {LIBRARY: library()}, "fat")
    archsplit("split", "fat", "-o", "out")
    system.rpm("-i", "--nodeps", rpm_named("out", N))
    assert system.rpm("-V", "--nodeps", N) == ""
    assert (system.root / "opt/large").stat().st_size == (4100 << 20) + 4
