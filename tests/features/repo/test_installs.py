"""A small stack from a repository, with apt 2.6 and apt 3, as its users install and upgrade it."""

import shutil
from pathlib import Path

import pytest

from tests.support import build, mirror, stored
from tests.support.distribution import Distribution, signing_key
from tests.support.loading import hip_picks
from tests.support.machines import CPU, RTX_4090, amd, nvidia
from tests.support.packages import edit_control, make_deb, make_tree
from tests.support.roots import System, base_system
from tests.support.shell import LIBDIR, ROOT, archsplit_json, run

GPUS = {"gfx900": 90000, "gfx1030": 100300, "gfx908": 90008}
# Only the first has data files.
LIBRARIES = ("libsample1", "libextra1")
DATA = f"{LIBDIR}/rocblas/library"
SECURITY = "1.0-1+deb12u1"


def library(version, name="libsample.so.1"):
    runtime = mirror.with_dependencies("bookworm", "libamdhip64-5") / LIBDIR / "libamdhip64.so.5"
    code = build.hip_object("scale", " ".join(GPUS), f"-DTABLE_SIZE={2048 + len(version)}")
    return build.link(code, runtime, name=name)


def upload_amd_stack(distribution, version):
    for name in ("sample", "extra"):
        files = {
            f"{LIBDIR}/lib{name}.so.1": library(version, f"lib{name}.so.1"),
            "DEBIAN/triggers": b"activate-noawait ldconfig\n",
            f"usr/share/doc/lib{name}1/copyright": b"Public domain\n",
        }
        if name == "sample":
            files |= {f"{DATA}/TensileLibrary_lazy_{gpu}.dat": f"{gpu} {version}".encode() for gpu in GPUS}
        distribution.upload(f"lib{name}1", files, version, Source=name, Depends="libamdhip64-5", Multi_Arch="same")
        distribution.upload(f"lib{name}-dev", {}, version, Source=name, Depends=f"lib{name}1 (= {version})")


def run_repo(root, *options, **keywords):
    source = Distribution(root / "repository").line
    arguments = ["app", "cuda-app", "-o", root / "split", "--from", source, "--min-saving", "0", *options]
    return archsplit_json("repo", *arguments, **keywords)["sources_entry"].replace(str(root), "")


@pytest.fixture(scope="module")
def stack(shared):
    def make(into):
        distribution = Distribution(into / "repository")
        upload_amd_stack(distribution, "1.0-1")
        distribution.upload("app", Depends=", ".join(LIBRARIES))
        distribution.upload("libcudart13")
        for name, codes in (("cua", "sm_75 sm_86 sm_90"), ("cub", "sm_80 sm_89 compute_89")):
            files = {f"{LIBDIR}/lib{name}.so.1": build.cuda_library(codes, name=f"lib{name}.so.1")}
            distribution.upload(f"lib{name}1", files, Depends="libcudart13")
        distribution.upload("cuda-app", Depends="libcua1, libcub1")
        (into / "entry").write_text(run_repo(into))

    return shared("stack", make)


class Machine(System):
    """It has the distribution and the split repository among its sources."""

    def __init__(self, suite, root, stack):
        super().__init__(base_system(suite, "libamdhip64-5"), root)
        for directory in ("repository", "split"):
            shutil.copytree(stack / directory, root / directory, dirs_exist_ok=True)
        self.distribution = Distribution(root / "repository")
        self.add((stack / "entry").read_text())

    def add(self, entry):
        (self.root / "etc/apt/sources.list.d").mkdir(exist_ok=True)
        (self.root / "etc/apt/sources.list.d/archsplit.list").write_text(f"{entry}\n")
        self.publish()

    def plug_in(self, *gpus, others=None):
        shutil.rmtree(self.root / "sys", ignore_errors=True)
        files = CPU | (others or {})
        for node, gpu in enumerate(gpus, 1):
            files |= amd(node, 2 + node, 0x7000, GPUS[gpu])
        make_tree(self.root, files, name=None)

    def select(self, *arguments):
        self.apt("install", "archsplit-select")
        return self.run("archsplit-select", *arguments, input="\n")

    def expect(self, gpus, version):
        """`gpus` is None for the unsplit packages. Each GPU gets the fat library's code and its own data."""
        assert [self.families(name) for name in LIBRARIES] == [set(gpus or ())] * 2
        self.expect_working(GPUS if gpus is None else gpus, version)

    def expect_working(self, gpus, version):
        assert {self.versions(name)[name] for name in LIBRARIES} == {version}
        upstream = version.partition("archsplit")[0]
        for gpu in gpus:
            assert self.run("cat", f"/{DATA}/TensileLibrary_lazy_{gpu}.dat").stdout == f"{gpu} {upstream}"
        for gpu in list(gpus)[-1:]:
            assert self.hip_picks("libsample.so.1", gpu).picks == hip_picks("5.2", library(upstream), gpu).picks
        self.assert_intact("lib")
        assert " 0 not upgraded" in self.run("apt-get", "--simulate", "upgrade").stdout


@pytest.fixture(params=["bookworm", "trixie"])
def machine(request, stack, tmp_path):
    return Machine(request.param, tmp_path / "system", stack)


def test_two_gpus(machine):
    machine.plug_in("gfx908", "gfx1030")
    assert "Found: gfx908, gfx1030" in machine.select().stdout
    machine.apt("install", "app", "libsample-dev")
    machine.expect(["gfx908", "gfx1030"], "1.0-1archsplit1.1")
    assert "python" not in " ".join(machine.versions(""))


def test_a_gpu_added_later_and_one_taken_out(machine):
    machine.plug_in("gfx908")
    machine.select()
    machine.apt("install", "app")
    machine.expect(["gfx908"], "1.0-1archsplit1.1")
    machine.plug_in("gfx908", "gfx1030")
    hint = machine.hip_picks("libsample.so.1", "gfx908").stderr
    assert "no GPU code for gfx1030 is installed; run archsplit-select again" in hint

    assert "libsample1-gfx1030" in machine.run("archsplit-select", input="n\n", status=1).stdout
    machine.expect(["gfx908"], "1.0-1archsplit1.1")
    machine.select()
    machine.expect(["gfx908", "gfx1030"], "1.0-1archsplit1.1")
    machine.select("gfx900")
    machine.expect(["gfx900"], "1.0-1archsplit1.1")


def test_a_gpu_without_code_gets_no_family_and_is_told_so(machine):
    machine.plug_in(others=amd(1, 3, 0x7000, 90006))
    machine.select()
    machine.apt("install", "app")
    machine.expect([], "1.0-1archsplit1.1")
    assert "libsample1 has no code for gfx906" in machine.select().stdout
    said = machine.hip_picks("libsample.so.1", "gfx906", status=None).stderr
    assert "archsplit: libsample.so.1 has no code for gfx906 in any package\n" in said
    assert "select" not in said


def test_an_nvidia_stack(machine):
    machine.plug_in(others={path: text for path, text in RTX_4090.items() if path.startswith("sys/")})
    machine.select()
    machine.apt("install", "cuda-app", "app")
    assert [machine.families(name) for name in ("libcua1", "libcub1", "libsample1")] == [{"sm86"}, {"sm89"}, set()]
    machine.select("sm_90")
    machine.plug_in(others=nvidia(1, 0x2684, 0))
    said = machine.shell("LD_PRELOAD=libcua.so.1 /bin/true").stderr
    assert "no GPU code for sm_89 is installed; run archsplit-select again, to get libcua1-sm86" in said
    machine.select("sm_120")
    assert [machine.families(name) for name in ("libcua1", "libcub1")] == [set(), {"ptx"}]
    machine.assert_intact("lib")


def test_no_gpu(machine):
    machine.apt("install", "app", "archsplit-select")
    machine.expect(GPUS, "1.0-1archsplit1.1")
    assert "pass --none" in machine.run("archsplit-select", "--yes", status=2).stderr
    assert "pass --yes" in machine.run("archsplit-select", "--none", input="", status=2).stderr
    machine.run("archsplit-select", "--none", "--yes")
    machine.expect([], "1.0-1archsplit1.1")


def test_a_signed_repository(machine):
    with signing_key() as env:
        entry = run_repo(machine.root, "--sign-key", "owner@archsplit.invalid", env=env)
    assert "trusted" not in entry
    machine.add(entry)
    machine.select("gfx1030")
    machine.apt("install", "app")
    machine.expect(["gfx1030"], "1.0-1archsplit1.1")

    release = machine.root / "split/InRelease"
    release.write_text(release.read_text().replace("Label: archsplit", "Label: another"))
    machine.shell("rm -rf /var/lib/apt/lists/*; apt-get update", status=100)


@pytest.mark.parametrize("upgrade", ["apt-get upgrade", "apt full-upgrade"])
def test_a_security_update_before_and_after_the_owner_s_next_run(machine, upgrade):
    machine.select("gfx908")
    machine.apt("install", "app", "libsample-dev")
    upload_amd_stack(machine.distribution, SECURITY)
    machine.publish()
    machine.shell(f"{upgrade} -y")
    machine.expect_working(GPUS, SECURITY)

    run_repo(machine.root)
    machine.publish()
    machine.shell(f"{upgrade} -y")
    machine.expect(["gfx908"], f"{SECURITY}archsplit1.1")


def test_selecting_leaves_versions_and_marks_as_they_are(machine):
    machine.apt("install", "app", "libextra1-gfx900", "archsplit-select")
    upload_amd_stack(machine.distribution, SECURITY)
    machine.publish()
    machine.select("gfx908", "gfx1030")
    assert machine.versions("libsample1")["libsample1"] == "1.0-1archsplit1.1"
    # The metapackage stands for the family that was asked for by hand.
    assert machine.run("apt-mark", "showmanual", "^lib(sample|extra)").stdout == "libextra1-all\n"
    machine.apt("purge", "--autoremove", "app")
    assert (machine.versions("libsample"), machine.families("libextra1")) == ({}, {"gfx908", "gfx1030"})


def test_during_an_upgrade_the_loader_asks_for_no_package(machine):
    machine.plug_in("gfx908")
    machine.select()
    machine.apt("install", "app")
    upload_amd_stack(machine.distribution, SECURITY)
    run_repo(machine.root)
    common = f"/split/libsample1_{SECURITY}archsplit1.1_amd64.deb"

    def said():
        return machine.hip_picks("libsample.so.1", "gfx908", status=None).stderr

    machine.run("dpkg", "--unpack", common)
    assert "dpkg has not finished installing libsample1; start the program again" in said()
    machine.run("dpkg", "--force-depends", "--configure", "libsample1")
    assert "install libsample1-gfx908" in said()
    (machine.root / "var/lib/dpkg/updates/tmp.i").touch()
    assert "install libsample1-gfx908" not in said()


@pytest.mark.parametrize("has_selector", [True, False])
def test_packages_and_a_selector_of_the_first_release_upgrade(machine, tmp_path, has_selector):
    """That release split by family, and left data files at their own paths."""
    run("tar", "-xpf", ROOT / "tests/released/0.1.0.tar.xz", "--no-same-owner")
    old = [make_deb(tree) for tree in list((tmp_path / "split").iterdir())]
    edit_control(tmp_path / "original", "Version: 1.0-1", "Version: 1.0-2")
    machine.publish(*old)
    shutil.copy(ROOT / "tests/released/archsplit-only-gfx1030_0.1.0_all.deb", machine.root / "selector.deb")
    machine.apt("install", "libmade1", *(["/selector.deb"] if has_selector else []))
    assert machine.families("libmade1") == ({"gfx10"} if has_selector else set(stored.FAMILIES))

    for deb in old:
        (machine.root / "repository" / deb.name).unlink()
    machine.publish(make_deb(tmp_path / "original"))
    run_repo(machine.root, "libmade1")
    machine.publish()
    machine.apt("full-upgrade")
    machine.apt("autoremove")
    assert set(machine.versions("libmade1").values()) == {"1.0-2archsplit1.1"}
    assert machine.families("libmade1") == ({"gfx1030"} if has_selector else {"gfx900", "gfx1030", "sm80", "sm90"})
    machine.select("gfx900")
    assert machine.families("libmade1") == {"gfx900"}
    (data,) = (tmp_path / "original").rglob("*.dat")
    assert machine.run("cat", f"/{data.relative_to(tmp_path / 'original')}").stdout == data.read_text()
    machine.assert_intact("lib")


def test_a_repository_and_a_selector_of_0_2_0_are_carried_on(machine):
    """Its users have only its one line, and apt would refuse another Origin there."""
    run("tar", "-xpf", ROOT / "tests/released/0.2.0.tar.xz", "--no-same-owner")
    old = shutil.move("repo", machine.root / "old")
    vendor = Distribution(machine.root / "vendor", Origin="Vendor", Codename="stable")
    vendor.upload("sdk", Depends="libmade1 (= 1.0-1)")
    shutil.move(make_deb(Path("original")), vendor.directory)
    vendor.make_index()
    machine.add("")
    machine.use(vendor.line, f"deb [trusted=yes] file:{old} ./")
    machine.select("gfx900")
    machine.apt("install", "libmade1")
    machine.select("gfx900")
    assert machine.versions("archsplit-only") == {"archsplit-only-gfx900": "0.2.0"}

    archsplit_json("repo", "-o", old, "--from", vendor.line, "--config", "archsplit.toml")
    machine.update()
    machine.apt("upgrade")
    machine.pin("release o=Vendor", 600)
    assert "stable/vendor" in machine.select("gfx900").stdout
    machine.apt("install", "sdk")
    assert set(machine.versions("libmade1").values()) == {"1.0-1+archsplit1.2"}
    assert machine.run("apt-mark", "showmanual", "^libmade").stdout == "libmade1\n"

    edit_control(Path("original"), "Version: 1.0-1", "Version: 1.0-2")
    shutil.move(make_deb(Path("original")), vendor.directory / "next.deb")
    vendor.upload("sdk", version="2", Depends="libmade1 (= 1.0-2)")
    archsplit_json("repo", "-o", old)
    machine.update()
    machine.apt("upgrade")
    assert set(machine.versions("libmade1").values()) == {"1.0-2archsplit1.1"}
    assert machine.families("libmade1") == {"gfx900"}
    machine.assert_intact("lib")
