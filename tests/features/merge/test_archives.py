"""Merging object files and static archives."""

import os
import shutil

import pytest

from tests.loader.test_execution import SAMPLE_COUNT, sample_numbers
from tests.support import build, formats
from tests.support.judges import by_cuobjdump, extracted
from tests.support.loading import bundles, families_of, hip_compute, hip_picks, install, load, load_cuda
from tests.support.packages import make_deb, make_tree
from tests.support.shell import LIBDIR, archsplit, run

TARGETS = ("gfx900", "gfx1030")
SOURCES = ("scale", "offset")


def hip_archive(targets, *flags, sources=SOURCES, **options):
    return build.archive(*(build.hip_object(name, targets, *flags, **options) for name in sources))


def merged(output, *builds):
    archsplit("merge", *builds, "-o", output)
    (result,) = output.iterdir()
    for each in builds:
        archsplit("verify", each, result)
    return result


def refusal(*builds):
    message = archsplit("merge", *builds, "-o", "refused", status=2).stderr
    assert not os.path.exists("refused")
    return message


def linked(archive, *more, linker="bfd", name="libsample.so.1"):
    """Through the index, and not with --whole-archive."""
    wanted = [f"-Wl,-u,{symbol}" for symbol in ("scale", "offset")]
    run("g++", "-shared", "-B/usr/lib/llvm-19/bin", f"-fuse-ld={linker}", *wanted, archive, *more, "-o", name)
    return os.path.abspath(name)


def index_of(archive):
    return run("nm", "--print-armap", archive).stdout.partition("\n\n")[0].splitlines()


def c_object(path, text):
    path.parent.mkdir(exist_ok=True)
    run("gcc", "-fPIC", "-xc", "-c", "-", "-o", path, input=text)
    return path


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("flags", [[], ["--offload-compress"], ["-g", "-ffunction-sections"]])
def test_it_links_like_one_build(tmp_path, flags, linker):
    result = merged(tmp_path / "out", *(hip_archive(target, *flags) for target in TARGETS))
    ordinary = hip_archive(" ".join(TARGETS), *flags)
    assert (result.name, run("ar", "t", result).stdout) == ("libsample.a", run("ar", "t", ordinary).stdout)
    ours = load(linked(result, linker=linker))
    assert ours.stdout == "42\n"
    each = [bundles(load(linked(hip_archive(target, *flags), linker=linker, name="one.so"))) for target in TARGETS]
    assert bundles(ours) == [a | b for a, b in zip(*each, strict=True)]


def test_the_real_runtime_runs_its_kernels(tmp_path):
    library = linked(merged(tmp_path / "out", *map(hip_archive, TARGETS)))
    assert hip_compute("5.2", "sample", library, SAMPLE_COUNT).numbers == sample_numbers()
    assert (
        hip_picks("5.2", library, "gfx900:xnack-").picks
        == hip_picks("5.2", build.hip_library("gfx900"), "gfx900:xnack-").picks
    )


def test_the_index_is_ranlibs_and_the_order_given_does_not_matter(tmp_path):
    builds = list(map(hip_archive, TARGETS))
    result = merged(tmp_path / "out", *builds)
    assert result.read_bytes() == merged(tmp_path / "reversed", *reversed(builds)).read_bytes()
    run("ranlib", shutil.copy(result, "again.a"))
    assert index_of(result) == index_of("again.a")
    assert "sample_answer in scale.o" in index_of(result)


def test_archives_without_an_index(tmp_path):
    for target in TARGETS:
        run("ar", "qcS", f"{target}.a", *(build.hip_object(name, target) for name in SOURCES))
    assert load(linked(merged(tmp_path / "out", *(f"{target}.a" for target in TARGETS)))).stdout == "42\n"


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_object_files(tmp_path, arch):
    builds = [build.hip_object("scale", target, arch=arch) for target in TARGETS]
    result = merged(tmp_path / "out", *builds)
    assert (result.name, extracted(result)) == ("scale.o", extracted(builds[0]) + extracted(builds[1]))
    assert run("readelf", "--all", "--lint", result).stderr == run("readelf", "--all", "--lint", builds[0]).stderr
    run(f"{build.TRIPLETS[arch]}-g++", "-shared", result, "-o", "libscale.so")
    (bundle,) = bundles(load(tmp_path / "libscale.so", arch=arch))
    assert set(bundle) == set(map(formats.hip_id, TARGETS))


def test_an_object_with_several_containers(tmp_path):
    for target in TARGETS:
        # ld orders symbols by their names, so those must be the same, as `compile` makes them.
        run("ld", "-r", *(build.hip_object(name, target, f"-cuid={name}") for name in SOURCES), "-o", f"{target}.o")
    result = merged(tmp_path / "out", *(f"{target}.o" for target in TARGETS))
    each = [bundles(load(linked(tmp_path / f"{target}.o"))) for target in TARGETS]
    assert bundles(load(linked(result))) == [a | b for a, b in zip(*each, strict=True)]


def test_cuda(tmp_path):
    def archive(codes):
        return build.archive(*(build.cuda_object(name, codes, "-frandom-seed=1") for name in SOURCES))

    def entries(path):
        library = linked(path, build.CUDA / "lib/libcudart_static.a")
        return [sorted(formats.fatbin_entries(each)) for each in load_cuda(library).containers]

    result, ordinary = merged(tmp_path / "out", archive("sm_80"), archive("sm_90")), archive("sm_80 sm_90")
    cuobjdump = build.cuda12_tool("cuobjdump")
    assert by_cuobjdump(cuobjdump, result) == by_cuobjdump(cuobjdump, ordinary)
    assert entries(result) == entries(ordinary) != []


def test_members_with_equal_names(tmp_path):
    def archive(target, order):
        members = []
        for name in order:
            (tmp_path / target / name).mkdir(parents=True)
            members.append(shutil.copy(build.hip_object(name, target), f"{target}/{name}/a_name_longer_than_15.o"))
        run("ar", "qcs", f"{target}/libsample.a", *members)
        return f"{target}/libsample.a"

    result = merged(tmp_path / "out", archive("gfx900", SOURCES), archive("gfx1030", SOURCES[::-1]))
    assert run("ar", "t", result).stdout.split() == ["a_name_longer_than_15.o"] * 2
    assert [len(bundle) for bundle in bundles(load(linked(result)))] == [2, 2]
    assert extracted(result) == extracted("gfx900/libsample.a") + extracted("gfx1030/libsample.a")


def test_members_that_only_some_builds_have(tmp_path):
    plain = c_object(tmp_path / "plain.o", "int plain(void) { return 1; }")
    first = build.archive(*(build.hip_object(name, "gfx900") for name in SOURCES), plain)
    result = merged(tmp_path / "out", first, build.archive(plain, build.hip_object("scale", "gfx1030")))
    assert run("ar", "t", result).stdout.split() == ["scale.o", "offset.o", "plain.o"]
    assert [len(bundle) for bundle in bundles(load(linked(result)))] == [2, 1]


@pytest.mark.parametrize("kind", ["tree", "deb"])
def test_packages_with_different_archives_are_united(tmp_path, kind):
    def package(target):
        files = {
            f"{LIBDIR}/libsample.a": hip_archive(target),
            f"{LIBDIR}/libonly_{target[3:]}.a": hip_archive(target, sources=["offset"]),
            "usr/include/sample.h": b"int sample_answer();\n",
        }
        tree = make_tree(tmp_path / target, files)
        return make_deb(tree) if kind == "deb" else tree

    builds = list(map(package, TARGETS))
    archsplit("merge", *builds, "-o", "out", "--format", "tree")
    (tree,) = (tmp_path / "out").iterdir()
    assert sorted(path.name for path in (tree / LIBDIR).iterdir()) == ["libonly_1030.a", "libonly_900.a", "libsample.a"]
    assert extracted(tree) == extracted(builds[0]) + extracted(builds[1])
    for each in builds:
        archsplit("verify", each, tree)


def test_a_package_of_archives_has_their_architecture(tmp_path):
    builds = [make_tree(tmp_path / target, {"usr/lib/libsample.a": hip_archive(target)}, None) for target in TARGETS]
    archsplit("merge", *builds, "-o", "out", "--name", "libsample-dev")
    assert os.listdir("out") == ["libsample-dev_0archsplit1_amd64.deb"]


def test_a_library_beside_its_archive(tmp_path):
    builds = [
        make_tree(
            tmp_path / t, {f"{LIBDIR}/libsample.a": hip_archive(t), f"{LIBDIR}/libsample.so.1": build.hip_library(t)}
        )
        for t in TARGETS
    ]
    archsplit("merge", *builds, "-o", "out", "--format", "tree", "--no-loader")
    assert families_of(tmp_path / "out") == {"gfx9", "gfx10"}
    archive = install(tmp_path / "out", tmp_path / "root").with_name("libsample.a")
    assert extracted(archive) == extracted(hip_archive("gfx900")) + extracted(hip_archive("gfx1030"))
    for each in builds:
        archsplit("verify", each, "out")


def test_other_host_code_is_refused(tmp_path):
    message = refusal(hip_archive("gfx900"), hip_archive("gfx1030", "-DANSWER=43"))
    assert "scale.o" in message
    assert "differ in .text" in message
    assert "not the same" in refusal(build.hip_object("scale", "gfx900"), build.hip_object("offset", "gfx1030"))
    assert "different gfx900 code" in refusal(hip_archive("gfx900"), hip_archive("gfx900 gfx1030", "-DTABLE_SIZE=7"))
    assert "same formats" in refusal(hip_archive("gfx900"), hip_archive("gfx1030", "--offload-compress"))
    rivals = [c_object(tmp_path / str(n) / "plain.o", f"int plain(void) {{ return {n}; }}") for n in (1, 2)]
    builds = (build.archive(build.hip_object("scale", t), own) for t, own in zip(TARGETS, rivals, strict=True))
    assert "plain.o" in refusal(*builds)


def test_relocatable_code_is_refused(tmp_path):
    assert "cannot be merged" in refusal(*(hip_archive(target, "-fgpu-rdc") for target in TARGETS))


def test_verify_notices_what_a_merged_archive_lacks(tmp_path):
    builds = list(map(hip_archive, TARGETS))
    result = merged(tmp_path / "out", *builds)
    assert "gfx1100" in archsplit("verify", hip_archive("gfx1100"), result, status=1).stdout
    run("ar", "d", result, "offset.o")
    assert "offset.o" in archsplit("verify", builds[0], result, status=1).stdout


def test_pruned_halves_merge_to_the_original(tmp_path):
    original = hip_archive("gfx900 gfx90a:xnack- gfx90a:xnack+ gfx1030", "--offload-compress")
    archsplit("prune", original, "--gpu", "gfx900,gfx1030", "-o", "first.a")
    archsplit("prune", original, "--gpu", "gfx90a", "-o", "second.a")
    assert extracted(merged(tmp_path / "out", "first.a", "second.a")) == extracted(original)


def test_a_truncated_archive(tmp_path):
    (tmp_path / "libsample.a").write_bytes(hip_archive("gfx900").read_bytes()[:-3000])
    assert "libsample.a" in refusal("libsample.a", hip_archive("gfx1030"))
