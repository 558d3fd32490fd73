"""`archsplit stanzas`: what debian/control needs for dh_archsplit."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.output import scratch_space
from splitter.base.span import Span
from splitter.base.workers import Workers
from splitter.containers.model import Container, Entry, Format, Kind
from splitter.deb.control import Fields, check_name, format_control
from splitter.deb.templates import Templates
from splitter.gpu.devices import parse_gpus, split_list
from splitter.gpu.targets import Target, parse_target
from splitter.operations.identify import Naming, with_control
from splitter.plan.families import plan_families
from splitter.plan.package import nothing_to_split, plan_package
from splitter.plan.settings import Config
from splitter.scan.inputs import open_inputs


def stanza(template: str, package: Fields, templates: Templates, family: str = "") -> str:
    architecture = package.get("Architecture", "any")
    values = {
        "package": package["Package"],
        "family": family,
        # A built package names the one architecture that it was built for.
        "architecture": "any" if "Version" in package and architecture != "all" else architecture,
        "multi_arch": package.get("Multi-Arch", ""),
        "section": package.get("Section", ""),
    }
    return format_control(templates.fields(template, values))


def _all_stanzas(package: Fields, families: Iterable[str], templates: Templates) -> str:
    advice = (
        f"# Below compat 14, add ${{archsplit:Depends}} to the Depends of {package['Package']},\n"
        "# and ${archsplit:Replaces} to its Replaces.\n"
    )
    stanzas = [stanza("family.stanza", package, templates, family) for family in families]
    return "\n" + advice + "\n".join([stanza("all.stanza", package, templates), *stanzas])


def stanzas_for_inputs(
    paths: Sequence[Path], name: str | None, config: Config, templates: Templates, workers: Workers
) -> str:
    with scratch_space() as scratch:
        packages = [with_control(package, Naming(name), templates) for package in open_inputs(paths, scratch, workers)]
        plans = [plan_package(p, config.for_package(p.name), scratch, find_recipes=False) for p in packages]
    if not any(plan.families for plan in plans):
        raise nothing_to_split(plans[0])
    return "".join(
        _all_stanzas(plan.package.fields, (family.name for family in plan.families), templates)
        for plan in plans
        if plan.families
    )


def stanzas_for_targets(texts: Sequence[str], name: str | None, config: Config, templates: Templates) -> str:
    if not name:
        raise ArchsplitError("a list of targets needs the library's package", "give its name with --name")
    targets = dict.fromkeys(target for word in split_list(texts) for target in _targets(word.lower()))
    if not targets:
        raise BadInputError("--target", "the list is empty")
    entries = tuple(Entry(target.id, Kind.UNKNOWN, target, 0, 0) for target in targets)
    library = {name: [Container(Format.BUNDLE, Span.of_bytes(b""), entries)]}
    families = plan_families(library, {}, config.for_package(name).grouping)
    package = Fields([("Package", check_name(name, "--name")), ("Section", "libs")])
    return _all_stanzas(package, (family.name for family in families), templates)


def _targets(word: str) -> list[Target]:
    if type(target := parse_target(word)) is not Target:
        return [target]
    # PyTorch's and CMake's lists say whether PTX is built too.
    forms = ["compute"] if word.endswith("-virtual") else ["sm", "compute"] if word.endswith("+ptx") else ["sm"]
    return [parse_target(gpu.name.replace("sm", form)) for gpu in parse_gpus([word]) for form in forms]
