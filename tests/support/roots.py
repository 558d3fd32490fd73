"""Throw-away Debian systems with real apt and dpkg."""

import shutil
import zlib

from tests.support import build, mirror
from tests.support.shell import CACHE, made_once, run


def base_system(suite, *packages):
    def make(into):
        options = [f"--aptopt={line}" for line in mirror.system_apt_options()]
        include = [f"--include={package}" for package in packages]
        source = f"deb [signed-by={mirror.KEYRING}] {mirror.mirror()} {suite} main"
        # Through a tar file, so that whoever runs the tests owns the result.
        run("mmdebstrap", "--variant=apt", "--skip=output/dev", *include, *options, suite, into / "root.tar", source)
        run("tar", "-C", into, "--no-same-owner", "--exclude=./dev/*", "-xf", into / "root.tar")
        (into / "root.tar").unlink()

    return made_once(CACHE / suite / f"system-{zlib.crc32(repr(packages).encode()):08x}", make)


class System:
    def __init__(self, base, root):
        self.root = root
        self.online = False
        root.mkdir()
        for top in base.iterdir():
            # dpkg replaces files and never writes into them, so /usr can be shared.
            if top.name != "usr" or run("cp", "-al", top, root, status=None).returncode:
                run("cp", "-a", top, root)
        for directory in ("repository", "simgpu"):
            (root / directory).mkdir(exist_ok=True)
        (root / "etc/apt/sources.list").write_text("deb [trusted=yes] copy:/repository ./\n")
        shutil.rmtree(root / "etc/apt/sources.list.d", ignore_errors=True)
        (root / "etc/apt/apt.conf.d/tests").write_text(
            'APT::Sandbox::User "root";\nDPkg::Options {"--force-unsafe-io";};\n'
        )

    def run(self, *command, env=None, **options):
        sandbox = ["bwrap", "--unshare-all", "--uid", "0", "--gid", "0", "--bind", self.root, "/", "--dev", "/dev"]
        sandbox += ["--proc", "/proc", "--ro-bind", build.simgpu(), "/simgpu", "--chdir", "/", "--clearenv"]
        if self.online:
            sandbox += ["--share-net", "--ro-bind", "/etc/hosts", "/etc/hosts"]
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive", "HOME": "/root"}
        for key, value in (environment | (env or {})).items():
            sandbox += ["--setenv", key, value]
        return run(*sandbox, *command, **options)

    def shell(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def publish(self, *debs):
        for deb in debs:
            shutil.copy(deb, self.root / "repository")
        index = run("apt-ftparchive", "packages", ".", cwd=self.root / "repository").stdout
        (self.root / "repository/Packages").write_text(index)
        # apt goes by times in whole seconds, and a test can publish twice in one.
        self.shell("rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin; apt-get update")

    def update(self):
        """Like `publish`, it sees a change of the same second. But apt still compares each Release with the last."""
        self.shell("find /var/lib/apt/lists -type f -exec touch -d @0 {} +; rm -f /var/cache/apt/*.bin")
        said = self.run("apt-get", "update", "--error-on=any").stderr
        assert said == ""

    def use(self, *entries):
        """Makes these the sources. Their paths on this machine become those inside the system."""
        text = "".join(f"{entry}\n" for entry in entries).replace(str(self.root), "").replace(" file:", " copy:")
        (self.root / "etc/apt/sources.list").write_text(text)
        self.update()

    def pin(self, pin, priority, packages="*"):
        (self.root / "etc/apt/preferences.d/pins").write_text(
            f"Package: {packages}\nPin: {pin}\nPin-Priority: {priority}\n"
        )

    def apt(self, *arguments, **options):
        return self.run("apt", "-y", *arguments, **options)

    def _installed(self):
        rows = self.run("dpkg-query", "-W", "-f", "${db:Status-Status} ${binary:Package} ${Version}\n").stdout
        return [line.split()[1:] for line in rows.splitlines() if line.startswith("installed ")]

    def versions(self, prefix):
        return {name.removesuffix(":amd64"): version for name, version in self._installed() if name.startswith(prefix)}

    def families(self, package):
        return {name.removeprefix(f"{package}-") for name in self.versions(f"{package}-")} - {"all", "dev", "dbgsym"}

    def assert_intact(self, prefix):
        assert (
            self.run("dpkg", "--verify", *(name for name, _ in self._installed() if name.startswith(prefix))).stdout
            == ""
        )
        self.run("apt-get", "check")

    def hip_picks(self, library, gpus, status=0, env=None):
        log = self.root / "tmp/picks"
        log.write_text("")
        environment = {"SIMGPU": gpus, "SIMGPU_LOG": "/tmp/picks", "LD_LIBRARY_PATH": "/simgpu", **(env or {})}
        result = self.run("/simgpu/probe", library, env=environment, status=status)
        result.picks = sorted(log.read_text().splitlines())
        assert result.picks or status != 0
        return result


# What it takes to build archsplit's own packages and the example, and to judge them.
BUILD_TOOLS = (
    "unattended-upgrades",
    *("build-essential", "debhelper", "dh-python", "lintian", "clang-19", "clang-tools-19", "lld-19", "llvm-19"),
    *(
        f"python3-{name}"
        for name in (
            "capstone",
            "debian",
            "installer",
            "lz4",
            "msgpack",
            "packaging",
            "pyelftools",
            "rich",
            "typer",
            "xxhash",
            "zstandard",
        )
    ),
)
RPM_TOOLS = ("rpm", "dnf", "zypper", "createrepo-c", "rpmlint", "debugedit", "elfutils", "gnupg")


def system_with_tools(suite):
    """One system serves both kinds of package, because each takes a minute to make."""
    if suite == "sid":
        return base_system(suite, *BUILD_TOOLS, *RPM_TOOLS, "dnf5", "libamdhip64-6")
    return base_system(suite, *BUILD_TOOLS, *RPM_TOOLS, "libamdhip64-5")
