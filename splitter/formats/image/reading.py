"""The images in an OCI layout, in a tar of one, or in what `docker save` writes."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from splitter.base import limits, tar
from splitter.base.errors import BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.stream import codec_of, decode
from splitter.formats.image import remote
from splitter.formats.layers import LayerStack
from splitter.scan.packed import plain_stream

MARKER, INDEX, DOCKER_INDEX = "oci-layout", "index.json", "manifest.json"
REF_NAME, FULL_NAME = "org.opencontainers.image.ref.name", "io.containerd.image.name"
_DIGEST = re.compile(r"(sha256|sha512):([0-9a-f]{64,128})")
_IMAGE_CONFIGS = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
_LAYER_TYPE = re.compile(r"application/vnd\.(?:oci\.image\.layer|docker\.image\.rootfs)\..*")
# The names at the top of what `docker save` writes.
_SAVED_NAME = re.compile(r"(?:\./)?(?:|\.|blobs(?:/.*)?|[0-9a-f]{64}(?:\.json|\.tar|/.*)?|repositories|sha256:.*)")
_ONE_GPU = re.compile(r"-(?:sm_[0-9]+|gfx[0-9a-f]+)$")
_DEEPEST_INDEX = 8
Json = dict[str, Any]


@dataclass(frozen=True)
class ImageBlob:
    """Bytes, and what they are said to hash to."""

    span: Span
    digest: str
    # What its descriptor says besides.
    annotations: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The digest is that of its bytes once they are decompressed, which is all that the old `docker save` gives.
    is_diff_id: bool = False

    @property
    def codec(self) -> str | None:
        return codec_of(self.span.head(8))

    def checked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Raises at the end if they are not what the digest says."""
        algorithm, _, expected = self.digest.partition(":")
        state = hashlib.new(algorithm)
        for chunk in chunks:
            state.update(chunk)
            yield chunk
        if state.hexdigest() != expected:
            raise self.span.error(f"damaged: it does not have the digest {self.digest}")

    def plain_chunks(self) -> Iterator[bytes]:
        windows = self.span.windows() if self.is_diff_id else self.checked(self.span.windows())
        chunks = decode(windows, codec, self.span.name) if (codec := self.codec) else windows
        yield from self.checked(chunks) if self.is_diff_id else chunks
        for _ in windows:
            pass


@dataclass(frozen=True, eq=False)
class Image:
    """One platform's image."""

    # Only what is to be kept of its manifest and of its descriptor in an index.
    annotations: Json
    descriptor: Json
    config: Json
    config_blob: ImageBlob
    layers: tuple[ImageBlob, ...]

    @property
    def platform(self) -> str:
        return "/".join(str(self.config[key]) for key in ("os", "architecture", "variant") if self.config.get(key))


@dataclass(frozen=True)
class ImageTag:
    """A name in a layout, which may be empty, and what it stands for."""

    annotations: Json
    images: tuple[Image, ...]
    # The annotations of its index. None if it names one image directly.
    index: Json | None = None

    @property
    def name(self) -> str:
        return str(self.annotations.get(REF_NAME, ""))


@dataclass
class ImageSet:
    origin: str
    tags: list[ImageTag] = field(default_factory=list)
    # How many signatures, attestations and other things it has that are no images; and the platforms that it lacks.
    artifacts: int = 0
    absent: list[str] = field(default_factory=list)

    @property
    def labels(self) -> dict[Image, str]:
        """What reports call each image, which may have several tags."""
        named = {image: f"{tag.name} {image.platform}".strip() for tag in self.tags[::-1] for image in tag.images[::-1]}
        return {i: f"{self.origin} ({name})" if len(named) > 1 else self.origin for i, name in reversed(named.items())}

    @property
    def distinct_labels(self) -> dict[Image, str]:
        """Without the images that a split has made for one GPU, where the one for all is there too."""
        layers = {tag.name: {each.digest for image in tag.images for each in image.layers} for tag in self.tags}
        parts = {
            name
            for name, own in layers.items()
            if _ONE_GPU.search(name) and own <= layers.get(_ONE_GPU.sub("", name), set())
        }
        kept = {image for tag in self.tags if tag.name not in parts for image in tag.images}
        return {image: label for image, label in self.labels.items() if image in kept}


def is_image(path: Path) -> bool:
    """By its content. A tar is read only as far as it has nothing that an image would not."""
    if remote.name_of(path):
        return True
    # As skopeo and umoci name an image.
    if ":" in str(path) and not os.path.lexists(path):
        hint = "an image is named by its file or directory alone, or as docker://NAME"
        raise BadInputError(str(path), "No such file or directory", hint)
    if path.is_dir():
        return (path / MARKER).is_file() and (path / INDEX).is_file()
    with suppress(BadInputError):
        if path.is_file() and tar.is_tar(plain_stream(span := Span.of_file(path)).read(512)):
            infos = (
                (info for info, _ in tar.members(plain_stream(span))) if codec_of(span.head(8)) else tar.headers(span)
            )
            names = set()
            for name in (info.name.removeprefix("./") for info in infos):
                if name not in (MARKER, INDEX, DOCKER_INDEX) and not _SAVED_NAME.fullmatch(name):
                    return False
                names.add(name)
                if name == MARKER or name.startswith("blobs/sha256/") or (DOCKER_INDEX in names and len(names) > 2):
                    return True
    return False


def read_images(path: Path, session: Session) -> ImageSet:
    """No layer is read yet. The result is good while the session's present scratch space is."""
    origin = remote.name_of(path) or str(path)
    path = remote.pull(origin, session) if remote.name_of(path) else path
    reader = _Reader(ImageSet(origin), _in_directory(path) if path.is_dir() else _in_tar(Span.of_file(path), session))
    try:
        reader.read()
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise BadInputError(
            origin, f"damaged image: its index, a manifest or a configuration is wrong: {error!r}"
        ) from error
    if not reader.found.tags:
        raise BadInputError(origin, "it holds no image whose layers are there")
    session.warnings += (f"{origin} lists an image for {each} and does not hold it" for each in reader.found.absent)
    return reader.found


def _in_directory(root: Path) -> Callable[[str], Span | None]:
    return lambda name: Span.of_file(root / name) if (root / name).is_file() else None


def _in_tar(span: Span, session: Session) -> Callable[[str], Span | None]:
    if codec_of(span.head(8)):
        span = session.scratch.store(plain_stream(span).up_to(limits.IMAGE_SIZE.most), span.name)
    stack = LayerStack(span.name, is_image=False)
    stack.add(span)
    tree = stack.tree()
    return lambda name: found.content if (found := tree.resolve(name)) else None


class _Reader:
    def __init__(self, found: ImageSet, file: Callable[[str], Span | None]) -> None:
        self.found, self._file = found, file
        self._images: dict[str, Image | None] = {}

    def read(self) -> None:
        if not self._file(MARKER):
            for row in _parsed(self._required(DOCKER_INDEX).windows(), self._required(DOCKER_INDEX)):
                image = self._saved_image(row)
                names = [{REF_NAME: name.rpartition(":")[2], FULL_NAME: name} for name in row.get("RepoTags") or ()]
                self.found.tags += (ImageTag(each, (image,)) for each in names or [{}])
            return
        for descriptor in _parsed(self._required(INDEX).windows(), self._required(INDEX))["manifests"] or ():
            if images := tuple(self._images_of(descriptor, 0)):
                document = self._document(self._blob(descriptor))
                index = dict(document.get("annotations") or {}) if "manifests" in document else None
                self.found.tags.append(ImageTag(dict(descriptor.get("annotations") or {}), images, index))

    def _required(self, name: str) -> Span:
        if span := self._file(name):
            return span
        raise BadInputError(self.found.origin, f"the image lacks {name}")

    def _blob(self, descriptor: Json) -> ImageBlob:
        return ImageBlob(
            self._required(_blob_path(descriptor)), descriptor["digest"], dict(descriptor.get("annotations") or {})
        )

    def _document(self, blob: ImageBlob) -> Any:
        return _parsed(blob.checked(blob.span.windows()), blob.span)

    def _images_of(self, descriptor: Json, depth: int) -> Iterator[Image]:
        platform = descriptor.get("platform") or {}
        if platform.get("os") == "unknown" or descriptor.get("artifactType"):
            self.found.artifacts += 1
        elif depth and not self._file(_blob_path(descriptor)):
            # Docker saves the whole index, and only the platforms that it has pulled.
            self.found.absent.append(f"{platform.get('os')}/{platform.get('architecture')}")
        elif "manifests" in (document := self._document(self._blob(descriptor))):
            if depth > _DEEPEST_INDEX:
                raise ValueError("its indexes are nested too deeply")
            yield from (image for each in document["manifests"] for image in self._images_of(each, depth + 1))
        else:
            if descriptor["digest"] not in self._images:
                self._images[descriptor["digest"]] = self._image(descriptor if depth else {}, document)
            self.found.artifacts += not self._images[descriptor["digest"]]
            yield from filter(None, [self._images[descriptor["digest"]]])

    def _image(self, descriptor: Json, manifest: Json) -> Image | None:
        rows = manifest["layers"] or []
        if any("+encrypted" in row["mediaType"] for row in rows):
            raise BadInputError(self.found.origin, "its layers are encrypted")
        if manifest["config"]["mediaType"] not in _IMAGE_CONFIGS or not all(
            _LAYER_TYPE.fullmatch(row["mediaType"]) for row in rows
        ):
            return None
        blob = self._blob(manifest["config"])
        kept = {key: value for key, value in descriptor.items() if key in ("platform", "annotations")}
        config = _with_diff_ids(self._document(blob), len(rows))
        return Image(dict(manifest.get("annotations") or {}), kept, config, blob, tuple(map(self._blob, rows)))

    def _saved_image(self, row: Json) -> Image:
        span = self._required(row["Config"])
        stated = re.search(r"[0-9a-f]{64}", row["Config"])
        blob = ImageBlob(
            span, f"sha256:{stated[0] if stated else hashlib.sha256(span.head(limits.METADATA_SIZE.most)).hexdigest()}"
        )
        config = _with_diff_ids(self._document(blob), len(row["Layers"]))
        pairs = zip(row["Layers"], config["rootfs"]["diff_ids"], strict=True)
        return Image(
            {}, {}, config, blob, tuple(ImageBlob(self._required(name), each, is_diff_id=True) for name, each in pairs)
        )


def _blob_path(descriptor: Json) -> str:
    if not (found := _DIGEST.fullmatch(descriptor["digest"])):
        raise ValueError(f"{descriptor['digest'][:80]} is no digest")
    return f"blobs/{found[1]}/{found[2]}"


def _with_diff_ids(config: Json, count: int) -> Json:
    ids = config["rootfs"]["diff_ids"] or []
    if len(ids) != count or not all(map(_DIGEST.fullmatch, ids)) or not isinstance(config.get("history") or [], list):
        raise ValueError("the configuration does not have a diff_id for each layer")
    return config


def _parsed(chunks: Iterable[bytes], span: Span) -> Any:
    limits.METADATA_SIZE.check(span.size, span.name)
    return json.loads(b"".join(chunks))
