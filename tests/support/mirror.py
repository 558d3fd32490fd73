"""Real packages from this machine's Debian mirror, through an apt state of their own.

As a program: python -m tests.support.mirror SUITE PACKAGE prints the path of the .deb.
"""

import re
import sys

from tests.support.shell import CACHE, made_once, run

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror():
    targets = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").stdout.split()
    addresses = [address for address in targets if address.rstrip("/").endswith(("/debian", "debian.list"))]
    assert addresses, "apt's sources name no Debian mirror"
    return addresses[0]


def system_apt_options():
    """How this machine reaches its mirror."""
    wanted = ("Acquire::Check-", "Acquire::http")
    return [line for line in run("apt-config", "dump").stdout.splitlines() if line.startswith(wanted)]


def _apt(state, *arguments, cache=None, program="apt-get", **options):
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "/nonexistent",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": cache or state / "cache",
        "Debug::NoLocking": "true",
        "Acquire::Retries": "3",
    }
    return run(program, *(f"-o{key}={value}" for key, value in settings.items()), *arguments, **options)


def _state(suite):
    def make(state):
        (state / "lists/partial").mkdir(parents=True)
        (state / "cache").mkdir()
        # experimental is only what sid lacks.
        suites = ["sid", suite] if suite == "experimental" else [suite]
        lines = (f"deb [signed-by={KEYRING}] {mirror()} {name} main contrib non-free\n" for name in suites)
        (state / "sources.list").write_text("".join(lines))
        _apt(state, "update", "--error-on=any")

    return made_once(CACHE / suite / "apt", make)


def deb(suite, package):
    def download(into):
        _apt(_state(suite), "download", f"--target-release={suite}", package, cwd=into)

    return next(made_once(CACHE / suite / package, download).glob("*.deb"))


def unpacked(suite, package):
    return made_once(CACHE / suite / f"{package}.tree", lambda into: run("dpkg-deb", "-R", deb(suite, package), into))


def library(suite, package):
    """The package's largest library."""
    return max(unpacked(suite, package).rglob("lib*.so.*"), key=lambda path: path.lstat().st_size)


def with_dependencies(suite, *packages):
    """The packages and all that they need, unpacked into one directory."""

    def make(into):
        (into / "cache/archives/partial").mkdir(parents=True)
        _apt(
            _state(suite),
            "install",
            "-y",
            "--download-only",
            "--no-install-recommends",
            f"--target-release={suite}",
            *packages,
            cache=into / "cache",
        )
        for path in sorted((into / "cache/archives").glob("*.deb")):
            run("dpkg-deb", "-x", path, into)
            path.unlink()

    return made_once(CACHE / suite / f"{'+'.join(packages)}.root", make)


def newest_llvm(suite):
    """The highest N for which the suite has clang-N."""
    listed = _apt(_state(suite), "pkgnames", "clang-", program="apt-cache").stdout
    return max(map(int, re.findall(r"(?m)^clang-([0-9]+)$", listed)))


def launcher(root, *library_directories):
    """The start of a command that runs a program with another suite's libraries."""
    own = [root / "usr/lib/x86_64-linux-gnu", root / "lib/x86_64-linux-gnu"]
    linker = next(path for directory in own if (path := directory / "ld-linux-x86-64.so.2").is_file())
    return [linker, "--library-path", ":".join(map(str, [*library_directories, *own]))]


if __name__ == "__main__":
    try:
        print(deb(*sys.argv[1:]))
    except (AssertionError, OSError) as error:
        sys.exit(str(error).strip().splitlines()[-1])
