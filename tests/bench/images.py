"""An image of Debian with PyTorch in a virtual environment."""

import shutil
from pathlib import Path

from tests.bench.measure import ARCHSPLIT, MIB, OUT, Cost, Row, cost_of, ratio_row
from tests.bench.stacks import install_torch
from tests.support import images, roots
from tests.support.shell import run


def _download(root):
    return sum(row["size"] for row in images.tags(root)["v1"]["layers"])


def image():
    """Each command runs once, since a round takes minutes."""
    install_torch("venv")
    run("umoci", "init", "--layout", "fat")
    run("umoci", "new", "--image", "fat:v1")
    run("umoci", "insert", "--image", "fat:v1", roots.base_system("bookworm", "python3"), "/")
    inserting = cost_of(["umoci", "insert", "--image", "fat:v1", "venv", "/opt/venv"])
    shutil.rmtree("venv")
    unpacking = cost_of(["umoci", "unpack", "--rootless", "--image", "fat:v1", OUT / "bundle"])
    ours = cost_of([ARCHSPLIT, "prune", "fat", "--gpu", "sm_90", "--embedded", "-o", OUT / "pruned"])
    pruned, theirs = (OUT / "pruned").rename("pruned"), Cost(inserting.seconds + unpacking.seconds, 0)
    yield ratio_row("`prune` of the image to sm_90", "`umoci unpack`, and `umoci insert`", ours, theirs, 1, 500)
    before, after = _download("fat"), _download(pruned)
    sizes = f"**{after / before:.2f}** ({after / MIB:,.0f} MiB / {before / MIB:,.0f} MiB)"
    yield Row("its download", "the fat image's", sizes, "0.67", 3 * after <= 2 * before)

    assert images.digests(pruned)[0] == images.digests("fat")[0]
    run(ARCHSPLIT, "verify", "fat", pruned, "--gpu", "sm_90")
    root = images.unpacked(pruned)
    site = Path("/", next(root.glob("opt/venv/lib/*/site-packages")).relative_to(root))
    inside = ["bwrap", "--bind", root, "/", "--dev", "/dev", "--proc", "/proc", "--setenv", "PYTHONPATH", site]
    run(*inside, "/usr/bin/python3", "-c", "import torch")
