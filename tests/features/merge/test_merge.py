"""Merging builds for different GPUs, adding one later, and the launcher that prepares them."""

import re
import shutil
import sys

import pytest

from splitter.base.errors import BadInputError
from splitter.base.span import Span
from splitter.elf.host import read_host
from splitter.sameness.compare import first_difference
from tests.support import build, formats
from tests.support.hosts import library_around
from tests.support.judges import extracted
from tests.support.loading import bundles, families_of, hip_picks, install, load, load_cuda
from tests.support.packages import control_of, deb_named, make_deb, make_tree, snapshot
from tests.support.roots import System, base_system
from tests.support.shell import ARCHSPLIT, LIBDIR, archsplit, archsplit_json, run

LIBRARY, ROCBLAS = f"{LIBDIR}/libsample.so.1", f"{LIBDIR}/rocblas/library"
GPUS = {"gfx900": "gfx900:xnack-", "gfx1030": "gfx1030"}
HIP = ["-xhip", "-nogpuinc", "-fhip-new-launch-api", "-fPIC", "-O2", "-mcode-object-version=4"]


def merged(output, *builds):
    archsplit("merge", *builds, "-o", output, "--format", "tree", "--no-loader")
    for each in builds:
        archsplit_json("verify", each, output)
    return output


def refusal(tmp_path, *builds):
    message = archsplit("merge", *builds, "-o", "refused", status=2).stderr
    assert not list(tmp_path.glob("refused")) + list(tmp_path.glob(".archsplit*"))
    return message


def ordinary(target, *flags, link=(), order=("scale", "offset")):
    """The two targets' code differs in size by pages, so every address after it does too."""
    size = f"-DTABLE_SIZE={2048 if target == 'gfx900' else 9000}"
    return build.link(*(build.hip_object(name, target, size, *flags) for name in order), *link)


def entries(fatbins):
    return [sorted(formats.fatbin_entries(container)) for container in fatbins]


def launched(gpus, *command, **options):
    return archsplit("compile", "--gpu", gpus, "--", *command, **options)


@pytest.mark.parametrize("link", [[], ["-Wl,-z,pack-relative-relocs,-z,now,--hash-style=both"], ["-s"]])
@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_ordinary_builds(tmp_path, flags, link):
    builds = {target: ordinary(target, *flags, link=link) for target in GPUS}
    assert len({formats.section_place(path, ".data")[0] for path in builds.values()}) == 2
    trees = merged(tmp_path / "out", *builds.values())
    own = {target: hip_picks("5.2", builds[target], gpu).picks for target, gpu in GPUS.items()}
    for family, target in (("gfx9", "gfx900"), ("gfx10", "gfx1030")):
        assert hip_picks("5.2", install(trees, tmp_path / "root", [family]), GPUS[target]).picks == own[target]
    both = install(trees, tmp_path / "root")
    assert hip_picks("5.2", both, ",".join(GPUS.values())).picks == sorted(own["gfx900"] + own["gfx1030"])
    assert load(both).stdout == "42\n"


def test_merged_output_is_checked_but_not_joined(tmp_path):
    builds = [ordinary(target, "--offload-compress") for target in GPUS]
    trees = merged(tmp_path / "out", *builds)
    assert snapshot(trees) == snapshot(merged(tmp_path / "reversed", *reversed(builds)))
    assert bundles(load(install(trees, tmp_path / "root"))) == [
        a | b for a, b in zip(*map(bundles, map(load, builds)), strict=True)
    ]
    assert archsplit_json("check", trees)["gpus"] == list(GPUS)
    assert "merged" in archsplit("join", trees, "-o", "back", status=2).stderr
    for stranger in (
        ordinary("gfx1100", "--offload-compress"),
        ordinary("gfx900", "--offload-compress", "-DANSWER=43"),
    ):
        archsplit("verify", stranger, trees, status=1)
    formats.flip_byte(next(trees.rglob("gfx10.pack")), 3000)
    assert "gfx10.pack" in archsplit("verify", builds[0], trees, status=1).stdout


def test_bare_libraries_under_any_names(tmp_path):
    builds = [shutil.copy(ordinary(target), f"{target}.so") for target in (*GPUS, "gfx1031")]
    trees = merged(tmp_path / "out", *builds[:2])
    archsplit("merge", trees, builds[2], "-o", "added", "--format", "tree")
    archsplit("verify", builds[2], trees, "added")
    shutil.move("added/libsample1-gfx1031", trees)
    library = install(trees, tmp_path / "root")
    assert (library.name, [len(bundle) for bundle in bundles(load(library))]) == ("libsample.so.1", [3, 3])


def test_a_data_file_with_host_code_is_never_merged(tmp_path):
    trees = [make_tree(tmp_path / target, {f"{LIBDIR}/libMIOpenCK_gfx900.so": ordinary(target)}) for target in GPUS]
    assert "passed on whole" in refusal(tmp_path, *trees)


def test_a_changed_host_constant_is_refused_with_its_place(tmp_path):
    message = refusal(tmp_path, ordinary("gfx900"), ordinary("gfx1030", "-DANSWER=43"))
    assert re.search(r"\.text\+0x\w+, in sample_answer, differs", message)
    assert "archsplit compile" in message


def test_a_constant_that_differs_by_the_shift_is_refused(tmp_path):
    first = ordinary("gfx900", "-DANSWER=1")
    shift = (
        formats.section_place(ordinary("gfx1030", "-DANSWER=1"), ".data")[0] - formats.section_place(first, ".data")[0]
    )
    assert "sample_answer" in refusal(tmp_path, first, ordinary("gfx1030", f"-DANSWER={1 + shift}"))


def test_every_changed_host_byte_is_noticed(tmp_path):

    first, second = read_host(Span.of_file(ordinary("gfx900"))), ordinary("gfx1030")
    data = second.read_bytes()
    assert first_difference(first, read_host(Span.of_bytes(data))) is None
    for name in (".plt", ".text", ".rodata", ".eh_frame_hdr", ".eh_frame", ".gcc_except_table", ".data", ".rela.plt"):
        _, offset, size = formats.section_place(second, name)
        for at in range(offset, offset + size, 3):
            try:
                changed = read_host(Span.of_bytes(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]))
            except BadInputError:
                continue
            assert first_difference(first, changed), f"{name}+{at - offset:#x}"


def test_other_real_differences_are_refused(tmp_path):
    first = ordinary("gfx900")
    assert "not the same" in refusal(tmp_path, first, ordinary("gfx1030", order=("offset", "scale")))
    source = (build.SAMPLES / "hip/offset.hip").read_text().replace("unsigned amount", "unsigned long amount")
    (tmp_path / "offset.hip").write_text(source)
    run(*build.clang(), *HIP, f"-I{build.SAMPLES}/hip", "--offload-arch=gfx1030", "-c", "offset.hip")
    assert "not the same" in refusal(
        tmp_path, first, build.link(build.hip_object("scale", "gfx1030"), tmp_path / "offset.o")
    )
    assert "different gfx900 code" in refusal(
        tmp_path, first, build.hip_library("gfx900 gfx1030", None, "-DTABLE_SIZE=7")
    )
    assert "with and without" in refusal(tmp_path, ordinary("gfx90a"), ordinary("gfx90a:xnack-"))
    assert "same formats" in refusal(tmp_path, first, ordinary("gfx1030", "--offload-compress"))
    lld = ["-B/usr/lib/llvm-19/bin", "-fuse-ld=lld"]
    assert "as lld places it" in refusal(tmp_path, *(ordinary(target, link=lld) for target in GPUS))


def test_packages_with_data_files(tmp_path):
    def package(target, fallback):
        files = {
            LIBRARY: ordinary(target),
            f"{ROCBLAS}/TensileLibrary_fallback.dat": fallback,
            f"{ROCBLAS}/TensileLibrary_{target}.dat": b"own",
        }
        return make_deb(make_tree(tmp_path / target / fallback.decode(), files, X_ROCm_GPU_Architecture=target))

    assert f"differ in {ROCBLAS}/TensileLibrary_fallback.dat" in refusal(
        tmp_path, package("gfx900", b"a"), package("gfx1030", b"b")
    )
    trees = merged(tmp_path / "out", package("gfx900", b"c"), package("gfx1030", b"c"))
    assert [path.relative_to(trees).parts[0] for path in trees.rglob("*_fallback.dat")] == ["libsample1"]
    assert [path.name for path in (trees / "libsample1-gfx10").rglob("*.dat")] == ["TensileLibrary_gfx1030.dat"]
    assert control_of(trees / "libsample1")["X-ROCm-GPU-Architecture"] == "gfx900 gfx1030"
    archsplit("check", trees)


def test_cmake_macros_need_the_launcher(tmp_path):
    def cmake(name, targets, gpus=None):
        launcher = ";".join([*ARCHSPLIT, "compile", "--gpu", gpus or "", "--"])
        options = [f"-DCMAKE_CXX_{tool}_LAUNCHER={launcher}" for tool in ("COMPILER", "LINKER") if gpus]
        flags = "-DCMAKE_CXX_FLAGS=-O2 -B/usr/lib/llvm-19/bin"
        run(
            "cmake",
            "-S",
            build.SAMPLES / "cmake",
            "-B",
            name,
            "-DCMAKE_CXX_COMPILER=clang++-19",
            flags,
            f"-DGPU_TARGETS={targets}",
            *options,
        )
        run("cmake", "--build", name)
        return tmp_path / name / "libsample.so.1"

    assert "sample_answer" in refusal(tmp_path, *(cmake(f"plain-{target}", target) for target in GPUS))
    builds = [cmake(target, "gfx900;gfx1030", target) for target in GPUS]
    assert archsplit("inspect", builds[1], "--targets").stdout == "gfx1030\n"
    # Prepared builds are compared exactly, with no disassembler.
    without_capstone = "import sys; sys.modules['capstone'] = None; from splitter.cli.main import main; main()"
    run(sys.executable, "-c", without_capstone, "merge", *builds, "-o", "out", "--format", "tree", "--no-loader")
    result = load(install(tmp_path / "out", tmp_path / "root"))
    assert (result.stdout, bundles(result)) == (
        "1030\n",
        bundles(load(cmake("both", "gfx900;gfx1030", "gfx900,gfx1030"))),
    )


@pytest.mark.corpus
def test_thrust_needs_the_launcher(tmp_path):
    """Compiling Thrust for it takes minutes."""

    def nvcc(name, codes, gpus=None):
        (tmp_path / name).mkdir()
        (tmp_path / "options").write_text(" ".join(build.gencode(codes)))
        sources = [build.SAMPLES / "cuda/thrust.cu", build.SAMPLES / "cuda/offset.cu"]
        command = [
            build.CUDA / "bin/nvcc",
            f"-L{build.CUDA}/lib",
            "-shared",
            "-Xcompiler=-fPIC",
            "--options-file",
            "options",
        ]
        run(
            *([*ARCHSPLIT, "compile", "--gpu", gpus, "--"] if gpus else []),
            *command,
            *sources,
            "-o",
            f"{name}/libsum.so",
        )
        return tmp_path / name / "libsum.so"

    assert "not the same" in refusal(tmp_path, nvcc("a", "sm_80"), nvcc("b", "sm_90"))
    trees = merged(tmp_path / "out", nvcc("c", "sm_80 sm_90", "8.0"), nvcc("d", "sm_80 sm_90", "9.0"))
    assert families_of(trees) == {"sm80", "sm90"}
    # The first container is nvlink's stub. It has no code, but records the command that made it.
    ours, theirs = load_cuda(install(trees, tmp_path / "root")), load_cuda(nvcc("e", "sm_80 sm_90", "8.0,9.0"))
    assert ours.containers[1:] == theirs.containers[1:] != []


def test_ordinary_cuda_builds(tmp_path):
    builds = [build.cuda_library(code) for code in ("sm_80", "sm_90 compute_90")]
    together = load_cuda(install(merged(tmp_path / "out", *builds), tmp_path / "root")).containers
    assert entries(together) == entries(load_cuda(build.cuda_library("sm_80 sm_90 compute_90")).containers)


@pytest.mark.parametrize("compiler", ["clang", "hipcc"])
def test_one_command_with_several_sources_and_a_response_file(tmp_path, compiler):
    for name in ("a", "b"):
        text = f'#include <hip/hip_runtime.h>\nextern "C" __global__ void {name}(int *p) {{ *p = 1; }}\n'
        (tmp_path / f"{name}.hip").write_text(
            text.replace("<hip/hip_runtime.h>", f'"{build.SAMPLES}/hip/minimal_hip.h"') if compiler == "clang" else text
        )
    (tmp_path / "targets").write_text("--offload-arch=gfx900 @more")
    (tmp_path / "more").write_text('"--offload-arch=gfx1030"')
    command = [*build.clang(), *HIP] if compiler == "clang" else ["hipcc", "-fPIC"]
    for target in GPUS:
        (tmp_path / target).mkdir()
        launched(
            target,
            *command,
            "@targets",
            "-shared",
            "a.hip",
            "b.hip",
            "-o",
            f"{target}/libk.so",
            env={"HIP_PLATFORM": "amd"},
        )
        assert archsplit("inspect", target, "--targets").stdout == f"{target}\n"
    assert "linked last" in archsplit("check", merged(tmp_path / "out", *GPUS), "--all").stdout


def test_a_cuda_source_without_the_chosen_gpu_gets_an_empty_container(tmp_path):
    launched(
        "9.0",
        build.CUDA / "bin/nvcc",
        "-arch=sm_80",
        "-code=sm_80",
        "-c",
        build.SAMPLES / "cuda/offset.cu",
        "-o",
        "k.o",
    )
    assert formats.section_bytes("k.o", ".nv_fatbin") == formats.make_fatbin([])


@pytest.mark.parametrize("output", [["-oother.o"], ["--output=other.o"], ["-fsyntax-only"]])
def test_the_launcher_touches_only_what_the_compiler_wrote(tmp_path, output):
    shutil.copy(build.hip_object("offset", "gfx900"), "offset.o")
    source = build.SAMPLES / "hip/offset.hip"
    launched("gfx1030", *build.clang(), *HIP, "--offload-arch=gfx900", "-c", source, *output)
    assert (tmp_path / "offset.o").read_bytes() == build.hip_object("offset", "gfx900").read_bytes()
    for written in tmp_path.glob("other.o"):
        assert formats.bundle_entries(formats.section_bytes(written, ".hip_fatbin")) == {}
    assert (tmp_path / "other.o").exists() == ("other.o" in output[0])


def test_the_launcher_passes_on_other_commands_and_their_status():
    assert launched("gfx900", "gcc", "--version").stdout == run("gcc", "--version").stdout
    assert "absent.c" in launched("gfx900", "gcc", "-c", "absent.c", status=1).stderr
    assert "no-such-compiler" in launched("gfx900", "no-such-compiler", status=2).stderr


def test_a_gpu_is_added_with_one_new_package(tmp_path):
    def package(name, targets, *flags):
        files = {f"{ROCBLAS}/TensileLibrary_{target}.dat": b"own" for target in targets.split()}
        return make_deb(make_tree(tmp_path / name, {LIBRARY: build.hip_library(targets, None, *flags), **files}))

    archsplit("split", package("first", "gfx900 gfx1030"), "-o", "published")
    before, new = snapshot(tmp_path / "published"), package("later", "gfx1031")
    assert "not the same" in refusal(tmp_path, "published", package("other", "gfx1031", "-DANSWER=43"))
    assert "already serves" in refusal(tmp_path, "published", package("again", "gfx1030"))
    archsplit("merge", "published", new, "-o", "added")
    assert list((tmp_path / "added").iterdir()) == [deb_named(tmp_path / "added", "libsample1-gfx1031")]
    assert snapshot(tmp_path / "published") == before
    assert archsplit_json("check", "published", "added")["gpus"] == ["gfx900", "gfx1030", "gfx1031"]
    archsplit("verify", new, "published", "added")

    system = System(base_system("bookworm", "libamdhip64-5"), tmp_path / "system")
    system.publish(*(tmp_path / "published").iterdir())
    system.apt("install", "libsample1")
    preload = {"LD_PRELOAD": "libamdhip64.so.5"}
    assert system.hip_picks("libsample.so.1", "gfx1031", status=None, env=preload).picks == []
    system.publish(*(tmp_path / "added").iterdir())
    assert "0 upgraded, 1 newly installed, 0 to remove" in system.apt("install", "libsample1-gfx1031").stdout
    system.assert_intact("libsample1")
    assert (
        system.hip_picks("libsample.so.1", "gfx1031", env=preload).picks
        == hip_picks("5.2", build.hip_library("gfx1031"), "gfx1031").picks
    )


@pytest.mark.parametrize("route", ["search path", "symlinks"])
def test_store_style_trees(two_trees, tmp_path, route):
    store = shutil.copytree(two_trees, tmp_path / "store")
    common, family = (store / name / LIBDIR for name in ("libsample1", "libsample1-gfx10"))
    run("patchelf", "--set-rpath", build.loader().parent, common / "libsample.so.1")
    (tmp_path / "profile").mkdir()
    run("cp", "-rs", f"{common}/.", f"{family}/.", "profile")
    library, env = (
        (common, {"ARCHSPLIT_PATH": family / "archsplit"}) if route == "search path" else (tmp_path / "profile", {})
    )
    read_only = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", store, store, build.opener(), library / "libsample.so.1"]
    (tmp_path / "dump").mkdir()
    run(*read_only, env={"DUMP_DIR": "dump", **env})
    loaded = [list(formats.bundle_entries(path.read_bytes())) for path in sorted((tmp_path / "dump").iterdir())]
    assert loaded == [[formats.hip_id("gfx1030")], []]


@pytest.mark.corpus
def test_more_than_two_gibibytes(tmp_path):
    def bundle(*targets):
        """Real code objects, followed by filler."""
        code = {
            t: build.hip_object("offset", t, "--cuda-device-only", "--no-gpu-bundle-output").read_bytes()
            for t in targets
        }
        return formats.make_bundle({formats.hip_id(t): each.ljust(750 << 20, b"\0") for t, each in code.items()})

    targets = ("gfx900", "gfx1030", "gfx1100")
    for name in ("all", *targets):
        (tmp_path / name).mkdir()
    with pytest.raises(AssertionError, match=r"truncated to fit|overflow"):
        library_around(tmp_path / "all", [bundle(target) for target in targets])
    shutil.rmtree(tmp_path / "all")
    builds = [library_around(tmp_path / target, [bundle(target)]) for target in targets]
    trees = merged(tmp_path / "out", *builds)
    (loaded,) = bundles(load(install(trees, tmp_path / "root")))
    assert {key: len(code) for key, code in loaded.items()} == {formats.hip_id(target): 750 << 20 for target in targets}
    assert extracted(trees) == sum(map(extracted, builds[1:]), extracted(builds[0]))
    shutil.rmtree(tmp_path)
    tmp_path.mkdir()
