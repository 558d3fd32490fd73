"""The relations that `split` writes, and what `check` and `verify` ask of them."""

import pytest
from debian.deb822 import PkgRelation

import splitter
from tests.support import mirror, stored
from tests.support.packages import control_of, deb_named, make_tree
from tests.support.shell import ROOT

V = "5.3.3-4archsplit1"


def test_rocrand_relations(rocrand_debs):
    names = ["librocrand1", "librocrand1-all", "librocrand1-gfx10"]
    common, everything, family = (control_of(deb_named(rocrand_debs, name)) for name in names)
    original = control_of(mirror.deb("bookworm", "librocrand1"))
    assert common["Depends"] == (
        f"{original['Depends']}, libarchsplit1 (>= 0.1.0~), librocrand1-all (= {V}) | librocrand1-gpu (= {V})"
    )
    assert common["Replaces"] == ", ".join(f"librocrand1-gfx{n} (<< {V})" for n in (8, 9, 10))
    assert common["Source"] == family["Source"] == "rocrand (5.3.3-4)"
    served = {"8": "803", "9": "900 906 908 90a", "10": "1030 1031 1032 1034"}
    assert everything["Depends"] == ", ".join(
        f"librocrand1-gfx{n} (= {V}) | archsplit-skip-gfx{n} | archsplit-skip-gfx{gpu}"
        for n, gpus in served.items()
        for gpu in gpus.split()
    )
    assert "metapackage" in everything["Description"]
    assert family["Provides"] == (
        f"librocrand1-gpu (= {V}), archsplit-code-gfx10, archsplit-spans-gfx1030-gfx1034, librocrand1-gfx1030 (= {V})"
    )
    assert (family["Recommends"], family["Conflicts"]) == (
        f"librocrand1 (>= {V})",
        f"librocrand1 (<< 5.3.3-4), archsplit-common-librocrand1 (<< {V})",
    )
    assert not {"Depends", "Breaks"} & set(family)


def test_no_relation_makes_a_cycle(rocrand_debs):
    controls = list(map(control_of, rocrand_debs.iterdir()))

    def names(control, field):
        return {item["name"] for group in PkgRelation.parse_relations(control.get(field, "none")) for item in group}

    edges = {
        a["Package"]: {
            b["Package"] for b in controls if names(a, "Depends") & (names(b, "Provides") - {"none"} | {b["Package"]})
        }
        for a in controls
    }
    while leaves := {name for name, needs in edges.items() if not needs}:
        edges = {name: needs - leaves for name, needs in edges.items() if name not in leaves}
    assert edges == {}


def split_with(fat, tmp_path, template, old, new):
    """Splits with one of the shipped templates, changed as a maintainer might."""
    text = (ROOT / "debian-templates" / template).read_text()
    assert old in text
    make_tree(tmp_path / "templates", {template: text.replace(old, new).encode()}, name=None)
    splitter.split(fat, "out", format="tree", loader=False, templates="templates", version_suffix="")
    verified, checked = splitter.verify(fat, "out"), splitter.check("out")
    assert verified.findings == checked.findings
    return " ".join(finding.message for finding in verified.findings)


CHOICE = "${package}-all (= ${version}) | ${package}-gpu (= ${version})"
SAME_EFFECT = [
    ("common.control", CHOICE, "${package}-gpu (= ${version}) | ${package}-all (= ${version})"),
    ("common.control", CHOICE, "${package}-all(=${version})|\n ${package}-gpu ( = ${version} )"),
    ("common.control", CHOICE, f"{CHOICE.replace('(=', '(>=')}, {CHOICE.replace('(=', '(<=')}"),
    ("common.control", "Depends: ${loader},", "Pre-Depends: ${loader}\nDepends:"),
    ("family.control", "Recommends: ${package} (>= ${version})", "Recommends: other, ${package} (= ${version})"),
    ("family.control", "${clashing_common}\nBreaks: ${newer_common}", "${newer_common}"),
]
LOST_EFFECT = [
    ("common.control", "${loader}, ", "libarchsplit1-doc, ", "Depends lacks libarchsplit1"),
    ("common.control", "${loader}, ", "${loader} | other, ", "Depends lacks libarchsplit1"),
    ("common.control", CHOICE, "${package}-all | ${package}-gpu", "this version's GPU code"),
    ("common.control", CHOICE, f"{CHOICE} | libc6", "this version's GPU code"),
    ("common.control", CHOICE, f"{CHOICE} | ${{package}} (>= ${{version}})", "this version's GPU code"),
    ("common.control", CHOICE, "${package}-all (= ${version})", "content with one family"),
    ("all.control", "Depends:", "Recommends:", "must bring that family"),
    ("family.control", "Recommends:", "Depends:", "makes a cycle"),
    ("family.control", "(<< ${version})", "(<< 1.0)", "a downgrade could lose files"),
    ("family.control", "(<< ${version})", "(<= ${version})", "cannot be installed together"),
    ("family.control", "${package}-gpu (= ${version})", "${package}-gpu", "Provides lacks libmade1-gpu"),
    ("family.control", ", ${clashing_common}\nBreaks: ${newer_common}", "", "Breaks lacks"),
]


@pytest.mark.parametrize(("template", "old", "new"), SAME_EFFECT)
def test_a_template_may_spell_the_relations_its_own_way(fat, tmp_path, template, old, new):
    assert split_with(fat, tmp_path, template, old, new) == ""


@pytest.mark.fast
@pytest.mark.parametrize(("template", "old", "new", "message"), LOST_EFFECT)
def test_a_template_must_achieve_what_the_relations_are_for(fat, tmp_path, template, old, new, message):
    assert message in split_with(fat, tmp_path, template, old, new)


@pytest.mark.fast
def test_only_relations_on_a_sibling_itself_follow_its_version(tmp_path):
    library = stored.package(tmp_path / "a", Source="made")
    relations = (
        "libmade1:any (={0}) | xlibmade1 (= 1.0-1), libmade1-extra (= 1.0-1), libmade1 (<= {0}), libmade1 (= 1.0-10)"
    )
    headers = make_tree(tmp_path / "b", {}, "libmade-dev", Source="made", Depends=relations.format("1.0-1"))
    splitter.split([library, headers], "out", format="tree", loader=False)
    assert control_of(tmp_path / "out/libmade-dev")["Depends"] == relations.format("1.0-1archsplit1")
