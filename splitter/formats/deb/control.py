"""Control files."""

import re
from collections.abc import Mapping

from debian.deb822 import Deb822Dict
from debian.debian_support import Version

from splitter.base.errors import BadInputError

Fields = Deb822Dict
MAINTAINER = "archsplit maintainers <maintainers@archsplit.invalid>"
PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]{1,150}")
# On a family or a metapackage: the common package, the family's name, and the GPUs that it serves.
PACKAGE_FIELD, FAMILY_FIELD, GPUS_FIELD = "X-Archsplit-Package", "X-Archsplit-Family", "X-Archsplit-Gpus"
TARGETS_FIELD = "X-Archsplit-Targets"
ROCM_GPUS_FIELD = "X-ROCm-GPU-Architecture"
RELATION_FIELDS = (
    *("Pre-Depends", "Depends", "Recommends", "Suggests", "Enhances"),
    *("Provides", "Conflicts", "Breaks", "Replaces"),
)
_FIELD_LINE = re.compile(r"([!-9;-~]+)[ \t]*:(.*)")
_VERSION = re.compile(r"[0-9][A-Za-z0-9.+~:-]{0,100}")


def parse_paragraphs(text: str, name: str) -> list[Fields]:
    """The paragraphs of a control file. `name` is the file's, for errors."""
    # python-debian's parser passes over what it cannot read, and takes no bytes that are not UTF-8.
    paragraphs, key = [Fields()], ""
    for line in (line for line in text.split("\n") if not line.startswith("#")):
        if not line.strip(" \t"):
            paragraphs.append(Fields())
        elif line[0] in " \t" and paragraphs[-1]:
            paragraphs[-1][key] += f"\n{line}"
        elif found := _FIELD_LINE.fullmatch(line):
            key = found[1]
            paragraphs[-1][key] = found[2].strip(" \t")
        else:
            raise BadInputError(name, f"not a control file: cannot read the line '{line[:60]}'")
    return list(filter(None, paragraphs))


def parse_control(text: str, name: str) -> Fields:
    """A binary package's, whose name, version and architecture are checked."""
    paragraphs = parse_paragraphs(text, name)
    if len(paragraphs) != 1:
        raise BadInputError(name, f"a package's control file has one paragraph, and this has {len(paragraphs)}")
    return check_identity(paragraphs[0], name)


def check_identity(fields: Fields, name: str) -> Fields:
    """Refuses a name, a version or an architecture that is absent or invalid, for they end up in file names."""
    for field in ("Package", "Version", "Architecture"):
        if not fields.get(field):
            raise BadInputError(name, f"the control file has no {field} field")
    check_name(fields["Package"], name)
    check_version(fields["Version"], name)
    if not re.fullmatch(r"[a-z0-9-]{1,40}", fields["Architecture"]):
        raise BadInputError(name, f"'{fields['Architecture']}' is not an architecture")
    return fields


def check_name(package: str, origin: str) -> str:
    if not PACKAGE_NAME.fullmatch(package):
        raise BadInputError(origin, f"'{package}' is not a valid package name")
    return package


def check_version(version: str, origin: str) -> str:
    try:
        if _VERSION.fullmatch(version) and not version.endswith("-") and Version(version):
            return version
    except ValueError:
        pass
    raise BadInputError(origin, f"'{version}' is not a valid package version")


def format_control(fields: Fields) -> str:
    """A paragraph's text, without the empty fields."""
    lines = (f"{key}:{'' if value.startswith(chr(10)) else ' '}{value}\n" for key, value in fields.items() if value)
    return "".join(lines)


def source_of(fields: Mapping[str, str]) -> tuple[str, str]:
    """The name and the version of the source package."""
    found = re.fullmatch(r"([^\s(]*)\s*(?:\((\S+)\))?", fields.get("Source", ""))
    return (found and found[1]) or fields["Package"], (found and found[2]) or fields["Version"]


def is_multi_arch_same(fields: Mapping[str, str]) -> bool:
    return fields.get("Multi-Arch") == "same"


def relation_items(value: str) -> list[str]:
    """A relation field's items as text, for writing. dependencies.py says what they mean."""
    return [" ".join(item.split()) for item in value.split(",") if item.strip()]
