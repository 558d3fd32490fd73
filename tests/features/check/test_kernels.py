"""That a GPU has the kernels that the host registers, and not just a code object."""

import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import splitter
from splitter.containers import ccob
from tests.support import build, mirror
from tests.support.checking import cells, verdicts
from tests.support.loading import hip_picks
from tests.support.packages import make_tree
from tests.support.shell import LIBDIR, ROOT, archsplit, archsplit_json, run

BOTH, GUARDED = "gfx900 gfx1030", "_Z7guardedILi2EEvPf"
MODES = {
    "plain": [],
    "compressed": ["--offload-compress"],
    "rdc": ["-fgpu-rdc"],
    "new driver": ["-fgpu-rdc", "--offload-new-driver"],
}
# Each source, with the targets that it is compiled for.
STATES = {
    "whole": {"scale": BOTH, "offset": BOTH},
    "a source left out": {"scale": BOTH, "offset": "gfx900"},
    "a kernel left out": {"scale": BOTH, "guarded": BOTH},
}


def linked(objects, flags, kind):
    """By clang, which also links relocatable code. A program has the probe in it."""
    device = ["--hip-link", *flags, *build.offload(BOTH), "-mcode-object-version=4"] if "-fgpu-rdc" in flags else []
    probe = build.built("probe.o", "gcc", "-c", "-fPIC", ROOT / "tests/simgpu/probe.c")
    rest = [probe, "-Wl,--unresolved-symbols=ignore-all", "-l:libamdhip64.so.5"] if kind == "program" else ["-shared"]
    return [*build.clang(), "--target=x86_64-linux-gnu", *device, *objects, *rest]


def loads(runtime, file, flags, kind, gpu):
    if kind == "archive":
        run("ar", "x", file)
        run(*linked(run("ar", "t", file).stdout.split(), flags, "library"), "-o", "linked.so")
        file = Path("linked.so")
    arguments = (
        {"library": "libm.so.6", "probe": file.absolute()} if kind == "program" else {"library": file.absolute()}
    )
    status = hip_picks(runtime, gpus=gpu, status=None, **arguments).returncode
    assert status != 2
    return status == 0


@pytest.mark.parametrize("kind", ["library", "program", "archive"])
@pytest.mark.parametrize(
    ("runtime", "mode"),
    [
        *(("5.7", mode) for mode in MODES if mode != "compressed"),
        *(pytest.param(runtime, mode, marks=pytest.mark.corpus) for runtime in ("6.4", "7.2") for mode in MODES),
    ],
)
def test_check_passes_exactly_when_the_runtime_loads_every_kernel(runtime, mode, kind):
    flags, files = MODES[mode], {}
    for state, sources in STATES.items():
        objects = [build.hip_object(source, targets, *flags) for source, targets in sources.items()]
        files[state] = build.archive(*objects) if kind == "archive" else build.built("k", *linked(objects, flags, kind))
        pruned = Path(f"pruned, with {state}")
        archsplit("prune", files[state], "--gpu", "gfx1030", "-o", pruned)
        files[str(pruned)] = pruned
    ours, theirs = {}, {}
    for state, file in files.items():
        for gpu, (cell,) in cells(file, "--gpu", BOTH, status=None).items():
            ours[state, gpu], theirs[state, gpu] = cell["passed"], loads(runtime, file, flags, kind, gpu)
    assert ours == theirs
    assert [ours[state, "gfx1030"] for state in STATES] == [True, False, False]


def test_a_compressed_bundle_is_unpacked_once_besides_its_table(monkeypatch):
    library, passes, unpack = build.hip_library(BOTH, None, "--offload-compress"), [], ccob.plain_chunks
    monkeypatch.setattr(ccob, "plain_chunks", lambda span, how: passes.append(span.offset) or unpack(span, how))
    assert splitter.check(library, jobs=1).passed
    assert [passes.count(offset) for offset in set(passes)] == [2, 2]


@pytest.mark.parametrize(
    ("flags", "link_flags", "arch"),
    [
        (["-O0"], [], "amd64"),
        (["-Os", "-fno-asynchronous-unwind-tables", "-fno-exceptions"], ["-s", "-fuse-ld=gold"], "amd64"),
        (["-fno-pic"], ["-no-pie", "-Wl,--unresolved-symbols=ignore-all"], "amd64"),
        ([], [], "arm64"),
        (["-O0"], ["-s"], "arm64"),
    ],
)
def test_the_host_alone_says_what_is_missing(flags, link_flags, arch):
    """No target has the kernel here, so only the host's code can tell."""
    objects = [build.hip_object(source, "gfx1030", *flags, arch=arch) for source in ("offset", "guarded")]
    for file in (objects[1], build.link(*objects, *link_flags, arch=arch, shared="-no-pie" not in link_flags)):
        assert cells(file)["gfx1030"][0]["missing_kernels"] == [GUARDED]


def test_a_host_that_cannot_be_traced_is_held_to_its_other_targets():
    large = build.link(build.hip_object("guarded", BOTH, "-mcmodel=large"))
    assert GUARDED in cells(large)["gfx1030"][0]["missing_kernels"]


@pytest.mark.parametrize("flags", [[], ["-O2"]])
def test_a_cuda_kernel_that_one_target_lacks(flags):
    code = build.cuda_object("guarded", "sm_80 sm_90", *flags)
    for n, file in enumerate([code, build.link(code, build.CUDA / "lib/libcudart_static.a", "-s")]):
        assert verdicts(file) == {"sm_80": "partial", "sm_90": "native"}
        archsplit("prune", file, "--gpu", "8.0", "-o", f"pruned{n}")
        assert cells(f"pruned{n}")["sm_80"][0]["missing_kernels"] == ["guarded"]


def test_known_gaps_excuse_kernels_by_name(tmp_path):
    library = build.link(
        build.hip_object("guarded", BOTH), build.hip_object("offset", "gfx900"), build.hip_object("scale", BOTH)
    )
    entry = '[[check.known-gaps]]\nkernels = ["{}"]\nreason = "On purpose."\n'.format
    for patterns, status in ((["*guarded*"], 1), (["always", "offset"], 1), (["*guarded*", "offset"], 0)):
        (tmp_path / "archsplit.toml").write_text("".join(map(entry, patterns)))
        archsplit("check", library, status=status)


def test_suggested_gaps_survive_an_upgrade(tmp_path):
    scale, offset = build.hip_object("scale", BOTH), build.hip_object("offset", "gfx900")
    suggested = archsplit_json("check", build.link(scale, offset, name="libk.so.1.2"), status=1)["known_gaps_toml"]
    (tmp_path / "archsplit.toml").write_text(suggested)
    assert archsplit("check", build.link(offset, scale, name="libk.so.2.0")).stderr == ""


def test_what_nvprune_has_emptied_is_a_gap():
    fat = build.archive(build.cuda_object("scale", "sm_80 sm_90"), build.cuda_object("offset", "sm_80"))
    run(build.cuda12_tool("nvprune"), "-arch", "sm_90", fat, "-o", "pruned.a")
    (cell,) = cells("pruned.a", "--gpu", "sm_90")["sm_90"]
    assert (cell["verdict"], cell["missing_kernels"]) == ("partial", ["offset"])


def test_the_linked_image_decides():
    relocatable = build.cuda_object("offset", "sm_80 sm_90", "-rdc=true")

    def library(codes):
        return build.link(
            relocatable, build.nvcc("link.o", "-Xcompiler=-fPIC", *build.gencode(codes), "-dlink", relocatable)
        )

    asked = ["--gpu", "8.0,9.0,10.0"]
    assert list(verdicts(library("sm_80 sm_90"), *asked).values()) == ["native", "native", "not-covered"]
    assert list(verdicts(library("sm_80"), *asked).values()) == ["native", "uncertain", "not-covered"]
    assert list(verdicts(library(""), *asked).values()) == ["uncertain", "uncertain", "not-covered"]
    assert list(verdicts(build.link(relocatable), *asked).values()) == ["uncertain", "uncertain", "not-covered"]
    assert cells(library(""), *asked)["sm_90"][0]["ways_out"][0].startswith("give the device link -gencode")
    # An object file is still to be linked.
    assert verdicts(relocatable, status=0) == {"sm_80": "native", "sm_90": "native"}


def test_nvcc_s_stub_is_no_gap_alone_or_pruned_or_split(tmp_path):
    host_only = build.nvcc("query", build.PROGRAMS / "answer.c", "-shared", "-Xcompiler=-fPIC")
    library = build.nvcc("libk.so.1", "-shared", build.cuda_object("offset", "sm_80 sm_90"))
    tree = make_tree(tmp_path / "tree", {"usr/bin/query": host_only, f"{LIBDIR}/libk.so.1": library})
    assert verdicts(tree, status=0) == {"sm_80": "native", "sm_90": "native"}
    archsplit("prune", tree, "--gpu", "sm_90", "-o", "pruned")
    archsplit("split", tree, "-o", "out", "--format", "tree", "--no-loader")
    for inputs in (["pruned"], ["out/libsample1", "out/libsample1-sm90"]):
        assert verdicts(*inputs, "--gpu", "sm_90", status=0) == {"sm_90": "native"}


def test_each_vendor_is_judged_on_its_own_containers():
    both = build.link(build.hip_object("scale", BOTH), build.cuda_object("offset", "sm_80"))
    assert set(verdicts(both, status=0).values()) == {"native"}
    archsplit("prune", both, "--gpu", "sm_80", "-o", "pruned.so")
    assert verdicts("pruned.so", "--gpu", "sm_80,gfx900") == {"gfx900": "not-covered", "sm_80": "native"}


GPUS = ["gfx900", "gfx906", "gfx1030", "sm_80", "sm_86", "sm_90"]
TENSILE = [f"TensileLibrary_{kind}_{gpu}.dat" for kind in ("lazy", "Type") for gpu in GPUS[:3]]
some_gpus = st.lists(st.sampled_from(GPUS), min_size=1, max_size=4, unique=True)
steps = st.lists(st.tuples(st.sampled_from(["prune", "split", "merge"]), some_gpus, some_gpus), min_size=1, max_size=3)


def libraries():
    wide = "gfx900 gfx906 gfx1030"
    hip = [("scale", wide), ("guarded", wide), ("offset", "gfx900 gfx906")]
    cuda = [("scale", "sm_80 sm_90"), ("guarded", "sm_80 sm_90"), ("offset", "sm_80")]
    return [
        build.link(make(*sources[0]), make(*other))
        for make, sources in ((build.hip_object, hip), (build.cuda_object, cuda))
        for other in sources[1:]
    ] + [build.hip_library(wide), build.cuda_library("sm_80 sm_90")]


def after(step, gpus, others, source, directory):
    """What a step makes of a package, and what `check` is then given."""
    if step == "prune":
        return [splitter.prune(source, directory / "pruned", gpus=gpus).path] * 2
    if step == "merge":
        builds = [
            splitter.prune(source, directory / f"build{n}", gpus=each).path for n, each in enumerate((gpus, others))
        ]
        output = splitter.merge(builds, directory / "out", format="tree", loader=False)
    else:
        output = splitter.split(source, directory / "out", format="tree", loader=False)
    installed = [each.path for each in output.packages if each.role == "common" or set(each.gpus) & set(gpus)]
    return source if step == "merge" else splitter.join(directory / "out", directory / "back").directories[0], installed


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.sets(st.integers(0, 5), min_size=1, max_size=2), st.sets(st.sampled_from(TENSILE)), steps)
def test_no_sequence_turns_a_failure_into_a_pass(tmp_path_factory, chosen, data, sequence):
    files = {f"{LIBDIR}/lib{n}.so.1": libraries()[n] for n in sorted(chosen)}
    files |= {f"{LIBDIR}/rocblas/library/{name}": b"data" for name in sorted(data)}
    source = make_tree(tmp_path_factory.mktemp("sequence") / "tree", files)
    failing = set(splitter.check(source, gpus=GPUS).failing_gpus)
    served = {
        gpu for gpu in GPUS if re.search(gpu.replace("86", "80"), " ".join([*splitter.inspect(source).targets, *data]))
    }
    for step, *lists in sequence:
        gpus, others = ([gpu for gpu in each if gpu in served] or [min(served)] for each in lists)
        try:
            source, made = after(step, gpus, others, source, tmp_path_factory.mktemp("step"))
        except splitter.ArchsplitError as refusal:
            # What an earlier step took away cannot be pruned for again.
            if re.search("has no code for|no GPU code can be", str(refusal)):
                return
            raise
        assert failing <= set(splitter.check(made, gpus=GPUS).failing_gpus)


@pytest.mark.corpus
def test_rocblas_5_5_really_lacks_kernels_on_rdna():
    library = mirror.library("trixie", "librocblas0")
    found = cells(library, "--gpu", "gfx90a,gfx1030")
    assert [len(found[gpu][0]["missing_kernels"]) for gpu in ("gfx90a", "gfx1030")] == [0, 48]
    hip_picks("5.7", library, "gfx90a:sramecc+:xnack-")
    assert (
        "double_buffered_kernel" in hip_picks("5.7", library, "gfx1030", status=None, env={"AMD_LOG_LEVEL": 1}).stderr
    )
