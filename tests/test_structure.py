"""The rules of docs/architecture.md, held against the source's syntax trees."""

import ast
import re
from collections import Counter

import pytest

from splitter.base.reasons import Reason
from splitter.coverage.cells import SHORTFALLS, Remedy, Shortfall
from splitter.features.check.report import REMEDIES
from splitter.report.reasons import SENTENCES
from tests.support.shell import ROOT

pytestmark = pytest.mark.fast

FEATURES = [
    "inspect",
    "extract",
    "split",
    "join",
    "verify",
    "check",
    "prune",
    "merge",
    "compile",
    "debhelper",
    "nix",
    "buildroot",
    "system",
    "repo",
]
LAYERS = [
    *("base", "report", "gpu", "containers", "elf", "sameness", "loader", "tree", "package", "config", "store"),
    *("scan", "formats", "coverage", *(f"features.{feature}" for feature in FEATURES), "cli", "__main__"),
]
# The Debian format in its two forms, debhelper, and the commands that face apt.
DEBIAN = ("formats.deb.", "formats.directory", "features.debhelper.", "features.system.", "features.repo.")
CONTROL_FIELD = re.compile(
    r"(?:Package|Source|Version|Architecture|Maintainer|Section|Priority|Description|Homepage|Status|Installed-Size)\Z"
    r"|.*\b(?:Pre-Depends|Depends|Recommends|Suggests|Provides|Conflicts|Breaks|Replaces|Multi-Arch|X-[A-Z]\w+-)",
    re.DOTALL,
)
SOURCES = {
    ".".join(path.relative_to(ROOT / "splitter").with_suffix("").parts): path.read_text()
    for path in sorted((ROOT / "splitter").rglob("*.py"))
}


def imports_of(module, source):
    """The full name of all that is imported, in any spelling and at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = ["splitter", *module.split(".")][: -node.level] if node.level else []
            yield from (".".join(filter(None, [*above, node.module, alias.name])) for alias in node.names)


def inner_imports(module, source):
    return [name.removeprefix("splitter.") for name in imports_of(module, source) if name.startswith("splitter.")]


def rank(name):
    """None for the top of the package, which has the version and the public names."""
    return next((n for n, layer in enumerate(LAYERS) if f"{name}.".startswith(f"{layer}.")), None)


def upward_imports(module, source):
    # A public function may combine features: the page of `inspect` shows what `check` finds.
    highest = rank("features.repo") if module.endswith(".api") else rank(module)
    found = [name for name in inner_imports(module, source) if name != "__version__"]
    found += ["splitter"] if "splitter" in imports_of(module, source) else []
    return [name for name in found if (rank("cli") if rank(name) is None else rank(name)) > highest]


def test_every_module_is_in_a_layer():
    assert {module for module in SOURCES if rank(module) is None} == {"__init__", "features.__init__"}


def test_a_layer_imports_only_those_below_it():
    layered = {module: source for module, source in SOURCES.items() if rank(module) is not None}
    assert [(module, name) for module, source in layered.items() for name in upward_imports(module, source)] == []


@pytest.mark.parametrize(
    "statement",
    [
        "import splitter.scan.classify",
        "import os, splitter.scan as scan",
        "from splitter import scan",
        "from splitter import split",
        "import splitter",
        "from splitter.scan.classify import classify",
        "from ..scan import classify",
        "from .. import scan",
        "def late():\n    from splitter.features.split import run",
    ],
)
def test_an_upward_import_is_seen_in_every_spelling(statement):
    assert upward_imports("elf.reader", statement)


def test_only_the_debian_parts_know_debian():
    for module, source in SOURCES.items():
        if module.startswith(DEBIAN):
            continue
        assert [name for name in imports_of(module, source) if name.partition(".")[0] == "debian"] == [], module
        own = [name for name in inner_imports(module, source) if name.startswith("formats.deb")]
        assert not own or module == "formats.registry", module
        texts = (n.value for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Constant) and type(n.value) is str)
        # In these reports "Package" heads a column.
        allowed = {"Package"} if module in ("features.split.report", "features.check.page") else set()
        # A wheel's METADATA has these too.
        allowed |= (
            {"Version", "Provides-Extra"} if module in ("formats.wheel.planning", "formats.wheel.whole") else set()
        )
        assert set(filter(CONTROL_FIELD.match, texts)) <= allowed, module


def test_only_the_registry_imports_rpm():
    users = {m for m, source in SOURCES.items() if any(n.startswith("formats.rpm") for n in inner_imports(m, source))}
    assert {module for module in users if not module.startswith("formats.rpm.")} == {"formats.registry"}


def test_only_the_layout_knows_where_packs_go():
    knowing = {
        module for module, source in SOURCES.items() if re.search(r"usr/lib/\{|/archsplit/\{|\.manifest\"", source)
    }
    assert knowing == {"store.layout"}


def test_every_command_learns_what_a_file_is_from_classify():
    users = {m for m, source in SOURCES.items() if "scan.inventory.take_inventory" in inner_imports(m, source)}
    assert users == {"scan.classify"}


def test_verify_does_not_ask_the_planner():
    planner = (
        "gpu.verdicts.",
        "features.split.",
        "scan.evidence.",
        "containers.bare.",
        "containers.ptx.",
    )
    planner += ("containers.loose.", "formats.installed.")
    verify = {module: source for module, source in SOURCES.items() if module.startswith("features.verify.")}
    assert [name for item in verify.items() for name in inner_imports(*item) if f"{name}.".startswith(planner)] == []


def test_the_command_line_uses_the_features_by_their_doors():
    doors = (
        "base.",
        "cli",
        "__version__",
        "features.debhelper.api",
        "features.nix.api",
        "features.buildroot.api",
        "features.system.api",
        "features.repo.api",
        "features.compile.run",
    )
    cli = {module: source for module, source in SOURCES.items() if module.startswith("cli.")}
    assert [name for item in cli.items() for name in inner_imports(*item) if not name.startswith(doors)] == []


def test_only_the_command_line_prints_or_exits():
    loud = {module for module, source in SOURCES.items() if re.search(r"\b(print|sys\.exit)\(", source)}
    # lief_view.py is a program of its own.
    assert {module for module in loud if not module.startswith("cli.")} <= {"elf.lief_view"}


def test_a_class_s_name_means_one_thing():
    trees = map(ast.parse, SOURCES.values())
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


@pytest.mark.parametrize(("kind", "sentences"), [(Reason, SENTENCES), (Shortfall, SHORTFALLS), (Remedy, REMEDIES)])
def test_every_reason_has_its_sentence(kind, sentences):
    assert set(sentences) == set(kind)
