"""The lifecycle's drivers for apt: one each for the packages of `split`, of `dh_archsplit` and of `repo`."""

import shutil
from typing import ClassVar

from tests.lifecycle.contract import Driver
from tests.lifecycle.sample import GPUS, RELEASES, SONAME
from tests.support.builder import builder
from tests.support.distribution import Distribution
from tests.support.packages import deb_named, make_tree
from tests.support.roots import System, base_system
from tests.support.shell import LIBDIR, ROOT, archsplit, archsplit_json

N = "libsample1"
VERSIONS = dict(zip(RELEASES, ("1.0-1", "1.0-1ubuntu0.1", "1.0-1ubuntu0.1+b1", "1.1-1"), strict=True))
PACKAGES = {"application": "app", "relative": "vendor-sdk"}


def recipe_in_the_manual(heading):
    text = (ROOT / "docs/apt.md").read_text().partition(f"## {heading}")[2]
    return text.partition("```sh\n")[2].partition("```")[0].replace("sudo apt ", "apt -y ").replace("sudo ", "")


RUNTIMES = "libamdhip64-5 | libamdhip64-6"


def upload(distribution, release, version, multi_arch, **fields):
    files = release.files(LIBDIR) | {"DEBIAN/triggers": b"activate-noawait ldconfig\n"}
    distribution.upload(PACKAGES["application"], version=version, Depends=N)
    distribution.upload(PACKAGES["relative"], version=version, Depends=f"{N} (= {version})")
    return distribution.upload(N, files, version, Source="sample", Depends=RUNTIMES, Multi_Arch=multi_arch, **fields)


class Apt(Driver):
    """The upstream has a suite for security updates. The split packages are in a repository beside it."""

    UPGRADE = "upgrade"
    MULTI_ARCH = "same"

    def __init__(self, suite, root, shared):
        runtime = "libamdhip64-6" if suite == "sid" else "libamdhip64-5"
        self.system, self.shared = System(base_system(suite, runtime), root), shared
        if suite == "sid":
            (root / LIBDIR / "libamdhip64.so.5").symlink_to("libamdhip64.so.6")
        self.directories = [root / LIBDIR, root / "usr/share/archsplit", root / "etc/apt/sources.list.d"]
        (root / "etc/apt/sources.list.d").mkdir()
        self.upstream = {
            name: Distribution(root / name, Origin="Vendor", Label="Vendor", Suite=name, Codename="stable")
            for name in ("stable", "stable-security")
        }
        self.entries, self.is_fresh = [], False

    def apt(self, *arguments):
        self.refresh()
        return self.system.apt(*arguments)

    def refresh(self):
        if not self.is_fresh:
            self.system.use(*(each.line for each in self.upstream.values()), *self.entries)
        self.is_fresh = True

    def version(self, release, is_split):
        """With a glob for what the route adds."""
        return VERSIONS[release] + "archsplit*" * is_split

    def fat(self, release):
        def make(into):
            upload(Distribution(into), release, VERSIONS[release], self.MULTI_ARCH)

        return self.shared(f"lifecycle-fat-{release.number}-{self.MULTI_ARCH}", make)

    def tools(self):
        """archsplit's own two packages, which a distribution would have."""

        def make(into):
            Distribution(into / "source").upload("nothing")
            archsplit("repo", "nothing", "-o", into / "repo", "--from", Distribution(into / "source").line)

        return list((self.shared("lifecycle-tools", make) / "repo").glob("*.deb"))

    def add(self, distribution, debs):
        for deb in debs:
            shutil.copy(deb, distribution.directory)
        distribution.make_index()
        self.is_fresh = False

    def publish(self, release):
        suite = "stable-security" if release.kind == "security" else "stable"
        self.add(self.upstream[suite], [*self.fat(release).glob("*.deb"), *self.tools()])

    def publish_split(self, release):
        overlay = Distribution(self.system.root / "split", Origin="Local")
        self.add(overlay, self.split_packages(release))
        self.entries = [overlay.line]

    def split_packages(self, release):
        def make(into):
            options = "--by", release.by, "--no-loader", "--compression", "none"
            archsplit("split", deb_named(self.fat(release), N), "-o", into, *options)

        return self.shared(f"lifecycle-split-{release.number}", make).glob("*.deb")

    def install(self):
        self.apt("install", PACKAGES["application"])

    def add_relative(self, release):
        self.apt("install", f"{PACKAGES['relative']}={VERSIONS[release]}")

    def choose(self, gpus):
        self.apt("install", "archsplit-select")
        self.system.run("archsplit-select", "--yes", *gpus)
        assert not self.system.run("apt-mark", "showmanual", f"^{N}").stdout

    def upgrade(self):
        self.apt(self.UPGRADE)
        self.apt("autoremove")

    def _pinned_to(self, pattern, relative):
        pins = self.system.root / "etc/apt/preferences.d/0-down"
        pins.write_text(
            f"Package: {N}*\nPin: version {pattern}\nPin-Priority: 1001\n\n"
            f"Package: {PACKAGES['relative']}\nPin: version {relative}\nPin-Priority: 1001\n"
        )
        self.apt("full-upgrade", "--allow-downgrades")
        self.apt("autoremove")
        pins.unlink()

    def downgrade(self, release):
        self._pinned_to(self.version(release, True), VERSIONS[release])

    def go_back(self, release):
        shutil.rmtree(self.system.root / "split")
        self.entries, self.is_fresh = [], False
        self.refresh()
        self.system.shell(recipe_in_the_manual("Going back"))
        assert set(self.system.versions(N)) == {N}

    def remove(self):
        self.apt("purge", "--autoremove", *PACKAGES.values())
        assert self.system.versions(N) == {}
        self.apt("purge", "--autoremove", "?name(^archsplit-)")

    def installed(self):
        self._versions = self.system.versions("")
        plain, suffix, _ = self._versions.get(N, "").partition("archsplit")
        return next(((release, bool(suffix)) for release in RELEASES if VERSIONS[release] == plain), None)

    def has(self, role):
        return PACKAGES[role] in self._versions

    def picks(self, gpu):
        result = self.system.hip_picks(SONAME, gpu)
        assert "archsplit" not in result.stderr
        return result.picks

    def read(self, path):
        return self.system.run("cat", f"/{LIBDIR}/{path}").stdout.encode()

    def verify(self):
        self.system.assert_intact((N, "archsplit", "libarchsplit"))


class Repo(Apt):
    """The upstream is pinned, as AMD's and NVIDIA's repositories are. Like their packages, it has one architecture."""

    MULTI_ARCH = "no"
    cannot: ClassVar = {"downgrade": "like its sources, a repository lists only the newest version of each suite"}

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.system.pin("release o=Vendor", 600)

    def publish_split(self, release):
        sources = [word for each in self.upstream.values() for word in ("--from", each.line)]
        options = "--by", release.by, "--min-saving", "0", "--compression", "none"
        report = archsplit_json("repo", *PACKAGES.values(), "-o", self.system.root / "split", *sources, *options)
        self.entries, self.is_fresh = report["sources_entry"].splitlines(), False


SOURCE = """\
Source: sample
Maintainer: Sample maintainers <sample@archsplit.invalid>
Build-Depends: debhelper-compat (= 13), dh-sequence-archsplit
Rules-Requires-Root: no

Package: libsample1
Architecture: any
Depends: libamdhip64-5 | libamdhip64-6, ${archsplit:Depends}
Replaces: ${archsplit:Replaces}
Description: a sample
 Made by a test.

"""
RULES = """\
#!/usr/bin/make -f
binary:
\tcp -a files debian/libsample1
\tdh_archsplit
\tdh_makeshlibs
\tdh_installdeb
\tdh_gencontrol
\tdh_md5sums
\tdh_builddeb -- -Znone
"""


class Debhelper(Apt):
    """The distribution itself splits. Its next upload of a release is the split one, with a relative of its own."""

    # When a family's package goes away, or gives its data files back, apt has to remove it.
    UPGRADE = "full-upgrade"
    # The harder case, in which apt leaves it to dpkg to take a family away for a moment.
    MULTI_ARCH = "no"

    def version(self, release, is_split):
        return VERSIONS[release] + "archsplit1" * is_split

    def fat(self, release):
        """Its maintainer has stopped splitting, as docs/debian.md says."""

        def make(into):
            version, names = VERSIONS[release], (*GPUS, "gfx8", "gfx9", "gfx10")
            replaced = ", ".join(f"{N}-{name} (<< {version})" for name in names)
            upload(Distribution(into), release, version, self.MULTI_ARCH, Replaces=replaced)

        return self.shared(f"lifecycle-unsplit-{release.number}", make)

    def split_packages(self, release):
        def make(into):
            system, version = builder(self.shared, into / "system"), self.version(release, True)
            targets = [word for gpu in GPUS for word in ("--target", gpu)]
            stanzas = archsplit("stanzas", *targets, "--name", N, "--by", release.by).stdout
            changelog = f"sample ({version}) unstable; urgency=medium\n\n  * Split.\n\n"
            changelog += " -- Sample maintainers <sample@archsplit.invalid>  Thu, 01 Jan 2026 00:00:00 +0000\n"
            texts = {"control": SOURCE + stanzas, "rules": RULES, "changelog": changelog}
            texts["archsplit.toml"] = f'by = "{release.by}"\n'
            files = {f"debian/{name}": text.encode() for name, text in texts.items()}
            make_tree(system.root / "work/source", files | release.files(f"files/{LIBDIR}"), name=None)
            system.shell("cd /work/source && DEB_RULES_REQUIRES_ROOT=no make -f debian/rules binary")
            for deb in (system.root / "work").glob("*.deb"):
                shutil.move(deb, into)
            shutil.rmtree(system.root)
            Distribution(into).upload(PACKAGES["relative"], version=version, Depends=f"{N} (= {version})")

        return self.shared(f"lifecycle-debhelper-{release.number}", make).glob("*.deb")

    def add_relative(self, release):
        self.apt("install", f"{PACKAGES['relative']}={self._versions[N]}")

    def downgrade(self, release):
        self._pinned_to(*[self.version(release, True)] * 2)
