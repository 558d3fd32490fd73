"""RPMs that rpmbuild has made, and a system that rpm manages. Debian's builds of rpm, dnf and zypper stand in."""

import re
import shutil
from pathlib import Path

from splitter import __version__
from tests.support.packages import make_tree
from tests.support.roots import System, system_with_tools
from tests.support.shell import ROOT, run

LIB64 = "usr/lib64"
_RPMBUILD = "rpmbuild -bb --nodeps --define '_topdir /work' --define '_binary_payload {payload}' {options} /work/a.spec"


def spec(name, files="", version="1.0", release="4.fc44", preamble="", sections="", debug=False):
    """It installs what is in /work/files. `files` follows the word %files."""
    return f"""\
{"" if debug else "%global debug_package %{nil}"}
{"" if debug else "%global __brp_strip %{nil}"}
{"" if debug else "%global __brp_strip_comment_note %{nil}"}
Name: {name}
Version: {version}
Release: {release}
Summary: A sample
License: MIT
URL: https://archsplit.invalid
{preamble}
%description
Made by a test.
%prep
%setup -qcT
%install
cp -a /work/files/. %{{buildroot}}
%files {files}
{sections}
%changelog
* Thu Jan 01 2026 Sample maintainers <sample@archsplit.invalid> - {version}-{release}
- A change.
"""


class RpmSystem(System):
    def rpmbuild(self, text, files, into, payload="w1.zstdio", options="", status=0):
        """Moves the packages into that directory. `files` is what `make_tree` takes, or a directory to move in."""
        work = self.root / "work"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        if isinstance(files, Path):
            files.rename(work / "files")
        else:
            make_tree(work / "files", files, name=None).mkdir(exist_ok=True)
        (work / "a.spec").write_text(text)
        result = self.shell(_RPMBUILD.format(payload=payload, options=options), status=status)
        Path(into).mkdir(parents=True, exist_ok=True)
        for package in work.glob("RPMS/*/*.rpm"):
            shutil.move(package, into)
        return result

    def inside(self, *files):
        """Their paths within the system, into which they are copied."""
        (self.root / "given").mkdir(exist_ok=True)
        return [f"/given/{Path(shutil.copy(file, self.root / 'given')).name}" for file in files]

    def rpm(self, *arguments, **options):
        """An argument that is a Path is a file of this machine."""
        words = (self.inside(each)[0] if isinstance(each, Path) else each for each in arguments)
        return self.run("rpm", *words, **options).stdout

    def packages(self, prefix=""):
        rows = self.rpm("-qa", "--qf", "%{NAME} %{EVR}\n").splitlines()
        return dict(row.split() for row in rows if row.startswith(prefix))

    def hip_picks(self, library, gpus, status=0, env=None):
        """Debian's dynamic linker does not search /usr/lib64 by itself."""
        return super().hip_picks(library, gpus, status, {"LD_LIBRARY_PATH": f"/simgpu:/{LIB64}", **(env or {})})

    def rpmlint(self, *packages):
        """The names of the errors."""
        said = self.run("rpmlint", *self.inside(*packages), env={"TAR_OPTIONS": "--no-same-owner"}, status=None).stdout
        assert "packages and 0 specfiles checked" in said, said
        return set(re.findall(r"(?m)^\S+: E: (\S+)", said))

    def provide(self, *packages):
        """Tells rpm that the system has the libraries and programs which those packages require."""
        # zypper will not run a system without glibc.
        needs = {"glibc", *self.rpm("-qp", "--requires", *packages).split("\n")}
        lines = (f"Provides: {each}\n" for each in sorted(needs) if re.fullmatch(r"[\w/].*", each))
        own = "".join(line for line in lines if not re.search("rpmlib|archsplit|sample|config[(]", line))
        self.rpmbuild(spec("base", preamble=own), {}, self.root / "base")
        self.shell("rpm -U --force /base/*.rpm")


def own_packages(shared, suite="trixie"):
    """A directory with archsplit's own RPMs."""

    def make(into):
        system = RpmSystem(system_with_tools(suite), into / "root")
        source = system.root / f"archsplit-{__version__}"
        shutil.copytree(
            ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "__pycache__", "tests"), symlinks=True
        )
        run("tar", "-C", system.root, "-czf", system.root / f"{source.name}.tar.gz", source.name)
        system.rpmbuild((ROOT / "rpm/archsplit.spec").read_text(), {}, into, options="--define '_sourcedir /'")
        shutil.rmtree(system.root)

    return shared(f"own-rpms-{suite}", make)


def rpm_named(directory, name):
    (package,) = (path for path in Path(directory).glob("*.rpm") if path.name.rsplit("-", 2)[0] == name)
    return package


def rpm_builder(shared, root, suite="trixie"):
    """A system with archsplit and its macros. Its Python modules are Debian's, of which rpm knows nothing."""
    system, own = RpmSystem(system_with_tools(suite), root), own_packages(shared, suite)
    system.rpm("-i", "--nodeps", rpm_named(own, "archsplit"), rpm_named(own, "archsplit-rpm-macros"))
    return system
