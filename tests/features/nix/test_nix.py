"""The overlay in nix/, built by real Nix on a stand-in for nixpkgs."""

import re
import sys
import tempfile
from pathlib import Path

import pytest

from tests.loader.test_execution import SAMPLE_COUNT, sample_numbers
from tests.support import build
from tests.support.judges import counts, extracted
from tests.support.loading import NO_GPUS, fake_sysfs, hip_compute, hip_picks
from tests.support.shell import archsplit, run

HERE = Path(__file__).parent
OPTIONS = ["--option", "sandbox", "false", "--option", "build-users-group", "", "--option", "substituters", ""]


class Nix:
    """With a store of its own."""

    def __init__(self, root):
        places = {"STORE": "store", "STATE": "state", "LOG": "log", "CONF": "conf"}
        self.env = {f"NIX_{name}_DIR": root / place for name, place in places.items()} | {"NIX_REMOTE": ""}

    def run(self, expression, **options):
        pkgs = f'import {HERE}/pkgs.nix {{ python = "{sys.executable}"; }}'
        whole = f"with import {HERE}/packages.nix {{ pkgs = {pkgs}; }}; {expression}"
        return run("nix-build", "--no-out-link", *OPTIONS, "--expr", whole, env=self.env, **options)

    def build(self, expression):
        return Path(self.run(expression).stdout.strip())

    def outputs(self, expression, *names):
        return [self.build(f"({expression}).{name}") for name in names]

    def failure(self, expression):
        result = self.run(expression, status=None)
        assert result.returncode
        assert "Traceback" not in result.stderr
        return result.stderr

    def closure(self, path):
        return set(map(Path, run("nix-store", "-qR", *OPTIONS, path, env=self.env).stdout.split()))


@pytest.fixture(scope="module")
def nix(tmp_path_factory):
    root = tmp_path_factory.mktemp("nix")
    yield Nix(root)
    run("chmod", "-R", "u+w", root)


WHOLE = 'changed { dontArchsplit = true; outputs = [ "out" "dev" ]; }'


def code_of(*outputs):
    """Of all of them in one tree, as a profile has them."""
    profile = tempfile.mkdtemp(dir=".")
    run("cp", "-r", "--no-preserve=mode", *(f"{output}/." for output in outputs), profile)
    return extracted(profile)


def data_files_of(consumer, **options):
    """Those that the library finds, two dependents down. It gets a stand-in for the HIP runtime."""
    program = f"""
import ctypes, pathlib
ctypes.CDLL("{build.mock_runtime()}", ctypes.RTLD_GLOBAL)
data = ctypes.CDLL("{consumer}/lib/libconsumer.so").data
data.restype = ctypes.c_char_p
print(*sorted(file.read_text() for file in pathlib.Path(data().decode()).glob("*")), sep="", end="")
"""
    return run(sys.executable, "-c", program, **options)


def test_the_hook_splits(nix):
    out, gfx9, gfx10 = nix.outputs("sample", "out", "gfx9", "gfx10")
    whole = nix.build(WHOLE)
    assert code_of(out, gfx9, gfx10) == extracted(whole)
    assert (out / "lib/libsample.so.1").stat().st_size < (whole / "lib/libsample.so.1").stat().st_size
    assert not nix.closure(out) & {gfx9, gfx10}
    assert [path.name for path in (gfx10 / "lib/rocblas/library").iterdir()] == ["TensileLibrary_lazy_gfx1030.dat"]
    assert {path.name for path in out.iterdir()} == {"lib"}


@pytest.mark.parametrize("library", ["sample", "merge (pieces { shards = 2; } sample)"])
def test_a_consumer_of_one_family(nix, library):
    consumer = nix.build(f'withFamilies [ "gfx10" ] (consumerOf ({library}))')
    out, gfx9, gfx10 = nix.outputs(library, "out", "gfx9", "gfx10")
    closure = nix.closure(consumer)
    assert closure & {out, gfx9, gfx10} == {gfx10}
    assert sorted(path.name[33:] for path in closure) == ["consumer", "middle", "sample-1.0", "sample-1.0-gfx10"]
    computed = hip_compute("5.2", "sample", consumer / "lib/libconsumer.so", SAMPLE_COUNT, with_loader=False)
    assert computed.numbers == sample_numbers()
    assert data_files_of(consumer, env=NO_GPUS).stdout == "data for gfx1030\n"


@pytest.mark.parametrize(
    "expression",
    [
        'withFamilies [ "gfx10" ] (withPackages (userOf (moduleOn sample)))',
        'withPackages (withFamilies [ "gfx10" ] (userOf (moduleOn sample)))',
    ],
)
def test_it_reaches_through_joined_trees_and_python_s_modules(nix, expression):
    environment = nix.build(expression)
    out, gfx10 = nix.outputs("sample", "out", "gfx10")
    assert nix.closure(environment) & {out, gfx10} == {gfx10}
    toolkit = environment / "toolkit"
    assert data_files_of(toolkit, env=NO_GPUS).stdout == "data for gfx1030\n"
    assert (toolkit / "lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat").is_file()
    assert len(hip_picks("5.2", toolkit / "lib/libsample.so.1", "gfx1030", with_loader=False).picks) == 2


def test_a_package_of_mere_links_opens_the_library(nix):
    script = "mkdir -p $out/lib/driver && ln -s ${sample}/lib/libsample.so.1 $out/lib/driver/libother.so"
    links = nix.build(f'withFamilies [ "gfx10" ] (runCommand "links" {{ buildInputs = [ sample ]; }} "{script}")')
    assert len(hip_picks("5.2", links / "lib/driver/libother.so", "gfx1030", with_loader=False).picks) == 2


def test_a_join_of_a_join_has_the_data_files(nix):
    joined = 'symlinkJoin { name = "outer"; paths = [ (symlinkJoin { name = "inner"; paths = [ sample ]; }) ]; }'
    tree = nix.build(f'withFamilies [ "gfx10" ] ({joined})')
    assert (tree / "lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat").is_file()


def test_it_never_gives_a_package_that_leads_to_a_library_without_code(nix):
    hidden = 'runCommand "app" { buildInputs = [ sample ]; } "echo ${middleOn sample} > $out"'
    said = nix.failure(f'withFamilies [ "gfx10" ] ({hidden})')
    assert re.search(rf"-app -> \S+-middle -> {nix.build('sample')}\n", said)

    other = f'prebuilt {build.hip_library("gfx900")} {{ outputs = [ "out" "gfx9" ]; }}'
    both = f'runCommand "app" {{ buildInputs = [ ({other}) sample ]; }} "echo $buildInputs > $out"'
    assert "-prebuilt has no GPU code" in nix.failure(f'withFamilies [ "gfx10" ] ({both})')
    assert nix.build(f'withFamilies {{ families = [ "gfx10" ]; allowEmpty = [ "prebuilt" ]; }} ({both})').is_file()


def test_a_library_opens_through_a_link_in_another_output(nix):
    headers = nix.build('withFamilies [ "gfx10" ] sample.dev')
    assert len(hip_picks("5.2", headers / "lib/libsample.so", "gfx1030", with_loader=False).picks) == 2


def test_without_a_list_the_gpus_with_code_are_checked(nix):
    uneven = build.hip_library("gfx900 gfx1030", "gfx900")
    assert "gfx1030" in nix.failure(f'prebuilt {uneven} {{ outputs = [ "out" "gfx9" ]; gpuTargets = [ ]; }}')


def test_pieces_with_separate_debug_files(nix):
    package = 'merge (pieces { gpus = [ "gfx1030" ]; } (changed { separateDebugInfo = true; }))'
    assert (nix.build(f"({package}).debug") / "lib/debug").is_dir()


def test_two_families_and_a_chosen_output(nix):
    both = nix.build('withFamilies [ "gfx10" "gfx9" ] sample')
    whole = nix.build(WHOLE)
    assert (both / "lib/libalias.so").resolve() == both / "lib/libsample.so.1"
    picks = [hip_picks("5.2", each / "lib/libsample.so.1", "gfx900", with_loader=False).picks for each in (both, whole)]
    assert len(picks[0]) == len(picks[1]) == 2
    assert (nix.build('withFamilies [ "gfx10" ] sample.dev') / "include/minimal_hip.h").is_file()


def test_the_loader_says_how_to_get_a_family(nix, tmp_path):
    consumer = nix.build("consumerOf sample")
    told = data_files_of(consumer, env={"ARCHSPLIT_SYSFS": fake_sysfs(tmp_path / "sys", 100300)}).stderr
    assert "no GPU code for gfx1030 is installed; call archsplitTools.withFamilies with gfx10\n" in told
    told = data_files_of(consumer, env=NO_GPUS).stderr
    assert "call archsplitTools.withFamilies with your GPU's one of: gfx9 gfx10\n" in told


def test_pieces_merge_to_the_whole(nix):
    merged = nix.outputs("merge (pieces { shards = 2; } sample)", "out", "gfx9", "gfx10")
    assert counts(code_of(*merged)) == counts(extracted(nix.build(WHOLE)))
    pieces = set(map(Path, nix.run("pieces { shards = 2; } sample").stdout.split()))
    assert len(pieces) == 4
    assert not pieces & set().union(*map(nix.closure, merged))


def test_pieces_that_skip_the_others_sources(nix):
    static = """changed { configurePhase = "sed -i s/SHARED/STATIC/ cmake/CMakeLists.txt\\n" + sample.configurePhase;
        installPhase = "cmake --install build; mkdir $dev"; outputs = [ "out" "dev" ]; }"""
    pieces = f'pieces {{ shards = 2; skipOthers = true; balance = "compile_commands.json"; }} ({static})'
    shares = [counts(extracted(Path(piece, "lib/libsample.a"))).total() for piece in nix.run(pieces).stdout.split()]
    assert shares == [1, 1, 1, 1]
    assert counts(extracted(nix.build(f"merge ({pieces})"))) == {"gfx900": 2, "gfx1030": 2}


def test_the_pieces_of_one_gpu_merge(nix):
    merged = nix.outputs('merge (pieces { gpus = [ "gfx1030" ]; shards = 2; } sample)', "out", "gfx10")
    archsplit(
        "check",
        *merged,
        "--gpu",
        "gfx1030",
    )
    archsplit("check", *merged, "--gpu", "gfx900", status=1)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ('changed { gpuTargets = [ "gfx900" "gfx1100" ]; }', "gfx1100"),
        ('changed { gpuTargets = [ "gfx900" ]; archsplitCheckFlags = [ "--exact" ]; }', "nobody asked for gfx1030"),
        ('withFamilies [ "gfx1030" ] (consumerOf sample)', "consumer has no family gfx1030; it has gfx9 gfx10"),
        (f'withFamilies [ "gfx10" ] ({WHOLE})', "nor any of its inputs has an output for a GPU family"),
        ("pieces { } (changed { gpuTargets = [ ]; })", "has neither gpuTargets nor cudaCapabilities"),
    ],
)
def test_what_fails_the_build(nix, expression, cause):
    assert cause in nix.failure(expression)


def test_a_missing_piece(nix):
    """Either shard may own every source, and then needs no other."""
    logs = [
        nix.run(f"merge [ (builtins.elemAt (pieces {{ shards = 2; }} sample) {index}) ]", status=None).stderr
        for index in (0, 1)
    ]
    assert "the shard 2/2 for gfx900 is missing" in logs[0] or "the shard 1/2 for gfx900 is missing" in logs[1]


def test_cuda_capabilities(nix):
    library = build.cuda_library("sm_80 sm_90")
    package = f'prebuilt {library} {{ outputs = [ "out" "lib" "sm80" "sm90" ]; cudaCapabilities = [ %s ]; }}'
    assert code_of(*nix.outputs(package % '"8.0" "9.0"', "lib", "sm80", "sm90")) == extracted(library)
    assert "sm_75" in nix.failure(package % '"7.5" "9.0"')


def test_outputs_and_families_that_do_not_match(nix):
    library = build.hip_library("gfx900 gfx1030")
    package = f'prebuilt {library} {{ outputs = [ "out" "gfx10" "gfx11" ]; }}'
    log = nix.run(package).stderr
    assert 'the code for gfx9 stays in out; to split it off, add "gfx9" to outputs' in log
    assert "prebuilt has no code for gfx11, so that output is empty" in log
    assert "each that has any code must be covered" in log
    assert "\r" not in log
    assert "\x1b[?25" not in log
    out, gfx10 = nix.outputs(package, "out", "gfx10")
    assert code_of(out, gfx10) == extracted(library)
    assert len(hip_picks("5.2", out / "lib/libsample.so.1", "gfx900", with_loader=False).picks) == 2
