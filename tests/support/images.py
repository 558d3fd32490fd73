"""Images made from lists of tar entries, and umoci's view of an image."""

import gzip
import hashlib
import io
import json
import os
import stat
import tarfile
from pathlib import Path

import zstandard

from tests.support.shell import run

TYPE = "application/vnd.oci.image."
_CODECS = {"": bytes, "+gzip": lambda data: gzip.compress(data, 1, mtime=0), "+zstd": zstandard.compress}


def layer(entries):
    """Each is a path with bytes or a Path for a file, None for a directory, "->X" for a symlink or "=>X" for a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.PAX_FORMAT) as archive:
        for path, content, *attributes in entries:
            info, data = tarfile.TarInfo(path), content.read_bytes() if isinstance(content, Path) else content
            info.mode = 0o755
            if isinstance(data, bytes):
                info.size = len(data)
            elif data is None:
                info.type = tarfile.DIRTYPE
            else:
                info.type, info.linkname = tarfile.SYMTYPE if data[0] == "-" else tarfile.LNKTYPE, data[2:]
            for name, value in dict(*attributes).items():
                setattr(info, name, value)
            archive.addfile(info, io.BytesIO(data) if info.size else None)
    return buffer.getvalue()


def blob(root, data, kind):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    Path(root, "blobs/sha256").mkdir(parents=True, exist_ok=True)
    Path(root, "blobs/sha256", digest := hashlib.sha256(data).hexdigest()).write_bytes(data)
    return {"mediaType": TYPE + kind, "digest": f"sha256:{digest}", "size": len(data)}


def manifest(root, layers, codec="+gzip", architecture="amd64"):
    tars = [each if isinstance(each, bytes) else layer(each) for each in layers]
    config = {
        "architecture": architecture,
        "os": "linux",
        "config": {"Env": ["A=1"]},
        "history": [{"created_by": f"step {number}"} for number in range(len(tars))],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(each).hexdigest()}" for each in tars]},
    }
    rows = [blob(root, _CODECS[codec](each), f"layer.v1.tar{codec}") for each in tars]
    document = {"schemaVersion": 2, "config": blob(root, config, "config.v1+json"), "layers": rows}
    return blob(root, document, "manifest.v1+json")


def named(root, descriptor, tag="v1"):
    index = {
        "schemaVersion": 2,
        "manifests": [descriptor | {"annotations": {"org.opencontainers.image.ref.name": tag}}],
    }
    Path(root, "index.json").write_text(json.dumps(index))
    Path(root, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return root


def make(root, layers, **options):
    return named(root, manifest(root, layers, **options))


def document(root, descriptor):
    return json.loads(Path(root, "blobs", descriptor["digest"].replace(":", "/")).read_text())


def tags(root):
    """The manifest or the index of each."""
    rows = json.loads(Path(root, "index.json").read_text())["manifests"]
    return {row["annotations"]["org.opencontainers.image.ref.name"]: document(root, row) for row in rows}


def digests(root, tag="v1"):
    return [row["digest"] for row in tags(root)[tag]["layers"]]


def unpacked(root, tag="v1"):
    bundle = Path(f"{root}-{tag}.bundle").absolute()
    run("umoci", "unpack", "--rootless", "--image", f"{root}:{tag}", bundle)
    return bundle / "rootfs"


def view(root):
    """By path: a file's bytes, a link's target, or None for a directory."""
    found = {}
    for directory, directories, files in os.walk(root):
        for path in (Path(directory, name) for name in directories + files):
            mode = path.lstat().st_mode
            found[str(path.relative_to(root))] = (
                os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            )
    return found
