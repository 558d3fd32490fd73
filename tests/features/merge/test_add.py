"""Adding GPUs to a published split gives what a full merge would, or is refused."""

import random
import shutil

import pytest

from tests.support import build, formats
from tests.support.hosts import library_around
from tests.support.loading import bundles, families_of, hip_picks, install, load, split_trees
from tests.support.packages import control_of, make_deb, make_tree
from tests.support.roots import System, base_system
from tests.support.shell import LIBDIR, ROOT, archsplit, archsplit_json, run

ROCBLAS = f"{LIBDIR}/rocblas/library"
GENERIC = {"gfx10-3-generic": ["gfx1030", "gfx1031", "gfx1032"], "gfx11-generic": ["gfx1100", "gfx1101", "gfx1102"]}
AMD_TARGETS = ["gfx900", "gfx906", "gfx908", "gfx1030", "gfx1031", "gfx1100", "gfx1101", *GENERIC]
AMD_GPUS = ["gfx900", "gfx906", "gfx908", *(gpu for members in GENERIC.values() for gpu in members)]
CUDA_TARGETS = ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "compute_75", "compute_90"]
CUDA_GPUS = ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]


def container(targets, number, is_cuda, source=""):
    code = {target: f"{target} {number} {source}".ljust(32).encode() * 100 for target in targets}
    if not is_cuda:
        return formats.make_bundle({formats.hip_id(target): content for target, content in code.items()})
    forms = ((target.partition("_"), content) for target, content in code.items())
    return formats.make_fatbin([(2 if form == "sm" else 1, int(n), 0, content) for (form, _, n), content in forms])


def built(directory, *lists, source=""):
    """A library with one container for each list of targets."""
    directory.mkdir()
    is_cuda = "_" in "".join(lists)
    containers = [container(targets.split(), number, is_cuda, source) for number, targets in enumerate(lists)]
    return library_around(directory, containers, f"-Wl,-T,{ROOT}/splitter/features/compile/last.ld", cuda=is_cuda)


def add(*inputs, output="added", status=0):
    return archsplit("merge", *inputs, "-o", output, "--format", "tree", "--no-loader", status=status)


def installed(tmp_path, published, packages):
    library = install(published, tmp_path / "root", [])
    for package in packages:
        run("cp", "-a", f"{package}/.", tmp_path / "root")
    return library


def pick(loaded, gpu):
    """As HIP 6.4 does in a plain bundle, the first that fits. For CUDA, NVIDIA's documented rule."""
    if gpu.startswith("sm_"):
        return formats.cuda_pick(loaded, int(gpu[3:]))
    fitting = [formats.hip_id(gpu), *(formats.hip_id(name) for name, members in GENERIC.items() if gpu in members)]
    return next((code for name, code in formats.bundle_entries(loaded).items() if name in fitting), None)


def picks(library):
    containers = load(library, env={"ARCHSPLIT_QUIET": "1"}).containers
    return lambda gpu: [pick(each, gpu) for each in containers]


def is_covered(chosen):
    return all(each and (isinstance(each, bytes) or each[0] == 2) for each in chosen)


def packages_for(gpu, *outputs):
    """What apt would install: the last family to claim the GPU, and those that it depends on."""
    trees = {tree.name: tree for output in outputs for tree in sorted(output.iterdir())}
    own = [tree for tree in trees.values() if gpu in control_of(tree).get("X-Archsplit-Gpus", "").split()][-1:]
    needed = [item.split()[0] for tree in own for item in control_of(tree).get("Depends", "").split(",") if item]
    return [*own, *(trees[name] for name in needed)]


@pytest.mark.parametrize("seed", range(30))
def test_each_served_gpu_gets_the_fat_librarys_pick(tmp_path, seed):
    chance = random.Random(seed)
    targets, gpus = (CUDA_TARGETS, CUDA_GPUS) if seed % 2 else (AMD_TARGETS, AMD_GPUS)

    def lists(count):
        most = chance.sample(targets, count)
        return [" ".join(t for t in most if t == most[0] or chance.random() < 0.85) for _ in range(3)]

    def assert_picks(expected, *outputs):
        """With its own packages, and with any others beside them."""
        families = [tree for output in outputs for tree in sorted(output.glob("libmade1-*"))]
        for gpu, right in expected.items():
            others = chance.sample(families, chance.randrange(len(families) + 1))
            assert picks(installed(tmp_path, published, {*packages_for(gpu, *outputs), *others}))(gpu) == right, gpu

    first, later = built(tmp_path / "first", *lists(chance.randint(1, 4))), built(tmp_path / "later", *lists(2))
    mine = [gpu.replace("_", "") for gpu in chance.sample(gpus, 2)]
    (tmp_path / "custom.toml").write_text(f"[families]\nmine = {mine}")
    grouping = chance.choice([["--by", "family"], ["--by", "target"], ["--config", "custom.toml"]])
    published, before = split_trees(first, tmp_path / "published", *grouping), picks(first)
    assert_picks({gpu: before(gpu) for gpu in gpus if any(before(gpu))}, published)

    add(first, later, output="full")
    full = picks(install(tmp_path / "full", tmp_path / "whole"))
    served = [gpu for gpu in gpus if is_covered(before(gpu))]
    gained = [gpu for gpu in gpus if gpu not in served and is_covered(full(gpu))]
    result = add(published, later, status=None)
    if result.returncode:
        reasons = {
            "already serves the GPUs": not gained,
            "is served already, and would take": any(before(gpu) != full(gpu) for gpu in served),
            "already, which lacks": any(any(before(gpu)) and before(gpu) != full(gpu) for gpu in gpus),
        }
        assert any(text in result.stderr and is_true for text, is_true in reasons.items()), result.stderr
        return
    outputs = (published, tmp_path / "added")
    assert_picks({gpu: before(gpu) for gpu in served} | {gpu: full(gpu) for gpu in gained}, *outputs)
    if served or gained:
        report = archsplit_json("check", *outputs, "--gpu", ",".join(served + gained), status=None)
        assert report["findings"] == []


@pytest.mark.parametrize("first", ["gfx1030 gfx1100", "gfx10-3-generic gfx1100"])
def test_generic_code_goes_behind_native_code(tmp_path, first):
    published = split_trees(built(tmp_path / "a", first), tmp_path / "published")
    later = built(tmp_path / "b", "gfx11-generic gfx1100")
    add(published, later)
    (bundle,) = bundles(load(installed(tmp_path, published, [*published.iterdir(), *tmp_path.glob("added/*")])))
    assert list(bundle) == list(map(formats.hip_id, [*first.split(), "gfx11-generic"]))
    (added,) = (tmp_path / "added").iterdir()
    assert control_of(added)["X-Archsplit-Gpus"].split()[:2] == ["gfx1101", "gfx1102"]
    archsplit("verify", later, published, "added")
    archsplit("verify", tmp_path / "a/libmade.so.1", published, "added")


@pytest.mark.parametrize("runtime", [pytest.param(each, marks=pytest.mark.corpus) for each in ("6.4", "7.2")])
@pytest.mark.parametrize("flags", [[], ["--offload-compress"]])
def test_the_real_runtime_keeps_its_native_code(tmp_path, runtime, flags):
    first, later = (build.hip_library(t, None, "-mcode-object-version=6", *flags) for t in ("gfx1100", "gfx11-generic"))
    published = split_trees(first, tmp_path / "published")
    add(published, later)
    library = installed(tmp_path, published, [*published.iterdir(), *tmp_path.glob("added/*")])
    for gpu, own in (("gfx1100", first), ("gfx1101", later)):
        assert hip_picks(runtime, library, gpu).picks == hip_picks(runtime, own, gpu).picks


@pytest.mark.parametrize(
    ("first", "later", "gpu", "needs"),
    [
        (["sm_80 compute_80"], ["sm_90"], "sm_90", None),
        (["gfx90a:xnack+"], ["gfx90a:xnack-"], "gfx90a", "libmade1-gfx9"),
        (["gfx11-generic"], ["gfx1152"], "gfx1152", "libmade1-gfx11"),
        (["gfx900 gfx906", "gfx900"], ["gfx906", "gfx906"], "gfx906", None),
    ],
    ids=["jit", "other mode", "uncertain", "partial"],
)
def test_a_gpu_that_is_claimed_but_fails_check_is_added(tmp_path, first, later, gpu, needs):
    published = split_trees(built(tmp_path / "a", *first), tmp_path / "published")
    archsplit("check", published, "--gpu", gpu, status=1)
    add(published, built(tmp_path / "b", *later))
    archsplit("check", published, "added", "--gpu", gpu)
    archsplit("verify", "b/libmade.so.1", published, "added")
    assert control_of(tmp_path / f"added/libmade1-{gpu.replace('_', '')}").get("Depends", "").split()[:1] == (
        [needs] if needs else []
    )


def test_apt_installs_an_added_family_with_the_one_that_it_builds_on(tmp_path):
    def package(name, target):
        return make_deb(make_tree(tmp_path / name, {f"{LIBDIR}/libsample.so.1": build.hip_library(target)}))

    archsplit("split", package("first", "gfx900 gfx90a:xnack+"), "-o", "published")
    archsplit("merge", "published", package("later", "gfx90a:xnack-"), "-o", "added")
    system = System(base_system("bookworm", "libamdhip64-5"), tmp_path / "system")
    system.publish(*tmp_path.glob("published/*"), *tmp_path.glob("added/*"))
    system.apt("install", "libsample1", "libsample1-gfx90a")
    for mode in "+-":
        gpu, preload = f"gfx90a:sramecc+:xnack{mode}", {"LD_PRELOAD": "libamdhip64.so.5"}
        assert len(system.hip_picks("libsample.so.1", gpu, env=preload).picks) == 2


@pytest.mark.parametrize(
    ("first", "later", "source", "cause"),
    [
        (["gfx900 gfx1030"], ["gfx1030 gfx1031"], "other", "different gfx1030 code in container 0"),
        (["gfx900 gfx90a:xnack+"], ["gfx90a gfx1030"], "", "both with and without a feature"),
        (["sm_80", "sm_89"], ["sm_86", "sm_86"], "", "sm_89 is served already, and would take the new sm_86"),
        (["sm_80 sm_90", "sm_90"], ["sm_80", "sm_80"], "", None),
    ],
)
def test_refusals(tmp_path, first, later, source, cause):
    published = split_trees(built(tmp_path / "a", *first), tmp_path / "published")
    result = add(published, built(tmp_path / "b", *later, source=source), status=2 if cause else 0)
    assert (
        cause in result.stderr if cause else "sm_80" in control_of(next(tmp_path.glob("added/*")))["X-Archsplit-Gpus"]
    )
    assert (tmp_path / "added").exists() != bool(cause)


def test_an_earlier_addition_counts_as_published(tmp_path):
    published = split_trees(built(tmp_path / "a", "gfx900"), tmp_path / "published")
    add(published, built(tmp_path / "b", "gfx1030"))
    differing = built(tmp_path / "c", "gfx1030 gfx1100", source="other")
    assert "different gfx1030 code" in add(published, "added", differing, output="more", status=2).stderr
    add(published, "added", built(tmp_path / "d", "gfx1030 gfx1100"), output="more")
    assert [tree.name for tree in (tmp_path / "more").iterdir()] == ["libmade1-gfx1100"]


def test_data_files(tmp_path):
    def package(name, targets, data):
        files = {f"{ROCBLAS}/TensileLibrary_lazy_{gpu}.dat": content for gpu, content in data.items()}
        return make_tree(
            tmp_path / f"{name}.tree", {f"{LIBDIR}/libmade.so.1": built(tmp_path / name, targets), **files}
        )

    published = split_trees(package("a", "gfx11-generic", {"gfx1100": b"1"}), tmp_path / "published")
    assert families_of(published) == {"gfx11"}
    changed = package("b", "gfx11-generic", {"gfx1100": b"other", "gfx1101": b"2"})
    assert "they differ in" in add(published, changed, status=2).stderr
    # The family that has the published file need not be at hand.
    shutil.move(published / "libsample1-gfx11", "away")
    add(published, package("c", "gfx11-generic", {"gfx1100": b"1", "gfx1101": b"2"}))
    assert [path.name for path in (tmp_path / "added").rglob("*.dat")] == ["TensileLibrary_lazy_gfx1101.dat"]
    archsplit("check", published, "away", "added", "--gpu", "gfx1100,gfx1101")
