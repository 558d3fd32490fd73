"""`--embedded` on NVIDIA's own libraries, judged in memory by an independent scan."""

import shutil

import pytest

from tests.support import mirror
from tests.support.embedded import could_run, digests_in_memory, nvidia_library, scan
from tests.support.loading import install, split_trees
from tests.support.packages import control_of
from tests.support.shell import archsplit, archsplit_json

pytestmark = pytest.mark.corpus


@pytest.mark.parametrize("name", ["cuFFT", "cuBLASLt 12.4", "cuBLASLt 13", "cuSPARSELt", "cuDNN"])
def test_every_blob_that_a_gpu_could_run_is_at_its_address(tmp_path, name):
    fat = mirror.library("trixie", "libcublaslt12") if name == "cuBLASLt 12.4" else nvidia_library(name)
    blobs = list(scan(fat))
    (row,) = archsplit_json("inspect", fat)["files"]
    assert row["embedded"]["containers"] >= len(blobs) > 100

    def assert_in_memory(library, wanted):
        found = digests_in_memory(library, ((address, size) for address, size, _, _ in wanted), [fat.parent])
        assert found == [digest for _, _, digest, _ in wanted]

    trees = split_trees(fat, tmp_path / "out", "--embedded", "--name", "lib0")
    assert_in_memory(install(trees, tmp_path / "root"), blobs)
    for gpu in (86, 90, 103):
        claims = {tree.name: control_of(tree).get("X-Archsplit-Gpus", "").split() for tree in trees.iterdir()}
        own = [package.removeprefix("lib0-") for package, gpus in claims.items() if f"sm_{gpu}" in gpus]
        assert_in_memory(install(trees, tmp_path / "root", own), [blob for blob in blobs if could_run(blob[3], gpu)])

    archsplit("prune", fat, "--gpu", "sm_90", "--embedded", "-o", "pruned/")
    pruned = tmp_path / "pruned" / fat.name
    assert_in_memory(pruned, [blob for blob in blobs if could_run(blob[3], 90)])
    assert sum(size for _, size, _, entries in scan(pruned) if not could_run(entries, 90)) < 1 << 20
    shutil.rmtree(tmp_path)
    tmp_path.mkdir()
