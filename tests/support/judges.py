"""What the vendors' tools find in a file, in a form that can be compared with archsplit's."""

import hashlib
import re
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.shell import archsplit, archsplit_json, run, validated


def inspected(path):
    """Objects by target."""
    (row,) = archsplit_json("inspect", path)["files"]
    assert sum(row["layout"].values()) == row["size"] == Path(path).stat().st_size
    assert min(row["layout"].values()) >= 0
    assert row["layout"]["code"] == sum(target["bytes"] for target in row["targets"])
    return {target["id"]: target["objects"] for target in row["targets"]}


def extracted(path, *options):
    """How often each target and SHA-256 occurs among the files that `extract` writes."""
    with tempfile.TemporaryDirectory(dir=".") as output:
        archsplit("extract", path, "-o", output, *options)
        rows = validated(Path(output, "manifest.json").read_text(), "extract")["objects"]
        assert len(rows) == len(list(Path(output).glob("*/*")))
        for row in rows:
            assert sha256(Path(output, row["file"]).read_bytes()) == row["sha256"]
        return Counter((row["target"], row["sha256"]) for row in rows)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def counts(objects):
    return Counter(target for target, _ in objects.elements())


def by_roc_obj_ls(path):
    found = Counter()
    with open(path, "rb") as file:
        for target, offset, size in re.findall(
            r"amdhsa--(\S+?) *file:.*offset=(\d+)&size=(\d+)", run("roc-obj-ls", path).stdout
        ):
            file.seek(int(offset))
            found[target, sha256(file.read(int(size)))] += 1
    return found


def by_bundler(path):
    """For a file that is one bundle."""
    found = Counter()
    bundler = ["clang-offload-bundler-22", "--type=o", f"--input={path}"]
    for entry in run(*bundler, "--list").stdout.split():
        if not entry.startswith("host"):
            run(*bundler, "--unbundle", f"--targets={entry}", "--output=unbundled")
            found[entry.partition("amdhsa--")[2], sha256(Path("unbundled").read_bytes())] += 1
    return found


def by_cuobjdump(tool, path):
    """cuobjdump calls five of cuBLAS's cubins sm_50a, sm_60a and sm_61a. Before sm_90 there is no such target."""
    found = Counter()
    with tempfile.TemporaryDirectory(dir=".") as output:
        for option in ("-xelf", "-xptx"):
            run(tool, "-all", option, "all", Path(path).absolute(), cwd=output)
        for file in Path(output).iterdir():
            target, kind = re.search(r"(sm_\d+[af]?)\.(cubin|ptx)$", file.name).groups()
            target = re.sub(r"(?<=_[5-8]\d)a", "", target)
            found[target if kind == "cubin" else target.replace("sm", "compute"), sha256(file.read_bytes())] += 1
    return found
