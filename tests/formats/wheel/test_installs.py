"""Split wheels under the real pip and uv."""

import functools
import http.server
import shutil
import sys
import threading
from pathlib import Path

import pytest

from tests.loader.test_execution import SAMPLE_COUNT, sample_numbers
from tests.support import build, linking, stored
from tests.support.loading import bundles, execute, fake_sysfs, hip_compute, load, only
from tests.support.shell import archsplit, run
from tests.support.wheels import INSTALLERS, TOOLS, Environment, contents_of, make_wheel, wheel_named

FAMILIES = ("gfx9", "gfx10", "gfx11")
OPEN = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"


def sample(*flags):
    return build.hip_library("gfx900 gfx90a gfx1030 gfx1100", None, *flags)


@pytest.fixture(scope="session")
def stack(shared):
    """app needs top, which needs base through an extra of a wheel that is only passed on."""

    def make(into):
        library, fat = linking.host(), into / "fat"
        make_wheel(fat, "app", {"app.py": b""}, tag="py3-none-any", fields=["Requires-Dist: top==1.0"], pure=True)
        needs = ['Requires-Dist: Glue[with_base]; platform_system == "Linux"', "License: MIT"]
        files = {"top/__init__.py": b"", "top/lib/libsample.so.1": sample(), "top-1.0.dist-info/LICENSE": b"Free."}
        make_wheel(fat, "top", files, fields=needs)
        glue = ["Provides-Extra: with_base", 'Requires-Dist: base>=2; extra == "with_base"']
        make_wheel(fat, "glue", {}, tag="py3-none-any", fields=glue, pure=True)
        make_wheel(fat, "base", {"base/libsample.so.1": library}, "2.0+rocm7", pure=True)
        archsplit("split", fat, "-o", into / "out")

    return shared("wheel-stack", make)


def families_in(environment):
    """By the packs that are there, whichever wheel has brought them."""
    packs = environment.site.glob("archsplit/*/*.pack")
    return {f"{(pack.parent / 'packages').read_text().split()[3]}-{pack.stem}" for pack in packs}


def opened(library):
    """By the run path alone."""
    return bundles(load(library, env={"LD_LIBRARY_PATH": ""}))


@pytest.mark.parametrize("installer", INSTALLERS)
def test_one_place_installs_one_gpu_of_a_whole_stack(stack, installer):
    environment = Environment("env", installer).install("--find-links", stack / "out/gfx1030", "app")
    assert environment.projects == {"app", "top", "glue", "base"}
    assert families_in(environment) == {"top-gfx10", "base-gfx10"}
    environment.assert_sound()
    top, base = environment.site / "top/lib/libsample.so.1", environment.site / "base/libsample.so.1"
    fat = bundles(load(linking.host()))
    assert opened(base) == only(fat, "gfx1030")
    assert hip_compute("5.2", "sample", top, SAMPLE_COUNT, with_loader=False).numbers == sample_numbers()
    archsplit("check", environment.root, "--gpu", "gfx1030")
    archsplit("check", environment.root, "--gpu", "gfx900", status=1)

    environment.install("--find-links", stack / "out/gfx1030", "top[gfx900]")
    assert families_in(environment) == {"top-gfx10", "base-gfx10", "top-gfx9", "base-gfx9"}
    environment.uninstall("top")
    assert not (environment.site / "top").exists()
    environment.uninstall("top-gfx9")
    assert opened(base) == only(fat, "gfx900", "gfx1030")
    environment.assert_uninstalls()


@pytest.mark.parametrize("installer", INSTALLERS[:2])
def test_the_original_name_installs_everything(stack, installer):
    environment = Environment("env", installer).install("--find-links", stack / "out", "top==1.0")
    assert families_in(environment) == {*(f"top-{name}" for name in FAMILIES), "base-gfx8", "base-gfx9", "base-gfx10"}
    assert opened(environment.site / "base/libsample.so.1") == bundles(load(linking.host()))


@pytest.fixture
def server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(403)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("installer", INSTALLERS[:2])
def test_a_served_place_wins_over_an_index_with_the_fat_wheels(stack, server, installer):
    shutil.copytree(stack / "out", "static", symlinks=True)
    for wheel in (stack / "fat").iterdir():
        (page := Path("simple", wheel.name.partition("-")[0])).mkdir(parents=True)
        shutil.copy(wheel, page)
        (page / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel.name}">{wheel.name}</a>')
    places = ["--find-links", f"{server}/static/", "--find-links", f"{server}/static/gfx1100/"]
    environment = Environment("env", installer).install(*places, "app", index=f"{server}/simple")
    # base has nothing for that GPU.
    assert families_in(environment) == {"top-gfx11"}
    assert environment.run(OPEN, environment.site / "base/libsample.so.1").stderr == ""


@pytest.mark.parametrize("installer", INSTALLERS[:2])
@pytest.mark.parametrize(
    ("extra", "families"), [("sm_90", {"sm90"}), ("sm90,gfx9", {"sm90", "gfx9"}), ("all-gpus", stored.FAMILIES)]
)
def test_spellings_of_extras(installer, extra, families):
    archsplit("split", make_wheel("fat", "made", {"made/lib.so": stored.library()}), "-o", "out", "--no-loader")
    environment = Environment("env", installer).install("--find-links", "out/sm_80", f"made[{extra}]")
    assert environment.projects == {"made", *(f"made-{name}" for name in families)} - {"made-sm80"}


def test_the_hint_is_a_pip_command_that_works(stack, tmp_path):
    place, machine = ["--find-links", stack / "out/gfx900"], {"ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", 100300)}
    environment = Environment("env").install(*place, "base")
    library = environment.site / "base/libsample.so.1"
    hint = environment.run(OPEN, library, env=machine).stderr
    assert "no GPU code for gfx1030 is installed; run pip install 'base[gfx1030]==2.0+rocm7' with the" in hint
    assert environment.install(*place, hint.split("'")[1]).run(OPEN, library, env=machine).stderr == ""


@pytest.mark.parametrize("installer", INSTALLERS)
def test_every_part_of_a_wheel(installer):
    library, program = linking.host(), linking.host("pie")
    parts = ["top.so", "a/b/we:ird$x.so", "x-1.0.data/platlib/p/lib.so", "x-1.0.data/data/lib/libd.so"]
    data = {
        f"x-1.0.data/data/share/rocblas/library/TensileLibrary_a_{gpu}.dat": gpu.encode()
        for gpu in ("gfx900", "gfx1030")
    }
    fat = make_wheel(
        "fat", "x", {**dict.fromkeys(parts, library), "x/tool": program, "x-1.0.data/scripts/tool": program, **data}
    )
    result = archsplit("split", fat, "-o", "out")
    assert "it is among a wheel's scripts" in result.stdout
    archsplit("verify", fat, "out")
    environment = Environment("env", installer).install("--find-links", "out/gfx1030", "x")
    expected = only(bundles(load(library)), "gfx1030")
    for path in (*parts[:2], "p/lib.so", "../../libd.so"):
        assert opened(environment.site / path) == expected
    assert bundles(execute(environment.site / "x/tool", env={"LD_LIBRARY_PATH": ""})) == expected
    assert bundles(execute(environment.root / "bin/tool", env={"LD_LIBRARY_PATH": ""})) == bundles(load(library))
    assert [path.name for path in environment.root.glob("share/rocblas/library/*")] == ["TensileLibrary_a_gfx1030.dat"]


@pytest.mark.parametrize(
    ("linker", "arch", "old"),
    [
        ("bfd", "amd64", "RPATH"),
        ("lld", "amd64", "RUNPATH"),
        ("lld", "amd64", None),
        ("lld", "arm64", None),
        ("bfd", "arm64", ""),
    ],
)
def test_the_run_path_is_added_to(tmp_path, linker, arch, old):
    """lld leaves no spare entry. An empty run path must not become one with an empty part, the current directory."""
    objects = [build.hip_object(name, linking.TARGETS, "-DTABLE_SIZE=16384", arch=arch) for name in ("scale", "offset")]
    path = "/old" if old else ""
    flags = [] if old is None else [f"-Wl,-rpath={path},--{'dis' if old == 'RPATH' else 'en'}able-new-dtags"]
    runtime = ["-Wl,--no-as-needed", build.mock_runtime(arch)]
    library = build.link(*objects, *linking.linker_options(linker, arch), *flags, *runtime, arch=arch)
    fat = make_wheel(
        "fat", "x", {"x/lib.so": library}, tag=f"py3-none-manylinux_2_28_{build.TRIPLETS[arch].partition('-')[0]}"
    )
    archsplit("split", fat, "-o", "out")
    archsplit("verify", fat, "out")
    for wheel in Path("out").glob("*.whl"):
        shutil.unpack_archive(wheel, "site", "zip")
    (packs,) = Path("site/archsplit").glob("*/")
    (line,) = [line for line in run("readelf", "-d", "site/x/lib.so").stdout.splitlines() if "PATH)" in line]
    assert f"({'RPATH' if old is None else old or 'RUNPATH'})" in line
    assert line.endswith(f"[{path and path + ':'}$ORIGIN/../archsplit/{packs.name}]")
    search = {"LD_LIBRARY_PATH": build.mock_runtime(arch).parent}
    assert bundles(load(tmp_path / "site/x/lib.so", arch=arch, env=search)) == bundles(
        load(library, arch=arch, env=search)
    )


def test_the_ecosystem_s_tools_accept_the_output(stack):
    wheels = sorted({*(stack / "out").glob("*.whl"), wheel_named(stack / "out/gfx1030", "top")})
    run(TOOLS / "twine", "check", "--strict", *wheels)
    for wheel in wheels:
        run(TOOLS / "wheel", "unpack", wheel)
    assert contents_of(wheel_named(stack / "out", "top_gfx9"))["top_gfx9-1.0+archsplit1.dist-info/LICENSE"] == b"Free."


def test_the_loader_fits_the_tag():
    """The library asks nothing of glibc, so what auditwheel finds is the loader's."""
    fat = make_wheel("fat", "made", {"made/lib.so": stored.library()}, tag="py3-none-manylinux2010_x86_64")
    assert "is now for py3-none-manylinux_2_17_x86_64" in archsplit("split", fat, "-o", "out").stderr
    archsplit("verify", fat, "out")
    common = wheel_named("out", "made")
    assert common.name == "made-1.0-0archsplit-py3-none-manylinux_2_17_x86_64.whl"
    (loader,) = [content for path, content in contents_of(common).items() if path.endswith("libarchsplit.so.1")]
    shown = run(sys.executable, "-m", "auditwheel", "show", make_wheel(".", "loader", {"loader/lib.so": loader})).stdout
    assert 'platform tag: "manylinux_2_17_x86_64"' in " ".join(shown.split())

    newer = {"CC": "gcc -Wl,-z,pack-relative-relocs -Wl,-u,getrandom -Wl,-u,gettid"}
    assert "this compiler's loader needs glibc 2.3" in archsplit("split", fat, "--dry-run", env=newer, status=2).stderr


def test_builds_merge_and_a_gpu_is_added():
    builds = [make_wheel(gpu, "x", {"x/lib.so": build.hip_library(gpu)}) for gpu in ("gfx900", "gfx1030")]
    for each in builds:
        make_wheel(each.parent, "pure", {"pure.py": b""}, tag="py3-none-any")
    archsplit("merge", "gfx900", "gfx1030", "-o", "merged")
    archsplit("split", builds[0], "-o", "first")
    archsplit("merge", "first", builds[1], "-o", "added")
    archsplit("verify", "gfx1030", "merged")
    archsplit("verify", builds[1], "first", "added")
    for name, arguments in {
        "a": ["-f", "merged/gfx1030", "x", "pure"],
        "b": ["-f", "first", "x", *Path("added").iterdir()],
    }.items():
        library = Environment(name, "uv-hardlink").install(*arguments).site / "x/lib.so"
        assert hip_compute("5.2", "sample", library, SAMPLE_COUNT, with_loader=False).numbers == sample_numbers()
