"""`--embedded`: code that the host reaches by address leaves, and comes back to that address."""

import shutil
import struct

import pytest

from tests.support import build, formats
from tests.support.checking import verdicts
from tests.support.embedded import CAPABILITIES, cubin, cuda_blobs, reached, reaching
from tests.support.hosts import library_around
from tests.support.judges import extracted
from tests.support.loading import bundles, families_of, hip_compute, install, only, split_trees
from tests.support.packages import control_of, edit_control
from tests.support.shell import archsplit, run

EMPTY = formats.make_fatbin([])


def sample(arch="amd64", **options):
    """With a HIP container, which a wrapper leads to."""
    wrapped = build.hip_object("scale", "gfx900 gfx1030", "-DTABLE_SIZE=30000", arch=arch)
    return reaching(cuda_blobs(), wrapped, *build.with_mock_runtime(arch), arch=arch, **options)


def only_for(*capabilities):
    return [
        [b if c in capabilities else bytes(len(b)) for c, b in zip(CAPABILITIES, way, strict=True)]
        for way in cuda_blobs()
    ]


def pruned_for(capability):
    """Fatbins stay well-formed."""
    return [
        [b if any(b) or way == 1 else EMPTY + b[len(EMPTY) :] for b in blobs]
        for way, blobs in enumerate(only_for(capability))
    ]


def tools_for(arch, kind):
    tools = [[f"{build.TRIPLETS[arch]}-strip"], ["llvm-strip-19"]]
    return tools + [["patchelf", "--set-rpath", f"{build.mock_runtime(arch).parent}:/{'x' * 300}"]] * (kind != "exec")


def assert_survives_tools(path, arch, kind, expected):
    untouched = path.read_bytes()
    for tools in [*([tool] for tool in tools_for(arch, kind)), tools_for(arch, kind)[::-1]]:
        path.write_bytes(untouched)
        for tool in tools:
            assert run(*tool, path).stderr == ""
        assert reached(path, arch).blobs == expected, tools


HOSTS = [
    *((arch, linker, "library") for arch in ("amd64", "arm64") for linker in ("bfd", "lld")),
    *(("amd64", linker, kind) for linker in ("bfd", "lld") for kind in ("pie", "exec")),
    *(("amd64", linker, "library") for linker in ("gold", "mold")),
]


@pytest.mark.parametrize(("arch", "linker", "kind"), HOSTS)
def test_split(tmp_path, arch, linker, kind):
    fat = sample(arch, linker=linker, kind=kind)
    trees = split_trees(fat, tmp_path / "out", "--embedded")
    assert families_of(trees) == {"gfx9", "gfx10", "sm75", "sm80", "sm90"}
    assert reached(install(trees, tmp_path / "root"), arch).blobs == cuda_blobs()
    split = install(trees, tmp_path / "root", ["sm80", "gfx10"])
    result = reached(split, arch)
    assert (result.blobs, result.stderr) == (only_for(80), "")
    assert bundles(result) == only(bundles(reached(fat, arch)), "gfx10")
    assert split.stat().st_size < fat.stat().st_size - 2_200_000
    assert_survives_tools(split, arch, kind, only_for(80))
    archsplit("verify", fat, trees)
    archsplit("join", trees, "-o", "back")
    assert next((tmp_path / "back/usr").rglob(fat.name)).read_bytes() == fat.read_bytes()


@pytest.mark.parametrize(("arch", "linker", "kind"), HOSTS)
def test_prune(tmp_path, arch, linker, kind):
    fat = sample(arch, linker=linker, kind=kind)
    archsplit("prune", fat, "--gpu", "sm_86,gfx1030", "--embedded", "-o", "out/")
    pruned = tmp_path / "out" / fat.name
    result = reached(pruned, arch)
    assert result.blobs == pruned_for(80)
    assert bundles(result) == only(bundles(reached(fat, arch)), "gfx10")
    assert pruned.stat().st_size < fat.stat().st_size - 1_200_000
    archsplit("verify", fat, pruned, "--gpu", "sm_86,gfx1030")
    assert "has lost sm_90" in archsplit("verify", fat, pruned, "--gpu", "sm_90", status=1).stdout
    assert archsplit("inspect", pruned, "--targets").stdout == "gfx1030\nsm_80\n"
    assert_survives_tools(pruned, arch, kind, pruned_for(80))


@pytest.mark.parametrize(("arch", "linker"), [("amd64", "bfd"), ("amd64", "lld"), ("arm64", "bfd"), ("arm64", "lld")])
def test_a_library_with_nothing_but_blobs(tmp_path, arch, linker):
    fat = reaching(cuda_blobs(), linker=linker, arch=arch)
    assert "--embedded would save up to" in archsplit("split", fat, "-o", "out", status=2).stderr
    assert "--embedded removes it" in archsplit("prune", fat, "--gpu", "90", "-o", "out", status=2).stderr
    trees = split_trees(fat, tmp_path / "out", "--embedded")
    assert "no GPU code is installed" in reached(install(trees, tmp_path / "root", []), arch).stderr
    split = install(trees, tmp_path / "root", ["sm75", "sm90"])
    assert reached(split, arch, sanitized=arch == "amd64").blobs == only_for(75, 90)
    assert_survives_tools(split, arch, "library", only_for(75, 90))
    archsplit("verify", fat, trees)

    archsplit("prune", fat, "--gpu", "90", "--embedded", "-o", "pruned/")
    assert (tmp_path / "pruned" / fat.name).stat().st_size < fat.stat().st_size - 1_000_000
    archsplit("verify", fat, tmp_path / "pruned" / fat.name, "--gpu", "90")
    found = reached(tmp_path / "pruned" / fat.name, arch).blobs
    # So small a file has room for few holes, and those take the empty containers with them.
    assert [[blob.replace(EMPTY, bytes(len(EMPTY))) for blob in way] for way in found] == only_for(90)
    assert_survives_tools(tmp_path / "pruned" / fat.name, arch, "library", found)


def test_without_the_flag_blobs_stay_and_the_first_loader_will_do(tmp_path):
    report = archsplit("split", sample(), "-o", "out", "--format", "tree", "--no-loader").stdout
    assert "3 containers in .resource, reached by address; --embedded would save up to 879.1 KiB" in report
    assert "libarchsplit1 (>= 0.1.0~)" in control_of(tmp_path / "out/libreach1")["Depends"]
    assert reached(install(tmp_path / "out", tmp_path / "root", ["gfx9"])).blobs == cuda_blobs()


def test_the_package_asks_for_the_loader_that_it_needs(tmp_path):
    trees = split_trees(sample(), tmp_path / "out", "--embedded")
    edit_control(trees / "libreach1", "libarchsplit1 (>= 0.2.0~)", "libarchsplit1 (>= 0.1.0~)")
    assert "an older loader cannot load" in archsplit("verify", sample(), trees, status=1).stdout


def test_every_command_sees_the_same_code_in_a_split(tmp_path):
    blobs = [
        [formats.make_fatbin([(2, each, 0, cubin(each))]) for each in CAPABILITIES],
        *[list(map(cubin, CAPABILITIES))] * 2,
    ]
    fat, gpus = reaching(blobs), ["--gpu", "sm_70,sm_75,sm_86,sm_90"]
    trees = split_trees(fat, tmp_path / "out", "--embedded")
    assert extracted(trees) == extracted(fat)
    assert verdicts(trees, *gpus, status=1) == verdicts(fat, *gpus, status=1)
    archsplit("check", fat, "--write-baseline", "base.json")
    archsplit("check", trees, "--baseline", "base.json")
    shutil.rmtree(trees / "libreach1-sm90")
    assert "install libreach1-sm90" in archsplit("check", trees, "--gpu", "sm_90", status=1).stdout


def test_a_gpu_keeps_all_that_it_could_run_and_what_all_need_stays(tmp_path):
    def fatbin(*entries):
        return formats.make_fatbin([(kind, each, 0, b"%8d" % each * 9000) for kind, each in entries])

    for_all, several = fatbin((1, 75)), fatbin((2, 80), (2, 86), (8, 80), (2, 100))
    blobs = [[fatbin((2, each)) for each in way] for way in ((75, 80, 86), (89, 90, 120))]
    blobs.append([for_all, several, fatbin((1, 120))])
    fat = reaching(blobs)
    trees = split_trees(fat, tmp_path / "out", "--embedded")
    found = reached(install(trees, tmp_path / "root", ["sm86"])).blobs
    assert [[any(blob) for blob in way] for way in found] == [[False, True, True], [False] * 3, [True, True, False]]
    assert not any(for_all in pack.read_bytes() for pack in trees.rglob("*.pack"))

    archsplit("prune", fat, "--gpu", "86", "--embedded", "-o", "pruned/")
    smaller = fatbin((2, 80), (2, 86), (8, 80))
    found = reached(tmp_path / "pruned" / fat.name).blobs
    assert (found[0][1:], found[2][:2]) == (blobs[0][1:], [for_all, smaller.ljust(len(several), b"\0")])
    archsplit("verify", fat, tmp_path / "pruned" / fat.name, "--gpu", "86")


def test_a_long_run_of_small_containers_is_cut_as_one(tmp_path):
    small = [formats.make_fatbin([(2, each, 0, b"%8d" % each * 100)]) * 400 for each in CAPABILITIES]
    fat = reaching([small] * 3)
    archsplit("prune", fat, "--gpu", "90", "--embedded", "-o", "pruned/")
    assert (tmp_path / "pruned" / fat.name).stat().st_size < 0.6 * fat.stat().st_size
    assert [way[2] for way in reached(tmp_path / "pruned" / fat.name).blobs] == [small[2]] * 3
    archsplit("verify", fat, tmp_path / "pruned" / fat.name, "--gpu", "90")


def test_pruning_does_not_hide_that_a_gpu_has_no_blob(tmp_path):
    fat = reaching(cuda_blobs(), build.cuda_object("offset", "sm_100"), build.CUDA / "lib/libcudart_static.a")
    archsplit("prune", fat, "--gpu", "100", "--embedded", "-o", "pruned/")
    assert (
        verdicts("pruned", "--gpu", "100", status=1) == verdicts(fat, "--gpu", "100", status=1) == {"sm_100": "partial"}
    )


HELD = {
    "an exported symbol": ".globl held\n.size held, 64",
    "a pointer into it": ".pushsection .data\n.balign 8\n.quad held + 24\n.popsection",
    "a wrapper": ".pushsection .data\n.balign 8\n.long 0x466243b1, 1\n.quad held, 0\n.popsection",
}


@pytest.mark.parametrize("how", HELD)
def test_what_others_may_read_stays(tmp_path, how):
    held, free = (formats.make_fatbin([(2, 80, 0, text * 1000)]) for text in (b"held....", b"free...."))
    for name, content in (("held", held), ("free", free), ("own", formats.make_fatbin([(2, 90, 0, bytes(8))]))):
        (tmp_path / name).write_bytes(content)
    extra = f'.section .rodata\n.balign 8\n{HELD[how]}\nheld: .incbin "held"\n.incbin "free"\n.incbin "own"'
    fat = library_around(tmp_path, [formats.make_fatbin([(2, 90, 0, bytes(9000))])], cuda=True, extra=extra)
    assert "other code may refer to it" in archsplit("prune", fat, "--gpu", "90", "--embedded", "-o", "p").stdout
    for result in (tmp_path / "p", install(split_trees(fat, tmp_path / "out", "--embedded"), tmp_path / "root")):
        assert (held in result.read_bytes(), free in result.read_bytes()) == (True, False)


def test_a_string_that_shares_the_end_of_ptx_survives(tmp_path):
    def literal(capability):
        text = build.nvcc("k.ptx", "-ptx", f"-arch=compute_{capability}", build.SAMPLES / "cuda/offset.cu").read_text()
        return '"' + text.rstrip().replace("\n", "\\n") + '\\n"'

    functions = f"const char *old(void) {{ return {literal(75)}; }} const char *new(void) {{ return {literal(120)}; }}"
    main = '#include <stdio.h>\nint main(void) { fputs("\\tret;\\n\\n}\\n", stdout); return !*old() + 2 * !*new(); }'
    run(
        "gcc",
        "-Os",
        "-fno-builtin",
        "-xc",
        "-",
        "-o",
        "app",
        input=functions
        + "\n"
        + main.replace("*old()", "*(volatile char *)old()").replace("*new()", "*(volatile char *)new()"),
    )
    archsplit("prune", "app", "--gpu", "80", "--embedded", "-o", "pruned")
    assert run("./pruned", status=2).stdout == run("./app").stdout


@pytest.mark.parametrize("make", ["split", "prune"])
def test_hip_runs_code_from_each_way(tmp_path, make):
    def code(gpu, *flags):
        return build.hip_object("offset", gpu, "--cuda-device-only", *flags).read_bytes()

    gpus = ("gfx900", "gfx1030", "gfx1100")
    bare = [code(gpu, "--no-gpu-bundle-output") for gpu in gpus]
    fat = reaching(
        [[code(gpu, "--gpu-bundle-output") for gpu in gpus], bare, bare], build.hip_object("offset", " ".join(gpus))
    )
    if make == "split":
        trees = split_trees(fat, tmp_path / "out", "--embedded")
        assert hip_compute("5.7", "blobs", install(trees, tmp_path / "root", ["gfx9"]), 5, status=1).numbers == []
        library = install(trees, tmp_path / "root", ["gfx10"])
    else:
        archsplit("prune", fat, "--gpu", "gfx1030", "--embedded", "-o", "out/")
        library = tmp_path / "out" / fat.name
    assert bare[0] not in library.read_bytes()
    assert hip_compute("5.7", "blobs", library, 50).numbers == [number + 4 * 7 for number in range(50)]


def flip_in_pack(trees):
    pack = next(trees.rglob("sm80.pack"))
    formats.flip_byte(pack, pack.read_bytes().index(cuda_blobs()[0][1]) + 999)


def move_a_blob(trees):
    library = next(trees.glob("libreach1/usr/lib/*/libreach.so.1"))
    content = library.read_bytes()
    size = content.index(struct.pack("<Q", len(cuda_blobs()[0][0])), content.index(b"ASPLDESC"))
    formats.flip_byte(library, size - 7)


@pytest.mark.parametrize(("damage", "cause"), [(flip_in_pack, "sm80.pack"), (move_a_blob, "are not those of")])
def test_verify_finds_damage(tmp_path, damage, cause):
    trees = split_trees(sample(), tmp_path / "out", "--embedded")
    damage(trees)
    assert cause in archsplit("verify", sample(), trees, status=1).stdout


def test_a_descriptor_whose_blob_lies_outside_is_not_followed(tmp_path):
    split = install(split_trees(sample(), tmp_path / "out", "--embedded"), tmp_path / "root")
    formats.patched(split, split, split.read_bytes().index(b"ASPLDESC") + 64 + 16 + 16 + 4, b"\x7f")
    result = reached(split, sanitized=True)
    assert (result.blobs, bundles(result)) == (only_for(), [{}])
    assert "its descriptor is damaged" in result.stderr
