"""Small cases for each condition that decides what moves, what is deleted and what passes."""

from pathlib import Path

import pytest

import splitter
from tests.support import formats, stored
from tests.support.code_files import cubin, fatbin, ptx
from tests.support.packages import files_of, make_tree

pytestmark = pytest.mark.fast

LIBRARY = "rocblas/library"


def tensile(*gpus):
    return {f"{LIBRARY}/TensileLibrary_lazy_{gpu}.dat": gpu.encode() for gpu in gpus}


def tree_of(files, name="tree"):
    return make_tree(Path(name).absolute(), files, name=None)


def removed(files, gpus):
    return splitter.prune(tree_of(files), gpus=gpus, in_place=True).to_json()["removed_files"]


def test_a_data_file_stays_if_any_chosen_gpu_opens_it():
    assert removed(tensile("gfx900", "gfx906", "gfx1030"), "gfx900,gfx1030") == [*tensile("gfx906")]


def test_a_file_stays_that_a_chosen_gpu_s_link_leads_to():
    files = tensile("gfx900", "gfx906") | dict.fromkeys(tensile("gfx1030"), "TensileLibrary_lazy_gfx900.dat")
    assert removed(files, "gfx1030") == [*tensile("gfx906")]


def test_code_for_a_target_that_no_table_knows_stays():
    assert removed({"a": cubin(80), "b": cubin(90), "c": cubin(131)}, "90") == ["a"]


def test_a_directory_stays_that_holds_something_which_was_passed_over():
    listing = "var/lib/dpkg/info/k.list"
    tree = tree_of({listing: b"/old\n/old/k\n", "old/k": cubin(80), "old/.git/HEAD": b"", "k": cubin(90)})
    splitter.prune(tree, gpus="90", in_place=True)
    assert (files_of(tree / "old"), (tree / listing).read_text()) == ({".git/HEAD"}, "/old\n")


def test_ptx_stays_where_the_list_asks_for_it():
    entries = [(2, 80, 0x11, cubin(80)), (2, 90, 0x11, cubin(90)), (1, 90, 0x11, ptx(90))]
    splitter.prune(tree := tree_of({"k": formats.make_fatbin(entries)}), gpus="9.0+PTX", in_place=True)
    assert splitter.inspect(tree).targets == ("sm_90", "compute_90")


def test_lto_ir_stays_beside_a_cubin():
    entries = [(2, 80, 0x11, cubin(80)), (2, 90, 0x11, cubin(90)), (8, 90, 0x11, bytes(8))]
    splitter.prune(tree := tree_of({"k": formats.make_fatbin(entries)}), gpus="90", in_place=True)
    assert set(splitter.inspect(tree).targets) == {"sm_90", "lto_90"}


def test_the_same_gpus_may_be_named_again_though_they_could_run_what_went():
    library = formats.make_fatbin([(2, each, 0x11, cubin(each)) for each in (80, 90)])
    tree = tree_of({"k": library, "libk.so": stored.library()})
    splitter.prune(tree, gpus="90", in_place=True)
    record = tree / ".archsplit.pruned.json"
    record.write_text(record.read_text().replace('"sm_80"', '"compute_80"'))
    assert splitter.prune(tree, gpus="90", in_place=True).to_json()["replaced_files"] == []


def homes(files):
    fat = stored.data_package(Path("fat"), gpus=())
    make_tree(fat, files, name=None)
    packages = splitter.split(fat, dry_run=True).packages
    return {path: package.family for package in packages for path in package.data_files}


def test_a_conffile_does_not_move():
    (listed,) = tensile("gfx900")
    files = tensile("gfx900", "gfx1030") | {"DEBIAN/conffiles": f"/{listed}\n".encode()}
    assert homes(files) == dict.fromkeys(tensile("gfx1030"), "gfx10")


def test_a_file_does_not_move_away_from_a_link_to_it():
    files = tensile("gfx900", "gfx1030") | {f"{LIBRARY}/default.dat": "TensileLibrary_lazy_gfx900.dat"}
    assert homes(files) == dict.fromkeys(tensile("gfx1030"), "gfx10")


def test_a_cubin_does_not_move_away_from_a_gpu_that_can_run_it():
    assert homes({"a": cubin(80), "b": cubin(86), "c": cubin(90)}) == {"b": "sm86", "c": "sm90"}


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda out: (out / "notes_sm_80.txt").unlink(), "missing"),
        (lambda out: (out / "k").write_bytes(fatbin(86)), "pick"),
        (lambda out: (out / "notes_sm_80.txt").chmod(0o600), "damage"),
    ],
)
def test_verify_fails_a_pruning_that_took_too_much(spoil, kind):
    tree = tree_of({"k": fatbin(75, 86, 90), "notes_sm_80.txt": b"mine"})
    splitter.prune(tree, "out", gpus="86,90")
    assert splitter.verify(tree, "out", gpus="86,90").findings == ()
    spoil(Path("out"))
    assert [finding.kind for finding in splitter.verify(tree, "out", gpus="86,90").findings] == [kind]


def test_check_fails_a_gpu_without_the_data_that_its_library_needs():
    tree = tree_of(tensile("gfx900"))
    assert splitter.check(tree, gpus="gfx900").passed
    assert not splitter.check(tree, gpus="gfx900,gfx1030").passed
