"""`archsplit stanzas`: what debian/control needs for dh_archsplit."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.text import read_text
from splitter.config.settings import Config
from splitter.containers.model import Container, Entry, Format, Kind
from splitter.features.split.division import divide_roughly, nothing_to_split
from splitter.features.split.families import plan_families
from splitter.formats.deb.control import Fields, check_name, format_control, parse_paragraphs
from splitter.formats.deb.templates import Templates, find_templates
from splitter.formats.inputs import find_inputs, identified, read_input
from splitter.formats.protocol import Naming
from splitter.gpu.lists import list_words, parse_list
from splitter.gpu.targets import Target, parse_target

CONTROL = Path("debian/control")


def read_stanzas() -> dict[str, Fields]:
    """Those of the binary packages in debian/control, by name."""
    paragraphs = parse_paragraphs(read_text(Span.of_file(CONTROL), keep_bytes=True), str(CONTROL))
    return {paragraph["Package"]: paragraph for paragraph in paragraphs if "Package" in paragraph}


def stanza(template: str, package: Mapping[str, str], templates: Templates, family: str = "") -> str:
    """One paragraph for debian/control. `package` is the common package's stanza, or its control file."""
    architecture = package.get("Architecture", "any")
    values = {
        "package": package["Package"],
        "family": family,
        # A built package names the one architecture that it was built for.
        "architecture": "any" if "Version" in package and architecture != "all" else architecture,
        "multi_arch": package.get("Multi-Arch", ""),
        "section": package.get("Section", ""),
        "build_profiles": package.get("Build-Profiles", ""),
    }
    return format_control(templates.fields(template, values))


def _all_stanzas(package: Mapping[str, str], families: Iterable[str], templates: Templates) -> str:
    # A built package does not say for which architectures and profiles it is built, and its stanza does.
    package = (read_stanzas() if CONTROL.is_file() else {}).get(package["Package"], package)
    advice = (
        f"# Below compat 14, add ${{archsplit:Depends}} to the Depends of {package['Package']},\n"
        "# and ${archsplit:Replaces} to its Replaces.\n"
    )
    stanzas = [stanza("family.stanza", package, templates, family) for family in families]
    return "\n" + advice + "\n".join([stanza("all.stanza", package, templates), *stanzas])


def stanzas_for_inputs(
    paths: Sequence[Path], name: str | None, config: Config, templates: Path | None, session: Session
) -> str:
    """The stanzas for each input that has something to split."""
    texts, refusals = [], []
    for path in find_inputs(paths):
        with session.scratch_space():
            package = identified(read_input(path, session), Naming(name), templates)
            division = divide_roughly(package, config.for_package(package.name))
        if names := [family.name for family in division.families]:
            texts.append(_all_stanzas(package.metadata, names, find_templates(templates)))
        else:
            refusals.append(nothing_to_split(division))
    if not texts:
        raise refusals[0]
    return "".join(texts)


def stanzas_for_targets(texts: Sequence[str], name: str | None, config: Config, templates: Path | None) -> str:
    """The stanzas for a library that is yet to be built for those targets."""
    if not name:
        raise ArchsplitError("a list of targets needs the library's package", "give its name with --name")
    targets = dict.fromkeys(target for word in list_words(texts) for target in _targets(word))
    if not targets:
        raise BadInputError("--target", "the list is empty")
    entries = tuple(Entry(target.id, Kind.UNKNOWN, target, 0, 0) for target in targets)
    library = {name: [Container(Format.BUNDLE, Span.of_bytes(b""), entries)]}
    families = plan_families(library, {}, config.for_package(name).grouping)
    package = Fields([("Package", check_name(name, "--name")), ("Section", "libs")])
    return _all_stanzas(package, (family.name for family in families), find_templates(templates))


def _targets(word: str) -> list[Target]:
    if (target := parse_target(word)).is_readable:
        return [target]
    (request,) = parse_list([word]).requests
    compiled = [] if request.ptx_only else [gpu.name for gpu in request.gpus]
    return list(map(parse_target, [*compiled, *(gpu.name.replace("sm", "compute") for gpu in request.with_ptx)]))
