"""No byte is moved, blanked or deleted without a ground, by `prune` or by `split`."""

import bz2
import gzip
import lzma
import os
import shutil
import tempfile
from pathlib import Path
from random import Random

import pytest
import zstandard
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import splitter
from tests.support import build, stored
from tests.support.code_files import bundle, cubin, fatbin, hsaco, ptx
from tests.support.hosts import library_around
from tests.support.loading import install, split_trees
from tests.support.packages import files_of, make_tree, snapshot
from tests.support.shell import archsplit, archsplit_json, run

GPUS = "gfx1030,sm_90"
TENSILE = "lib/rocblas/library"
# What is proved to be other GPUs', whatever it is called.
OTHERS = [
    *(cubin(80), cubin(100), hsaco("gfx90a"), ptx(100), fatbin(80), bundle("gfx900")),
    *(cubin(80) + bytes(24) + cubin(80), ptx(100) + b"// the end\n\0", gzip.compress(cubin(80))),
    *(zstandard.compress(hsaco("gfx900")), lzma.compress(cubin(75)), bz2.compress(ptx(120))),
]
NEEDED = [
    *(cubin(90), hsaco("gfx1030"), ptx(80), cubin(80) + cubin(90), ptx(100) + ptx(90), fatbin(80) + cubin(90)),
    gzip.compress(cubin(80)) + gzip.compress(cubin(90)),
]
# Not GPU code from the first byte to the last, or not for a GPU that is known.
OWN = [
    *(b"my results\n", b"", b"CCOB is an acronym\n", b"see:\n" + cubin(80), cubin(80) + b"my notes", cubin(80)[:-9]),
    *(ptx(100) + b'{"key": 1}\n', ptx(100)[:-3], b"print('''" + ptx(100) + b"''')", fatbin(80) + b"my notes"),
    *(lzma.compress(cubin(80)) + b"my notes", gzip.compress(cubin(80) + b"!"), cubin(199), cubin(80)[:64]),
]
DIRECTORIES = ["", "home/rocblas/bench", TENSILE, f"{TENSILE}/gfx90a", "share/miopen/db", "hsa/gfx900", "sm_80/x"]
NAMES = [
    *("results_gfx90a.csv", "gemm_sm80.cubin", "rules_sm86.co", "k_gfx1030.hsaco", "kernel.ptx", "a1b2c3", "sm_90.bin"),
    *("TensileLibrary_lazy_gfx90a.dat.bak", "gfx90a68.ufdb.txt", "gfx90a_traits.hpp", "k.cubin.gz"),
]
KNOWN = {f"{TENSILE}/TensileLibrary_lazy_{gpu}.dat": gpu.encode() for gpu in ("gfx90a", "gfx1030")}
WRONG_PLACE = {"backup/TensileLibrary_lazy_gfx90a.dat": b"mine", "home/miopen/gfx90a68.db": b"mine"}


@pytest.mark.parametrize("seed", [*(pytest.param(n, marks=pytest.mark.fast) for n in range(2)), *range(2, 12)])
def test_users_files_among_gpu_files(seed):
    random = Random(seed)
    paths = random.sample([os.path.join(directory, name) for directory in DIRECTORIES for name in NAMES], 50)
    files = {path: random.choice([*OTHERS, *NEEDED, *OWN]) for path in paths}
    with tempfile.TemporaryDirectory(dir=".") as name:
        files = files | KNOWN | WRONG_PLACE
        before = make_tree(Path(name, "before"), {"lib/libmade.so.1": stored.library(), **files}, name=None)
        after = shutil.copytree(before, Path(name, "after"))
        left = splitter.prune(after, gpus=GPUS, in_place=True, drop_unserved=True).to_json()["left"]
        witnesses = {row["path"] for row in left if row["kind"] == "witness"}
        others = {path for path, content in files.items() if content in (*OTHERS, b"gfx90a")}
        assert {path for path in files if not (after / path).exists()} == others - witnesses
        assert all((after / path).read_bytes() == files[path] for path in files.keys() - others)
        assert splitter.verify(before, after, gpus=GPUS).findings == ()

        own = [path for path, content in files.items() if content in (*OWN, b"mine")]
        splitter.split(before, Path(name, "out"), layout="prefix", name="made", loader=False)
        assert all(Path(name, "out/made", path).read_bytes() == files[path] for path in own)


@pytest.mark.fast
@pytest.mark.parametrize("content", [*NEEDED, *OWN], ids=lambda content: repr(content[-12:]))
def test_verify_fails_a_removal_without_a_ground(tmp_path, content):
    files = {"lib/libmade.so.1": stored.library()}
    before = make_tree(tmp_path / "before", files | {f"{TENSILE}/gfx90a/k_gfx90a.co": content}, name=None)
    findings = splitter.verify(before, make_tree(tmp_path / "after", files, name=None), gpus=GPUS).findings
    assert [(each.kind, os.path.basename(each.file)) for each in findings] == [("missing", "k_gfx90a.co")]


@pytest.mark.fast
def test_what_lacks_a_ground_is_summed_up_with_the_setting_that_gives_one(tmp_path):
    tables = {f"tuning/{gpu}/{n}.json": bytes(100) for gpu in ("gfx900", "gfx1030") for n in range(50)}
    tree = make_tree(tmp_path / "tree", {"libmade.so.1": stored.library(), **tables}, name=None)
    (line,) = [each for each in splitter.prune(tree, "out", gpus=GPUS).to_text().splitlines() if "[[data]]" in each]
    assert "4.9 KiB in tuning/gfx900/0.json and 49 more files" in line
    (left,) = splitter.split(tree, dry_run=True, name="made", loader=False).to_json()["originals"][0]["left"]
    assert (left["bytes"], "[[data]]" in left["reason"]) == (10_000, True)

    Path("archsplit.toml").write_text('[[data]]\ndirectories = ["tuning"]\npatterns = ["{gpu}/*.json"]\n')
    assert len(splitter.prune(tree, "less", gpus=GPUS).to_json()["removed_files"]) == 50
    assert splitter.verify(tree, "less", gpus=GPUS).passed
    assert {row["ground"] for row in archsplit_json("inspect", tree)["per_gpu_files"]} == {"configuration"}
    Path("archsplit.toml").unlink()
    assert len(splitter.verify(tree, "less", gpus=GPUS).findings) == 50


@pytest.mark.fast
def test_every_command_gives_the_same_ground(tmp_path):
    files = {**KNOWN, "named_sm90.cubin": cubin(80), "3f2a": cubin(90), "notes_gfx900.txt": b"mine"}
    tree = make_tree(tmp_path / "tree", files, name=None)
    assert {row["path"]: (*row["gpus"], row["ground"]) for row in archsplit_json("inspect", tree)["per_gpu_files"]} == {
        f"{TENSILE}/TensileLibrary_lazy_gfx90a.dat": ("gfx90a", "known-name"),
        f"{TENSILE}/TensileLibrary_lazy_gfx1030.dat": ("gfx1030", "known-name"),
        "named_sm90.cubin": ("sm_80", "content"),
        "3f2a": ("sm_90", "content"),
    }
    splitter.split(tree, "out", layout="prefix", name="made")
    assert (files_of(Path("out/made-sm80")), files_of(Path("out/made-sm90"))) == ({"named_sm90.cubin"}, {"3f2a"})
    assert splitter.verify(tree, "out").passed
    assert splitter.check(tree, gpus="gfx900,gfx90a").failing_gpus == ("gfx900",)


@pytest.mark.fast
def test_the_library_s_directory_may_start_above_the_input(tmp_path):
    make_tree(tmp_path / "opt", KNOWN, name=None)
    shutil.copytree(f"opt/{TENSILE}", "before")
    splitter.prune(f"opt/{TENSILE}", gpus="gfx1030", in_place=True)
    assert [path.name for path in Path("opt").rglob("*.dat")] == ["TensileLibrary_lazy_gfx1030.dat"]
    assert splitter.verify("before", f"opt/{TENSILE}", gpus="gfx1030").passed


# ---- Text beside embedded code ----

TEXTS = [
    *(b"see https://example.org/a\n", b'{\n "key": {"a": 1}\n}\n' * 30, b"int main() { return 0; }\n" * 20, b"}\n"),
    *(b"// my own comment\n", b".global warming is real; .func of x;", b"/* never closed", b".version 2 is out\n"),
    *("größer als 1".encode(), b"\n\n\t ", b"x" * 9000),
]
BLOBS = [ptx(100, 400), ptx(120, 90), cubin(80, b"c" * 5000), fatbin(80), zstandard.compress(ptx(100, 90))]
UNBLANKED = [ptx(80, 90), zstandard.compress(cubin(80) + cubin(90)), zstandard.compress(cubin(80) + b"my notes")]
# What follows each string: C ends it with a zero, Rust and Go pack theirs, and `ld -b binary` may pad a file.
LAYOUTS = {"c": lambda size: b"\0", "packed": lambda size: b"", "aligned": lambda size: bytes(-size % 16)}
PRINTER = (
    "#include <stdio.h>\nextern char pool[], pool_end[];\nint main() { fwrite(pool, 1, pool_end - pool, stdout); }"
)


def program_with(directory, pool):
    (directory / "pool").write_bytes(pool)
    (directory / "main.c").write_text(PRINTER)
    lines = ['.section .note.GNU-stack,""', ".section .rodata", ".globl pool, pool_end", 'pool: .incbin "pool"']
    run("gcc", "main.c", "-xassembler", "-", "-o", "app", input="\n".join([*lines, "pool_end:", ""]), cwd=directory)
    return directory / "app"


@settings(max_examples=20, phases=[Phase.generate])
@given(st.sampled_from(list(LAYOUTS)), st.lists(st.sampled_from([*TEXTS, *BLOBS, *BLOBS, *UNBLANKED]), min_size=3))
def test_text_before_and_after_embedded_code(layout, parts):
    pool, places = b"", []
    for part in (cubin(90), *parts, cubin(75, b"d" * 999)):
        places.append((part, slice(len(pool), len(pool) + len(part))))
        pool += part + LAYOUTS[layout](len(pool) + len(part))
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:
        app = program_with(Path(name), pool)
        splitter.prune(app, f"{app}.pruned", gpus="sm_90", embedded=True)
        assert splitter.verify(app, f"{app}.pruned", gpus="sm_90").findings == ()
        hollowed = install(split_trees(app, Path(name, "out"), "--embedded"), Path(name, "root"), [])
        for program, blanked in ((f"{app}.pruned", BLOBS), (hollowed, ())):
            got = run(
                "sh", "-c", '"$0" | od -An -v -tx1', program, env={"LD_LIBRARY_PATH": build.loader().parent}
            ).stdout
            for part, place in places[1:-1]:
                if part in TEXTS or part in blanked or part is UNBLANKED[-1]:
                    assert (bytes.fromhex(got)[place] == part) == (part not in blanked), part[:40]


RUST = """
static TEXTS: [&str; 4] = ["see http://example.org\\n",
    include_str!("a.ptx"), "{ \\"after\\": 1 }", include_str!("b.ptx")];
fn main() { for text in unsafe { std::ptr::read_volatile(&TEXTS) } { print!("{text}|"); } }
"""
GO = """
package main
import (_ "embed"; "os")
//go:embed a.ptx
var a string
//go:embed b.ptx
var b string
var texts = []string{"see http://example.org\\n", a, "{ \\"after\\": 1 }", b}
func main() { for _, text := range texts { os.Stdout.WriteString(text + "|") } }
"""
COMPILERS = {
    "main.rs": (RUST, ["rustc", "-O", "main.rs", "-o", "app"]),
    "main.go": (GO, ["go", "build", "-buildmode=pie", "-ldflags=-linkmode=external", "-o", "app", "main.go"]),
}


@pytest.mark.parametrize("name", COMPILERS)
def test_the_strings_of_real_compilers(tmp_path, name):
    source, command = COMPILERS[name]
    a, b = (
        build.nvcc("k.ptx", "-ptx", f"-arch=sm_{n}", build.SAMPLES / "cuda/scale.cu").read_text() for n in (100, 90)
    )
    make_tree(tmp_path, {name: source.encode(), "a.ptx": a.encode(), "b.ptx": b.encode()}, name=None)
    run(*command, env={"GOCACHE": tmp_path / "cache", "GOPATH": tmp_path / "go"})
    assert splitter.inspect("app").targets == ("compute_90", "compute_100")
    archsplit("prune", "app", "--gpu", "sm_90", "--embedded", "-o", "pruned")
    archsplit("verify", "app", "pruned", "--gpu", "sm_90")
    first, blanked, *rest = run("./pruned").stdout.split("|")
    assert [first, *rest] == ["see http://example.org\n", '{ "after": 1 }', b, ""]
    assert blanked == a[-256:].rjust(len(a), "\0")


def test_verify_fails_text_that_was_blanked_with_its_neighbour(tmp_path):
    code, text = ptx(100, 90), TEXTS[1]
    app = program_with(tmp_path, cubin(90) + code + text)
    Path("pruned").write_bytes(app.read_bytes().replace(code + text[:99], bytes(len(code) + 99)))
    assert not splitter.verify(app, "pruned", gpus="sm_90").passed


# ---- What a linker or the library itself may still look for ----


@pytest.mark.parametrize("appended", [b"WEIGHTS!" * 4096, bytes(16384), b"!"])
def test_a_library_with_appended_data_stays_whole(tmp_path, appended):
    library = library_around(tmp_path, [bundle("gfx900", "gfx1030")] * 9).read_bytes()
    files = {"lib/model.so": library + appended, "lib/other.so": library + b"\0"}
    tree = make_tree(tmp_path / "tree", files, name=None)
    (left,) = splitter.prune(tree, "pruned", gpus="gfx1030").to_json()["left"]
    splitter.split(tree, "out", layout="prefix", name="made")
    for result in (Path("pruned"), Path("out/made")):
        assert [(result / path).read_bytes() == files[path] for path in files] == [True, False]
    assert (left["path"], left["kind"]) == ("lib/model.so", "appended-data")
    Path("pruned/lib/model.so").write_bytes(Path("pruned/lib/other.so").read_bytes()[:-1] + appended)
    assert "appended to it has moved" in archsplit("verify", tree, "pruned", "--gpu", "gfx1030", status=1).stdout


def test_lto_ir_stays_for_the_linker():
    codes = [f"-gencode=arch=compute_{n},code=[sm_{n},lto_{n}]" for n in (80, 90)]
    archive = build.archive(build.nvcc("k.o", "-dc", *codes, build.SAMPLES / "cuda/offset.cu"))
    splitter.prune(archive, "libk.a", gpus="sm_90")
    assert splitter.inspect("libk.a").targets == ("sm_90", "lto_90")
    assert splitter.verify(archive, "libk.a", gpus="sm_90").passed
    run(build.cuda12_tool("nvprune"), *build.gencode("sm_90"), archive, "-o", "theirs.a")
    assert any("lto_90" in each.message for each in splitter.verify(archive, "theirs.a", gpus="sm_90").findings)


def test_later_gpus_keep_the_ptx_that_they_can_run():
    fat = build.cuda_library("sm_80 compute_80 sm_90a compute_90a")
    splitter.prune(fat, "pruned.so", gpus="9.0+PTX")
    assert splitter.inspect("pruned.so").targets == ("sm_90a", "compute_80", "compute_90a")
    splitter.prune(fat, "less.so", gpus="9.0")
    assert "lost compute_80" in archsplit("verify", fat, "less.so", "--gpu", "9.0+PTX", status=1).stdout


@pytest.mark.fast
def test_stores_that_go_by_content_stay(tmp_path):
    stores = {".git/lfs/objects/3f/2a": cubin(80), "pkgs/k-1-0/k.cubin": cubin(80), "cache/k": stored.library()}
    marks = {"pkgs/k-1-0/info/repodata_record.json": b"{}", "cache/CACHEDIR.TAG": b""}
    tree = make_tree(tmp_path / "tree", {"lib.so": stored.library(), **stores, **marks}, name=None)
    (tree / "cache/twin.so").hardlink_to(tree / "lib.so")
    copy = splitter.prune(tree, "copy", gpus=GPUS).to_json()
    assert splitter.verify(tree, "copy", gpus=GPUS).findings == ()
    result = splitter.prune(tree, gpus=GPUS, in_place=True)
    for report in (copy, result.to_json()):
        assert (report["replaced_files"], report["removed_files"]) == (["lib.so"], [])
    assert "stay on the disk while other links lead to them" in result.to_text()
    assert snapshot(Path("copy")).items() < snapshot(tree).items()
