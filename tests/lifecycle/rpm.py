"""The lifecycle's drivers for dnf and zypper, each with repacked RPMs and with those that rpmbuild has split."""

import shutil

from tests.lifecycle.contract import Driver
from tests.lifecycle.sample import GPUS, RELEASES, SONAME
from tests.support.roots import system_with_tools
from tests.support.rpms import LIB64, RpmSystem, own_packages, rpm_builder, rpm_named, spec
from tests.support.shell import LIBDIR, archsplit

N = "libsample1"
VERSIONS = dict(zip(RELEASES, ("1.0-4.fc44", "1.0-4.fc44.1", "1.0-5.fc44", "1.1-1.fc44"), strict=True))
PACKAGES = {"application": "sample-app", "relative": "sample-devel"}
RELATIVES = f"""\
%package -n sample-app
Summary: An application
Requires: {SONAME}()(64bit)
%description -n sample-app
%files -n sample-app
%package -n sample-devel
Summary: Headers
Requires: {N}%{{?_isa}} = %{{version}}-%{{release}}
%description -n sample-devel
%files -n sample-devel
"""


def build(system, release, version, into, macro=""):
    files = release.files(LIB64) | {"../archsplit.toml": f'by = "{release.by}"\n'.encode()}
    listed = f"{'-f %{archsplit_files}' if macro else ''}\n/{LIB64}/{SONAME}\n/{LIB64}/rocblas/"
    text = spec(N, listed, *version.split("-"), preamble=macro, sections=RELATIVES)
    system.rpmbuild(text.replace("%files ", f"chmod +x %{{buildroot}}/{LIB64}/{SONAME}\n%files ", 1), files, into)


class Rpm(Driver):
    """The upstream keeps every version. The split packages are in a repository beside it."""

    def __init__(self, suite, route, root, shared):
        self.system, self.suite, self.route = RpmSystem(system_with_tools(suite), root), suite, route
        self.shared, self.stale = shared, {"upstream", "split"}
        self.directories = [root / LIB64, root / "usr/share/archsplit"]
        if suite == "sid":
            (root / LIBDIR / "libamdhip64.so.5").symlink_to("libamdhip64.so.6")
        own = own_packages(shared, suite)
        tools = [rpm_named(own, name) for name in ("libarchsplit1", "archsplit-select")]
        self.system.provide(*tools, rpm_named(self.fat(RELEASES[0]), N))
        (root / self.REPOSITORIES).mkdir(parents=True, exist_ok=True)
        for name in self.stale:
            (root / name).mkdir()
            settings = f"baseurl=file:///{name}\ngpgcheck=0\nmetadata_expire=0\nautorefresh=0\ntype=rpm-md"
            (root / self.REPOSITORIES / f"{name}.repo").write_text(f"[{name}]\nname={name}\n{settings}\n")
        self.add("upstream", tools)

    def add(self, repository, packages):
        for package in packages:
            shutil.copy(package, self.system.root / repository)
        self.stale.add(repository)

    def manage(self, *arguments):
        self.refresh()
        return self.system.run(*self.MANAGER, *arguments)

    def refresh(self):
        if self.stale:
            self.system.shell("".join(f"createrepo_c /{name}; " for name in self.stale) + self.REFRESH)
        self.stale = set()

    def fat(self, release):
        def make(into):
            build(RpmSystem(system_with_tools(self.suite), into / "root"), release, VERSIONS[release], into)
            shutil.rmtree(into / "root")

        return self.shared(f"lifecycle-fat-rpms-{self.suite}-{release.number}", make)

    def publish(self, release):
        self.add("upstream", self.fat(release).glob("*.rpm"))

    def publish_split(self, release):
        def repack(into):
            archsplit("split", rpm_named(self.fat(release), N), "-o", into, "--by", release.by, "--no-loader")

        def in_rpmbuild(into):
            macro = f"%archsplit -c /work/archsplit.toml {' '.join(GPUS)}"
            system = rpm_builder(self.shared, into / "root", self.suite)
            build(system, release, self.version(release, True), into, macro)
            shutil.rmtree(into / "root")

        name = f"lifecycle-{self.route}-{self.suite}-{release.number}"
        self.add("split", self.shared(name, repack if self.route == "repack" else in_rpmbuild).glob("*.rpm"))

    def version(self, release, is_split):
        return VERSIONS[release] + ".archsplit1" * is_split

    def _with_relative(self, release, is_split):
        """A build's relative requires that very build, and a repack has none of its own."""
        version = self.version(release, is_split and self.route == "rpmbuild")
        return [f"{N}-{self.version(release, is_split)}", *[f"{PACKAGES['relative']}-{version}"] * self.has("relative")]

    def install(self):
        self.manage("install", PACKAGES["application"])

    def add_relative(self, release):
        self._versions[PACKAGES["relative"]] = ""
        self.manage("install", self._with_relative(*self.installed(refresh=False))[-1])

    def choose(self, gpus):
        self.manage("install", "archsplit-select")
        self.system.run("archsplit-select", "--yes", *gpus)

    def upgrade(self):
        self.manage("update")

    def downgrade(self, release):
        self.move_to(self._with_relative(release, True))

    def withdraw_split(self):
        shutil.rmtree(self.system.root / "split")
        (self.system.root / "split").mkdir()
        self.stale.add("split")

    def go_back(self, release):
        self.withdraw_split()
        self.move_to(self._with_relative(release, False))
        self._forget()
        assert set(self.system.packages(N)) == {N}

    def _forget(self):
        if "archsplit-select" in self._versions:
            self.system.run("archsplit-select", "--all", "--yes")

    def remove(self):
        # To move to a version, the user has had to ask for the library by name.
        self.manage(*self.REMOVE, *(name for name in (*PACKAGES.values(), N) if name in self._versions))
        self.tidy()
        assert self.system.packages(N) == {}
        self._forget()

    def installed(self, refresh=True):
        self._versions = self.system.packages() if refresh else self._versions
        plain, suffix, _ = self._versions.get(N, "").partition(".archsplit")
        return next(((release, bool(suffix)) for release in RELEASES if VERSIONS[release] == plain), None)

    def has(self, role):
        return PACKAGES[role] in self._versions

    def picks(self, gpu):
        result = self.system.hip_picks(SONAME, gpu)
        assert "archsplit" not in result.stderr
        return result.picks

    def read(self, path):
        return self.system.run("cat", f"/{LIB64}/{path}").stdout.encode()

    def verify(self):
        assert self.system.rpm("-Va") == ""


class Dnf(Rpm):
    REPOSITORIES, REFRESH, REMOVE = "etc/yum.repos.d", "rm -rf /var/cache/*dnf*/*", ("remove",)
    MANAGER = ("dnf", "-y")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        (self.system.root / "usr/bin/zypper").unlink()
        # No package of this system says which release it is.
        (self.system.root / "etc/dnf/vars/releasever").write_text("44\n")
        if self.suite == "sid":
            (self.system.root / "usr/bin/dnf").unlink()
            (self.system.root / "usr/bin/dnf").symlink_to("dnf5")
            # This plugin would go on offering whatever was once installed, also after it is withdrawn.
            (self.system.root / "etc/dnf/libdnf5-plugins/local.conf").unlink()

    def move_to(self, packages):
        self.manage("install", *packages)
        self.tidy()

    def tidy(self):
        self.manage("autoremove")


class Zypper(Rpm):
    REPOSITORIES, REFRESH, REMOVE = "etc/zypp/repos.d", "zypper -n refresh --force", ("remove", "--clean-deps")
    MANAGER = ("zypper", "-n")

    def __init__(self, *arguments):
        super().__init__(*arguments)
        # Every real system has this file. Without it, zypper guesses which packages nobody has asked for.
        (state := self.system.root / "var/lib/zypp").mkdir(parents=True, exist_ok=True)
        (state / "AutoInstalled").touch()

    def downgrade(self, release):
        """As docs/rpm.md says: zypper downgrades only what is named. Another grouping's families have other names."""
        self.refresh()
        version = self.version(release, True)
        families = (f"{name}-{version}" for name in self.system.packages(f"{N}-"))
        published = [each for each in families if (self.system.root / f"split/{each}.x86_64.rpm").exists()]
        self.move_to([*self._with_relative(release, True), *published])

    def move_to(self, packages):
        self.manage("install", "--oldpackage", *packages)
        self.tidy()

    def tidy(self):
        """zypper has no autoremove, and lists what that would take."""
        rows = (line.split("|") for line in self.manage("packages", "--unneeded").stdout.splitlines())
        if unneeded := {row[2].strip() for row in rows if row[0].strip() == "i"}:
            self.manage(*self.REMOVE, *unneeded)
