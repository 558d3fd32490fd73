"""What a GPU picks is held to a second statement of the rules, and `verify` holds the packs to that."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import splitter
from splitter.features.split import division, families
from splitter.gpu import picks, tables
from splitter.gpu.devices import KNOWN_GPUS, parse_gpus
from splitter.gpu.targets import parse_target
from tests.support import stored
from tests.support.picks import is_served, possible_picks

pytestmark = pytest.mark.fast

AMD = [
    *tables.AMD_FEATURES,
    *tables.GENERIC_MEMBERS,
    "amdgcnspirv",
    "gfx14-generic",
    "gfx1410",
    "gfx9z9",
    "gfx1250-strict",
]
AMD += [f"{name}:{feature}{mode}" for name, has in tables.AMD_FEATURES.items() for feature in has for mode in "+-"]
NVIDIA = [
    f"{form}_{capability}{suffix}"
    for form in ("sm", "compute", "lto", "kind64")
    for capability in (*tables.CAPABILITIES, 130)
    for suffix in (("", "a", "f") if capability >= 90 else ("",))
]
GPUS = [*KNOWN_GPUS, *parse_gpus(["gfx1410 sm_130"])]


@given(st.sampled_from([AMD, NVIDIA]).flatmap(lambda names: st.frozensets(st.sampled_from(names), max_size=12)))
def test_the_two_statements_of_the_rules_agree(names):
    targets = frozenset(map(parse_target, names))
    for gpu in GPUS:
        assert possible_picks(targets, gpu) == picks.candidates(targets, gpu), gpu
        assert is_served(targets, gpu) == bool(picks.fits(targets, gpu)), gpu


def findings_of_split(fat):
    splitter.split(fat, "out", format="tree", loader=False)
    return splitter.verify(fat, "out").findings


def test_a_planner_that_confuses_two_gpus_is_found(fat, monkeypatch):
    """Every code object is still in some pack, so nothing but the rules can tell."""
    first, second = parse_gpus(["gfx900 gfx1030"])
    confused, right = {first: second, second: first}, picks.candidates

    def wrong(targets, gpu):
        return right(targets, confused.get(gpu, gpu))

    monkeypatch.setattr(families, "candidates", wrong)
    findings = findings_of_split(fat)
    assert {finding.kind for finding in findings} == {"pick"}
    assert {finding.file.rpartition("/")[2] for finding in findings} == {"gfx9.pack", "gfx10.pack"}


@pytest.mark.parametrize(
    ("names", "what", "kind"),
    [
        (("gfx9", "gfx10"), "picks", "pick"),
        (("sm80", "sm90"), "picks", "pick"),
        (("gfx9", "gfx10"), "data_files", "split"),
    ],
)
def test_two_families_with_each_other_s_contents_are_found(tmp_path, monkeypatch, names, what, kind):
    def swapped(*arguments):
        planned = {family.name: family for family in families.plan_families(*arguments)}
        first, second = (planned[name] for name in names)
        for own, other in ((first, second), (second, first)):
            planned[own.name] = replace(own, **{what: getattr(other, what)})
        return list(planned.values())

    monkeypatch.setattr(division, "plan_families", swapped)
    assert kind in {finding.kind for finding in findings_of_split(stored.package(tmp_path / "in"))}
