"""What `repo` makes of a distribution, and how it follows it."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from debian.deb822 import Deb822

from tests.support import formats, stored
from tests.support.distribution import Distribution, signing_key
from tests.support.packages import control_of, deb_named, digest, make_tree, snapshot
from tests.support.roots import System, base_system
from tests.support.shell import ARCHSPLIT, LIBDIR, ROOT, archsplit, archsplit_json, run

RUNTIME = "libamdhip64-5"


def upload_library(distribution, name, version="1.0-1", size=2 << 20, **fields):
    """With enough data for two GPUs to be worth splitting. Its source has a -dev that needs this very version."""
    files = {f"{LIBDIR}/lib{name}.so.1": stored.library(), f"usr/share/{name}/tables": bytes(1 << 20)}
    files |= {
        f"{LIBDIR}/{name}/rocblas/library/TensileLibrary_a_{gpu}.dat": version.encode().ljust(size)
        for gpu in ("gfx900", "gfx1030")
    }
    distribution.upload(f"lib{name}-dev", {}, version, Source=name, Depends=f"lib{name}1 (= {version})")
    return distribution.upload(f"lib{name}1", files, version, Source=name, Depends=RUNTIME, **fields)


@pytest.fixture
def distribution(shared, tmp_path):
    def make(into):
        made = Distribution(into / "distribution")
        for name in ("blas", "solver", "unused"):
            upload_library(made, name)
        upload_library(made, "fft", size=100 << 10)
        made.upload("libsolver-doc", Source="solver")
        made.upload("libsolver-tools", Source="solver", Depends="libsolver-dev (<= 1.0-1)")
        made.upload("libplain1", {"usr/share/plain": bytes(2 << 20)})
        made.upload("backend", {"usr/share/backend": bytes(2 << 20)}, Depends=f"{RUNTIME}, libblas1 | libunused1")
        made.upload("app", Depends="backend, libplain1, libfft1", Recommends="libsolver1", Suggests="libunused1")

    return Distribution(shutil.copytree(shared("distribution", make) / "distribution", tmp_path / "distribution"))


def repo(distribution, *arguments, **options):
    return archsplit_json("repo", *arguments, "-o", "repo", "--from", distribution.line, **options)


def statuses(report):
    return {row["name"]: row["status"] for row in report["sources"] if row["name"] != "archsplit"}


def listed(directory):
    """The versions in the index, once each of its files has been found whole."""
    entries = list(Deb822.iter_paragraphs((directory / "Packages").read_text(), use_apt_pkg=False))
    assert all(digest(directory / entry["Filename"]) == entry["SHA256"] for entry in entries)
    assert digest(directory / "Packages") in (directory / "Release").read_text()
    return {entry["Package"]: entry["Version"] for entry in entries}


def let_time_pass(directory, hours):
    path = directory / ".archsplit/state.json"
    state = json.loads(path.read_text())
    state["retired"] = {name: since - 3600 * hours for name, since in state["retired"].items()}
    path.write_text(json.dumps(state))
    archsplit("repo", "-o", directory)


def test_it_follows_the_dependencies_and_brings_siblings_along(distribution, tmp_path):
    # Whatever is fetched without need makes the run fail.
    for name in ("libplain1", "libunused1", "libsolver-doc"):
        deb_named(distribution.directory, name).unlink()
    report = repo(distribution, "app")

    assert [(row["split"], row["brought_along"]) for row in report["sources"][1:]] == [
        (["libblas1"], ["libblas-dev"]),
        (["libsolver1"], ["libsolver-dev", "libsolver-tools"]),
    ]
    assert report["not_opened"] == ["libplain1"]
    reasons = {row["name"]: row["reason"] for row in report["passed_over"]}
    assert "splitting it would save" in reasons["libfft1"]
    assert "no GPU code" in reasons["backend"]

    names = set(listed(tmp_path / "repo"))
    assert names == {row["name"] for row in report["packages"]}
    assert {"libblas1-gfx900", "libblas1-gfx1030", "libblas1-sm90", "libarchsplit1", "archsplit-select"} < names
    program = control_of(deb_named(tmp_path / "repo", "archsplit-select"))
    assert int(program["Installed-Size"]) < 100
    assert "Depends" not in program
    (tmp_path / "taken").mkdir()
    for name in ("libblas1", "libblas-dev", "libsolver1", "libsolver-dev", "libsolver-tools"):
        shutil.copy(deb_named(distribution.directory, name), "taken")
    archsplit("verify", "taken", "repo")
    archsplit("join", *(tmp_path / "repo").glob("libblas1*.deb"), "-o", "back")
    run("dpkg-deb", "-R", deb_named(distribution.directory, "libblas1"), "original")
    assert snapshot(tmp_path / "back") == snapshot(tmp_path / "original")


def test_the_index_is_what_apt_ftparchive_would_write(distribution, tmp_path):
    repo(distribution, "libblas1")

    def entries(text):
        paragraphs = Deb822.iter_paragraphs(text, use_apt_pkg=False)
        return {entry["Package"]: dict(entry) for entry in paragraphs}

    theirs = run("apt-ftparchive", "--no-md5", "--no-sha1", "--no-sha512", "packages", ".", cwd="repo").stdout
    assert entries((tmp_path / "repo/Packages").read_text()) == entries(theirs)


def test_the_report_gives_the_entry_and_the_savings(distribution, tmp_path):
    result = archsplit("repo", "libblas1", "-o", "a repo", "--from", distribution.line)
    assert f"deb [trusted=yes] file:{tmp_path}/a%20repo ./" in result.stdout
    assert "splitting libblas1" in result.stderr
    report = archsplit_json("repo", "-o", "a repo")
    (row,) = (row for row in report["by_gpu"] if "gfx1030" in row["gpus"])
    debs = [deb_named(tmp_path / "a repo", f"libblas1{suffix}") for suffix in ("", "-all", "-gfx1030")]
    assert row["download_bytes"] == sum(deb.stat().st_size for deb in debs)
    assert row["installed_bytes"] == 1024 * sum(int(control_of(deb)["Installed-Size"]) for deb in debs)
    assert report["fat"]["download_bytes"] == deb_named(distribution.directory, "libblas1").stat().st_size


def test_all_and_the_options(distribution, tmp_path):
    report = repo(distribution, "--all", "--by", "family", "--compression", "xz", "--min-saving", "0")
    assert set(statuses(report)) == {"blas", "fft", "solver", "unused"}
    assert "data.tar.xz" in run("ar", "t", deb_named(tmp_path / "repo", "libfft1-gfx10")).stdout
    # With no names, every option is the last run's.
    assert set(statuses(archsplit_json("repo", "-o", "repo")).values()) == {"unchanged"}
    assert statuses(repo(distribution, "libblas1")) == {"blas": "built"} | dict.fromkeys(
        ("fft", "solver", "unused"), "dropped"
    )


def test_a_second_run_fetches_and_changes_nothing(distribution, tmp_path):
    repo(distribution, "app")
    before = snapshot(tmp_path / "repo")
    for deb in distribution.directory.glob("*.deb"):
        deb.unlink()
    assert statuses(repo(distribution, "APP:amd64,")) == {"blas": "unchanged", "solver": "unchanged"}
    assert snapshot(tmp_path / "repo") == before


def test_it_redoes_what_changed_and_drops_what_is_outdated(distribution, tmp_path):
    directory = tmp_path / "repo"
    repo(distribution, "app")
    assert repo(distribution, "--check")["up_to_date"]
    upload_library(distribution, "blas", "1.0-2")
    before = snapshot(directory)
    assert statuses(repo(distribution, "app", "--check", status=1)) == {"blas": "outdated", "solver": "unchanged"}
    assert snapshot(directory) == before

    assert statuses(repo(distribution, "app")) == {"blas": "built", "solver": "unchanged"}
    assert listed(directory)["libblas1-gfx900"] == "1.0-2archsplit1.1"
    distribution.upload("app", version="2", Depends="libblas1")
    archsplit("repo", "-o", "repo", "--check", status=1)
    assert statuses(repo(distribution, "app")) == {"blas": "unchanged", "solver": "dropped"}
    let_time_pass(directory, 49)
    assert len(list(directory.glob("*.deb"))) == len(listed(directory))
    archsplit("repo", "-o", "repo", "--check")


def test_check_of_a_repository_that_does_not_exist_makes_none(distribution, tmp_path):
    repo(distribution, "app", "--check", status=1)
    assert not (tmp_path / "repo").exists()


def test_other_bytes_never_get_the_same_version(distribution, tmp_path):
    repo(distribution, "libblas1")
    repo(distribution, "libblas1", "--by", "family")
    assert listed(tmp_path / "repo")["libblas1"] == "1.0-1archsplit1.2"
    deb_named(tmp_path / "repo", "libblas1-gfx9").unlink()
    repo(distribution, "--check", status=1)
    repo(distribution)
    assert listed(tmp_path / "repo")["libblas1-gfx9"] == "1.0-1archsplit1.3"


@pytest.mark.parametrize("fault", ["checksum", "content", "sibling"])
def test_one_failure_does_not_stop_the_rest(distribution, tmp_path, fault):
    repo(distribution, "app")
    upload_library(distribution, "solver", "1.0-2")
    deb = upload_library(distribution, "blas", "1.0-2")
    if fault == "sibling":
        (distribution.directory / "libblas-dev_1.0-2_amd64.deb").unlink()
    else:
        formats.flip_byte(deb, deb.stat().st_size - 900)
    if fault == "content":
        distribution.make_index()

    result = archsplit("repo", "-o", "repo", status=2)
    assert "archsplit: error: libblas1: " in result.stderr
    versions = listed(tmp_path / "repo")
    assert (versions["libblas1"], versions["libsolver1"]) == ("1.0-1archsplit1.1", "1.0-2archsplit1.1")
    upload_library(distribution, "blas", "1.0-3")
    assert statuses(repo(distribution, "app")) == {"blas": "built", "solver": "unchanged"}


def test_a_mistyped_name_drops_nothing(distribution):
    repo(distribution, "libblas1", "libsolver1")
    report = repo(distribution, "libblas1", "libslover1", status=2)
    assert report["failed"] == [{"name": "libslover1", "reason": "the sources have no such package"}]
    assert statuses(report) == {"blas": "unchanged", "solver": "kept"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_shows_nothing_and_is_resumed(distribution, tmp_path, stop):
    repo(distribution, "app")
    before = listed(tmp_path / "repo")
    first = upload_library(distribution, "blas", "1.0-2")
    upload_library(distribution, "solver", "1.0-2", size=64 << 20)

    with subprocess.Popen([*ARCHSPLIT, "repo", "-o", "repo"], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "fetching libsolver1" in line)
        process.send_signal(stop)
        assert ("the next run goes on" in process.stderr.read()) == (stop == signal.SIGINT)
    assert listed(tmp_path / "repo") == before
    repo(distribution, "--check", status=1)

    first.unlink()
    repo(distribution)
    after = listed(tmp_path / "repo")
    assert after["libblas1"] == after["libsolver1"] == "1.0-2archsplit1.1"
    let_time_pass(tmp_path / "repo", 49)
    assert len(list(tmp_path.glob("repo/**/*.deb"))) == len(after)


def test_a_reader_of_an_old_release_finds_its_index_and_its_files_for_two_days(distribution, tmp_path):
    directory = tmp_path / "repo"
    repo(distribution, "libblas1")
    old = [directory / "by-hash/SHA256" / digest(directory / "Packages"), *directory.glob("libblas*.deb")]
    for version in ("1.0-2", "1.0-3"):
        upload_library(distribution, "blas", version)
        repo(distribution)
    let_time_pass(directory, 47)
    assert all(path.exists() for path in old)
    let_time_pass(directory, 2)
    assert not any(path.exists() for path in old)
    assert len(list(directory.glob("by-hash/*/*"))) == 2


def test_a_repeat_takes_nothing_from_the_directory_that_it_runs_in(distribution, tmp_path):
    repo(distribution, "libblas1")
    files = {"archsplit.toml": b'exclude = ["*"]', "debian/archsplit-templates/all.control": b"broken"}
    upload_library(distribution, "blas", "1.0-2")
    report = archsplit_json("repo", "-o", tmp_path / "repo", cwd=make_tree(tmp_path / "project", files, name=None))
    assert statuses(report) == {"blas": "built"}


def test_a_run_holds_the_lock_while_it_fetches_the_lists(distribution, tmp_path):
    repo(distribution, "libblas1")
    script = f'#!/bin/sh\nflock -n {tmp_path}/repo/.archsplit/lock true && exit 1\nexec /usr/bin/apt-get "$@"\n'
    (make_tree(tmp_path / "bin", {"apt-get": script.encode()}, name=None) / "apt-get").chmod(0o755)
    archsplit("repo", "-o", "repo", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})


def test_a_package_with_only_optional_files_lacks_no_code(distribution, tmp_path):
    files = {f"usr/share/miopen/db/{gpu}.db.txt": bytes(2 << 20) for gpu in ("gfx90a68", "gfx942130")}
    distribution.upload("tuning", files)
    rows = repo(distribution, "libblas1", "tuning")["by_gpu"]
    assert {name for row in rows for name in row["no_code_in"]} == {"libblas1"}


@pytest.mark.parametrize(
    ("making", "message"),
    [
        ("dsa2048", "it is a DSA key"),
        ("rsa1024", "an RSA key of only 1024 bits"),
        ("secp256k1", "it is a secp256k1 key"),
        ("rsa2048 --cert-digest-algo SHA1", "it certifies itself with SHA-1"),
        ("rsa2048", None),
    ],
)
def test_a_key_is_refused_if_apt_3_would_refuse_it(distribution, tmp_path, making, message):
    system = System(base_system("trixie", "libamdhip64-5"), tmp_path / "system")
    with signing_key(*making.split()) as env:
        options = ("--from", distribution.line, "--sign-key", "owner@archsplit.invalid")
        result = archsplit("repo", "app", "-o", "repo", *options, env=env, status=2 if message else 0)
        run("gpg", "--yes", "-o", system.root / "key.gpg", "--export", env=env)
        run("gpg", "--digest-algo", "SHA512", "--detach-sign", system.root / "key.gpg", env=env)
    assert (message or "") in result.stderr
    policy = {"SEQUOIA_CRYPTO_POLICY": "/usr/share/apt/default-sequoia.config"}
    verdict = system.run("sqv", "--keyring", "/key.gpg", "/key.gpg.sig", "/key.gpg", env=policy, status=None)
    assert bool(verdict.returncode) == bool(message)


def test_the_machine_s_sources_are_used_without_root_and_are_not_changed(distribution, tmp_path):
    machine = tmp_path / "machine"
    for directory in ("etc/apt/sources.list.d", "etc/apt/preferences.d", "etc/apt/apt.conf.d", "var/lib/apt/lists"):
        (machine / directory).mkdir(parents=True)
    (machine / "etc/apt/sources.list").write_text(f"{distribution.line}\n")
    (machine / "etc/apt/preferences").write_text("Package: libblas*\nPin: version 1.0-1\nPin-Priority: 900\n")
    (machine / "apt.conf").write_text(f'Dir "{machine}";\nAPT::Update::Pre-Invoke {{"false";}};\n')
    upload_library(distribution, "blas", "2.0-1")
    user = ["bwrap", "--unshare-user", "--uid", "1234", "--gid", "1234", "--dev-bind", "/", "/"]
    command = [*user, "--ro-bind", machine, machine, *ARCHSPLIT, "repo", "libblas1", "-o", "repo"]
    run(*command, env={"APT_CONFIG": machine / "apt.conf"})
    before = listed(tmp_path / "repo")
    assert before["libblas1"] == "1.0-1archsplit1.1"

    # The owner's machine now uses the repository too.
    (machine / "etc/apt/sources.list.d/own.list").write_text(f"deb [trusted=yes] file:{tmp_path}/repo ./\n")
    run(*command, env={"APT_CONFIG": machine / "apt.conf"})
    assert listed(tmp_path / "repo") == before


def test_a_signed_repository_stays_signed(distribution, tmp_path):
    with signing_key() as env:
        report = repo(distribution, "libblas1", "--sign-key", "owner@archsplit.invalid", env=env)
        assert f"[signed-by={tmp_path}/repo/archsplit.gpg]" in report["sources_entry"]
        upload_library(distribution, "blas", "1.0-2")
        repo(distribution, env=env)
        key = (tmp_path / "repo/archsplit.gpg").read_bytes()
        fingerprint = re.search(r"fpr:+(\w+)", run("gpg", "--with-colons", "-K", env=env).stdout)[1]
        run("gpg", "--quick-set-expire", fingerprint, "9y", env=env)
        repo(distribution, env=env)
        assert (tmp_path / "repo/archsplit.gpg").read_bytes() != key
        refused = archsplit("repo", "app", "-o", "repo", "--from", distribution.line, env=env, status=2)
    assert "add --sign-key" in refused.stderr
    run("gpgv", "--keyring", tmp_path / "repo/archsplit.gpg", "repo/Release.gpg", "repo/Release")
    assert digest(tmp_path / "repo/Packages") in (tmp_path / "repo/InRelease").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no package was named"),
        (["nonesuch"], "nonesuch: the sources have no such package"),
        (["app=1.0-1"], "is not a package's name"),
        (["app", "--min-saving", "much"], "'much' is not a size"),
        (["app", "--from", "sid"], "is no source"),
        (["app", "--from", "deb [trusted=yes] file:/nonexistent ./"], "apt cannot read the sources"),
        (["app", "--sign-key", "nobody@archsplit.invalid"], "gpg cannot sign"),
    ],
)
def test_bad_usage(distribution, tmp_path, arguments, message):
    (tmp_path / "gnupg").mkdir(0o700)
    env = {"GNUPGHOME": tmp_path / "gnupg"}
    assert message in archsplit("repo", *arguments, "-o", "repo", "--from", distribution.line, env=env, status=2).stderr
    assert not (tmp_path / "repo").exists()


def test_apt_refuses_a_source_that_nobody_signed(distribution):
    line = distribution.line.replace("[trusted=yes] ", "")
    assert "Release file" in archsplit("repo", "app", "-o", "repo", "--from", line, status=2).stderr


def test_a_directory_that_is_not_this_run_s_is_refused(distribution, tmp_path):
    def refusal(directory):
        return archsplit("repo", "libblas1", "-o", directory, "--from", distribution.line, status=2).stderr

    assert "not a repository that archsplit made" in refusal(distribution.directory)
    repo(distribution, "libblas1")
    with (tmp_path / "repo/.archsplit/lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another archsplit is updating it" in refusal("repo")
    state = tmp_path / "repo/.archsplit/state.json"
    sound = state.read_text()
    changes = {r'"saving": \d+': '"saving": "n/a"', '"by": null': '"by": "x"', '"Package"': '"Name"', r"\}$": ""}
    changes |= {'"saving":': '"unknown": 1, "saving":', r"(?s).+": "["}
    for pattern, replacement in changes.items():
        state.write_text(re.sub(pattern, replacement, sound))
        assert "state.json: damaged state" in refusal("repo")
    state.write_text('{"version": 3}')
    assert "needs a newer archsplit" in refusal("repo")


def test_systemd_accepts_the_sample_units(tmp_path):
    units = shutil.copytree(ROOT / "samples/systemd", tmp_path / "units")
    service = units / "archsplit-repo.service"
    service.write_text(service.read_text().replace("ExecStart=archsplit", f"ExecStart={' '.join(ARCHSPLIT)}"))
    assert run("systemd-analyze", "verify", *units.iterdir()).stderr == ""
