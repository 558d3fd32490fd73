"""Writing images: as an OCI layout, as a tar of one, or through skopeo."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from splitter.base.compress import compressed
from splitter.base.errors import BadInputError
from splitter.base.files import concatenate, write_file
from splitter.base.output import check_output, check_writable, require_absent
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.formats.image import remote
from splitter.formats.image.reading import (
    DOCKER_INDEX,
    FULL_NAME,
    INDEX,
    MARKER,
    REF_NAME,
    Image,
    ImageBlob,
    ImageSet,
    ImageTag,
    Json,
)
from splitter.formats.image.unpacking import OpenImage, plain_layer
from splitter.formats.layers import LayerEdit, new_tar
from splitter.tree import FIXED_TIME, new_file

_TYPE = "application/vnd.oci.image."
_LAYER_ENDINGS = {None: "", "gzip": "+gzip", "zstd": "+zstd"}


@dataclass(frozen=True)
class Layer:
    """One that is in the output."""

    descriptor: Json
    diff_id: str
    # For one that is added: its row of the history.
    comment: str = ""


class LayoutWriter:
    """Fills a directory. Nothing names an image before `finish`."""

    def __init__(self, directory: Path, session: Session) -> None:
        self.directory, self._session = directory, session
        (directory / "blobs/sha256").mkdir(parents=True)
        self._tags: list[Json] = []
        self._saved: list[Json] = []
        self._documents: dict[str, Json] = {}

    def _store(self, chunks: Iterable[bytes], kind: str) -> Json:
        state = hashlib.sha256()
        stored = self._session.scratch.store(_watched(chunks, state))
        assert isinstance(stored.source, Path)
        stored.source.replace(self.directory / "blobs/sha256" / state.hexdigest())
        return {"mediaType": _TYPE + kind, "digest": f"sha256:{state.hexdigest()}", "size": stored.size}

    def _store_json(self, document: Json, kind: str) -> Json:
        descriptor = self._store([_encoded(document)], kind)
        self._documents[descriptor["digest"]] = document
        return descriptor

    def kept_layer(self, layer: ImageBlob, diff_id: str) -> Layer:
        """It has been read, and so its digest has been checked."""
        if layer.codec not in _LAYER_ENDINGS:
            return self.new_layer(layer.plain_chunks(), "gzip", layer.span.size)
        kind = f"layer.v1.tar{_LAYER_ENDINGS[layer.codec]}"
        if (layer.is_diff_id and layer.codec) or not layer.digest.startswith("sha256:"):
            return Layer(self._store(layer.span.windows(), kind), diff_id)
        if not (path := self.directory / "blobs" / layer.digest.replace(":", "/")).exists():
            concatenate(path, [layer.span])
        descriptor = {"mediaType": _TYPE + kind, "digest": layer.digest, "size": layer.span.size}
        return Layer(descriptor | ({"annotations": layer.annotations} if layer.annotations else {}), diff_id)

    def new_layer(self, plain: Iterable[bytes], codec: str | None, size: int, comment: str = "") -> Layer:
        """`size` is only for showing progress."""
        state, workers, codec = hashlib.sha256(), self._session.workers, codec if codec in _LAYER_ENDINGS else "gzip"

        def shown() -> Iterator[bytes]:
            done = 0
            for chunk in _watched(plain, state):
                workers.progress("Writing a layer", min(done := done + len(chunk), size), size)
                yield chunk

        descriptor = self._store(compressed(shown(), codec, workers), f"layer.v1.tar{_LAYER_ENDINGS[codec]}")
        return Layer(descriptor, f"sha256:{state.hexdigest()}", comment)

    def edited_layers(self, opened: OpenImage, edits: Mapping[int, LayerEdit]) -> list[Layer]:
        """Each of the image's layers. Those without an edit keep their digests."""
        layers = []
        for number, (blob, diff_id) in enumerate(
            zip(opened.image.layers, opened.image.config["rootfs"]["diff_ids"] or (), strict=True)
        ):
            if number not in edits:
                layers.append(self.kept_layer(blob, diff_id))
                continue
            with self._session.scratch_space():
                plain = plain_layer(blob, self._session) if number in opened.released else opened.stack.plain[number]
                layers.append(self.new_layer(opened.stack.edited(number, edits[number], plain), blob.codec, plain.size))
        return layers

    def manifest(self, image: Image, layers: Sequence[Layer]) -> Json:
        """Writes the image with those layers, and returns its descriptor."""
        old = image.config
        config = old | {"rootfs": old["rootfs"] | {"diff_ids": [layer.diff_id for layer in layers]}}
        if old.get("history"):
            created = {"created": old["created"]} if "created" in old else {}
            added = [
                created | {"created_by": "archsplit split", "comment": each.comment} for each in layers if each.comment
            ]
            config["history"] = old["history"] + added
        chunks = image.config_blob.span.windows() if config == old else [_encoded(config)]
        manifest: Json = {
            "schemaVersion": 2,
            "mediaType": f"{_TYPE}manifest.v1+json",
            "config": self._store(chunks, "config.v1+json"),
            "layers": [layer.descriptor for layer in layers],
        }
        return self._store_json(manifest | _annotated(image.annotations), "manifest.v1+json")

    def tag(self, tag: ImageTag, manifests: Mapping[Image, Json], ending: str = "") -> None:
        """Names the new form of a tag's images. `ending` goes after the tag's own name."""
        names = {key: value + ending for key, value in tag.annotations.items() if key in (REF_NAME, FULL_NAME)}
        descriptor = manifests[tag.images[0]]
        manifest = self._documents[descriptor["digest"]]
        paths = ["blobs/" + each["digest"].replace(":", "/") for each in (manifest["config"], *manifest["layers"])]
        self._saved.append(
            {"Config": paths[0], "RepoTags": [names[FULL_NAME]] if FULL_NAME in names else [], "Layers": paths[1:]}
        )
        if tag.index is not None:
            rows = [manifests[image] | image.descriptor for image in tag.images]
            index = {"schemaVersion": 2, "mediaType": f"{_TYPE}index.v1+json", "manifests": rows}
            descriptor = self._store_json(index | _annotated(tag.index), "index.v1+json")
        self._tags.append(descriptor | _annotated(tag.annotations | names))

    @property
    def tag_names(self) -> list[str]:
        return [each["annotations"][REF_NAME] for each in self._tags]

    def finish(self, for_docker: bool) -> None:
        write_file(self.directory / MARKER, [_encoded({"imageLayoutVersion": "1.0.0"})])
        write_file(self.directory / INDEX, [_encoded({"schemaVersion": 2, "manifests": self._tags})])
        if for_docker:
            write_file(self.directory / DOCKER_INDEX, [_encoded(self._saved)])


def _annotated(annotations: Json) -> Json:
    return {"annotations": annotations} if annotations else {}


def _encoded(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def _watched(chunks: Iterable[bytes], state: "hashlib._Hash") -> Iterator[bytes]:
    for chunk in chunks:
        state.update(chunk)
        yield chunk


def tags_for(images: ImageSet, output: Path | None) -> list[ImageTag]:
    """The tags to write. A registry's name has its own, and a layout's image without a name gets `latest`."""
    if output and (name := remote.name_of(output)):
        if len({tag.images for tag in images.tags}) > 1:
            raise BadInputError(images.origin, f"it has several images, and {name} names one", "write to a directory")
        return [replace(images.tags[0], annotations={REF_NAME: remote.with_tag(name)[1]})]
    return [
        tag
        if tag.name
        else replace(tag, annotations=tag.annotations | {REF_NAME: f"image{number}" if number else "latest"})
        for number, tag in enumerate(images.tags)
    ]


def dropped_warnings(images: ImageSet) -> list[str]:
    what = f"{images.artifacts:,} signatures, attestations or other things that name the old digests"
    return [f"{what} are dropped from {images.origin}; sign the result"] if images.artifacts else []


@contextmanager
def open_output(output: Path | None, source: Path, dry_run: bool, session: Session) -> Iterator[LayoutWriter | None]:
    """The output appears when the block has succeeded. A dry run gets no writer."""
    name, is_tar = output and remote.name_of(output), output and output.suffix == ".tar"
    if name:
        remote.require_skopeo(name)
    elif output and (output.suffixes[-2:-1] == [".tar"] or output.suffix == ".tgz"):
        raise BadInputError(
            str(output), "an image's tar is not compressed, since its layers are", "end the name in .tar"
        )
    if dry_run or not output:
        if output and not name:
            require_absent(output) if is_tar else check_output(output, [source])
            check_writable(output)
        with session.scratch_space():
            yield None
    elif name:
        with session.scratch_space():
            yield (writer := LayoutWriter(session.scratch.new_path(), session))
            writer.finish(for_docker=False)
            # The plain tag comes last, so that whoever sees it can rely on the others.
            for tag in reversed(writer.tag_names):
                remote.push(writer.directory, tag, f"{remote.with_tag(name)[0]}:{tag}", session)
    elif is_tar:
        with session.staging_file(output) as path:
            yield (writer := LayoutWriter(session.scratch.new_path(), session))
            writer.finish(for_docker=True)
            files = sorted((each for each in writer.directory.rglob("*") if each.is_file()), reverse=True)
            members = [
                new_file(str(each.relative_to(writer.directory)), Span.of_scratch(each), FIXED_TIME) for each in files
            ]
            write_file(path, new_tar(members, {}))
    else:
        with session.staging(output, [source]) as stage:
            yield (writer := LayoutWriter(stage, session))
            writer.finish(for_docker=False)
