"""Properties of the plan, over generated libraries."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitter.base.choices import By
from splitter.base.span import Span
from splitter.config.settings import Grouping
from splitter.containers.find import read_container
from splitter.features.split.families import plan_families
from splitter.gpu import tables
from splitter.gpu.devices import parse_gpus
from tests.support import formats
from tests.support.formats import AMD_TARGETS, CUDA_CODES

pytestmark = pytest.mark.fast

DESKTOP_GPUS = (52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121)
AMD_GPUS = [("gfx803", ""), ("gfx1030", ""), ("gfx1035", ""), ("gfx1100", ""), ("gfx1152", ""), ("gfx1200", "")]
AMD_GPUS += [(name, f":xnack{mode}") for name in ("gfx900", "gfx906", "gfx90a", "gfx90c") for mode in "+-"]


def libraries(codes):
    return st.lists(st.lists(st.sampled_from(codes), min_size=1, unique=True), min_size=1, max_size=4)


def plan(raw_containers, grouping):
    containers = [read_container(Span.of_bytes(raw)) for raw in raw_containers]
    families = plan_families({"lib": containers}, {}, grouping)
    for number, container in enumerate(containers):
        assert {i for family in families for i in family.picks["lib"][number]} == set(range(len(container.entries)))
    claimed = [gpu for family in families for gpu in family.gpus]
    assert len(claimed) == len(set(claimed))
    assert len({str(family.picks) for family in families}) == len(families)
    return families


def picks_of(families, name, count):
    return next((f.picks["lib"] for f in families if name in (gpu.name for gpu in f.gpus)), [[]] * count)


@given(libraries(CUDA_CODES), st.sampled_from([{}, {"mixed": parse_gpus(["6.1 8.6 12.0"])}]))
def test_an_nvidia_gpu_picks_the_same_from_its_family_alone(library, custom):
    rows = [[(kind, capability, 0, bytes(8)) for kind, capability in codes] for codes in library]
    families = plan(list(map(formats.make_fatbin, rows)), Grouping(custom=custom))
    for gpu in DESKTOP_GPUS:
        for entries, kept in zip(rows, picks_of(families, f"sm_{gpu}", len(rows)), strict=True):
            pruned = formats.make_fatbin([entries[index] for index in kept])
            assert formats.cuda_pick(pruned, gpu) == formats.cuda_pick(formats.make_fatbin(entries), gpu)


def amd_pick(targets, processor, mode):
    generic = [name for name, members in tables.GENERIC_MEMBERS.items() if processor in members]
    return next(
        (target for target in (processor + mode, processor, *generic, "amdgcnspirv") if target in targets), None
    )


@given(libraries(AMD_TARGETS), st.sampled_from(By), st.sampled_from([{}, {"mixed": parse_gpus(["gfx90c gfx1100"])}]))
def test_an_amd_gpu_picks_the_same_from_its_family_alone(library, by, custom):
    families = plan(
        [formats.make_bundle({formats.hip_id(t): b"x" for t in row}) for row in library], Grouping(by, custom)
    )
    for processor, mode in AMD_GPUS:
        for targets, kept in zip(library, picks_of(families, processor, len(library)), strict=True):
            remaining = [targets[index - 1] for index in kept if index]
            assert amd_pick(remaining, processor, mode) == amd_pick(targets, processor, mode)


def cuda_families(*codes):
    families = plan([formats.make_fatbin([(kind, capability, 0, b"") for kind, capability in codes])], Grouping())
    return {family.name: (sorted(target.id for target in family.targets), list(family.aliases)) for family in families}


def test_jetson_gets_every_candidate():
    assert cuda_families((2, 86), (1, 80))["sm86"] == (["compute_80", "sm_86"], [])


def test_families_with_equal_contents_are_one():
    assert cuda_families((1, 52)) == {"sm52": (["compute_52"], ["ptx"])}


def test_an_entry_of_an_unknown_kind_is_carried_along():
    assert cuda_families((2, 80), (2, 90), (64, 90))["sm90"] == (["kind64_90", "sm_90"], [])


def test_a_gpu_that_may_refuse_generic_code_gets_the_spir_v_too():
    targets = ["gfx9-generic", "gfx10-3-generic", "amdgcnspirv"]
    families = plan([formats.make_bundle({formats.hip_id(target): b"code" for target in targets})], Grouping())
    assert (picks_of(families, "gfx906", 1), picks_of(families, "gfx1030", 1)) == ([[0, 1, 3]], [[0, 2]])
