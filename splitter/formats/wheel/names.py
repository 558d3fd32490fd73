"""What the parts of a split wheel are called."""

import re

from splitter.package import Package
from splitter.tree import Member

FORMAT = "wheel"
METADATA, WHEEL, RECORD = "METADATA", "WHEEL", "RECORD"
# They sign the old RECORD, so only `join` gives them back.
SIGNATURES = ("RECORD.jws", "RECORD.p7s")
LABEL_PATH = re.compile(r"([^/]+\.dist-info)/WHEEL")
PAGE = "index.html"
# The directory that holds the whole wheels, to which the GPUs' own directories link.
VARIANTS = "variants"
PLACE = re.compile(rf"sm_[0-9]+|gfx[0-9a-f]+|{VARIANTS}")
SOURCE_ARCHIVE = re.compile(r".+-[0-9].*\.(?:tar\.gz|tgz|tar\.bz2|tar\.xz|zip)")
# Many projects have an extra `all` of their own.
EVERY_GPU = "all-gpus"


def local_version(version: str) -> str:
    """That of the wheels whose names archsplit invents. PyPI takes no local version, so no stranger's can match."""
    return f"{version}{'.' if '+' in version else '+'}archsplit1"


def chooser(common: str) -> str:
    """The wheel through which the split wheels of 0.2.0 need their families."""
    return f"{common}-gpus"


def bytes_of(file: Member) -> bytes:
    assert file.content
    return file.content.read()


def metadata_bytes(wheel: Package, name: str) -> bytes:
    """Empty if it has no such file, as it may have no RECORD."""
    return bytes_of(wheel.metadata_files[name]) if name in wheel.metadata_files else b""
