"""What the parts of a split wheel are called."""

import re
from collections.abc import Iterable

from splitter.gpu.devices import AmdGpu, Gpu, in_order, parse_gpus
from splitter.package import Package

FORMAT = "wheel"
METADATA, WHEEL, RECORD = "METADATA", "WHEEL", "RECORD"
# They sign the old RECORD, so only `join` gives them back.
SIGNATURES = ("RECORD.jws", "RECORD.p7s")
LABEL_PATH = re.compile(r"([^/]+\.dist-info)/WHEEL")
PLACE, PAGE = re.compile(r"sm_[0-9]+|gfx[0-9a-f]+"), "index.html"
# Many projects have an extra `all` of their own.
EVERY_GPU = "all-gpus"


def metapackage(common: str) -> str:
    return f"{common}-gpus"


def processors(gpus: Iterable[str]) -> list[Gpu]:
    """Each once, and without settings such as xnack."""
    return in_order({AmdGpu(gpu.processor) if isinstance(gpu, AmdGpu) else gpu for gpu in parse_gpus(list(gpus))})


def place_of(gpu: Gpu) -> str:
    return gpu.name


def metadata_bytes(wheel: Package, name: str) -> bytes:
    content = wheel.metadata_files[name].content
    assert content
    return content.read()
