"""One selector for libraries whose families differ, with real apt."""

import os
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitter.base.choices import By
from splitter.base.span import Span
from splitter.config.settings import Grouping
from splitter.containers.find import read_container
from splitter.features.split.families import plan_families
from splitter.features.system.select_program import select_program
from splitter.formats.deb.relations import code_tags, span_tags
from splitter.gpu.devices import KNOWN_GPUS
from splitter.gpu.tags import skip_choices
from tests.support import build, formats
from tests.support.formats import AMD_TARGETS, CUDA_CODES
from tests.support.loading import fake_sysfs
from tests.support.machines import layout
from tests.support.roots import System, base_system
from tests.support.selection import forbidden_tags, selection_of, skipped_tags
from tests.support.shell import archsplit, archsplit_json

EVERYTHING = {
    "libamda1": {"gfx9", "gfx10", "gfx11"},
    "libamdb1": {"gfx803", "gfx906", "gfx1030", "gfx1032"},
    "libcua1": {"sm75", "sm86", "sm90"},
    "libcub1": {"sm80", "sm89", "ptx"},
}
CHOSEN = {"libamda1": {"gfx10"}, "libamdb1": {"gfx1030"}, "libcua1": {"sm86"}, "libcub1": {"sm89"}}


@pytest.fixture(scope="module")
def debs(shared):
    def make(into):
        others = (
            build.hip_library("gfx900 gfx1030 gfx1100", name="libamda.so.1"),
            build.cuda_library("sm_75 sm_86 sm_90", name="libcua.so.1"),
        )
        archsplit("split", *others, build.cuda_library("sm_80 sm_89 compute_89", name="libcub.so.1"), "-o", into / "a")
        by_target = build.hip_library("gfx803 gfx906 gfx1030 gfx1032", name="libamdb.so.1")
        archsplit("split", by_target, "-o", into / "b", "--by", "target", "--no-loader")

    return list(shared("selectable", make).glob("*/*.deb"))


@pytest.fixture(params=["bookworm", "trixie"])
def system(request, debs, tmp_path):
    system = System(base_system(request.param, "libamdhip64-5"), tmp_path / "system")
    system.publish(*debs)
    return system


def select(system, *arguments):
    """Builds a selector, and runs the command that archsplit prints."""
    output = archsplit(
        "select",
        *arguments,
        "--root",
        system.root,
        "-o",
        os.path.basename(tempfile.mkdtemp(dir=system.root)),
        cwd=system.root,
    ).stdout
    system.shell(output.partition("To install it:")[2].replace("sudo apt ", "apt -y ").replace("sudo ", ""))
    system.assert_intact("lib")


def installed(system):
    assert set(EVERYTHING) <= set(system.versions("lib"))
    return {name: system.families(name) for name in EVERYTHING}


def test_libraries_follow_a_selector_whether_installed_before_or_after(system):
    system.apt("install", "libamda1", "libcua1")
    select(system, "gfx1030", "8.9")
    system.apt("install", "libamdb1", "libcub1")
    assert installed(system) == CHOSEN

    select(system, "gfx9", "sm_120")
    assert installed(system) == {"libamda1": {"gfx9"}, "libamdb1": {"gfx906"}, "libcua1": set(), "libcub1": {"ptx"}}
    select(system, "--none")
    assert installed(system) == {name: set() for name in EVERYTHING}

    system.apt("remove", "archsplit-only-none")
    assert installed(system) == EVERYTHING
    system.assert_intact("lib")


def test_removing_a_selector_leaves_every_chosen_gpu_its_code(system):
    select(system, "gfx1030", "8.9")
    system.apt("install", *EVERYTHING)
    system.apt("remove", "archsplit-only-gfx1030-sm89")
    assert all(CHOSEN[name] <= families for name, families in installed(system).items())
    system.assert_intact("lib")
    assert system.hip_picks("libamda.so.1", "gfx1030", env={"LD_PRELOAD": "libamdhip64.so.5"}).stderr == ""


def test_the_choice_can_be_forgotten(system):
    select(system, "gfx1030")
    system.apt("install", *EVERYTHING)
    (system.root / "select").write_text(select_program())
    system.shell("sh /select --all --yes")
    assert installed(system) == EVERYTHING
    assert system.versions("archsplit-only") == {}
    assert "-all" not in system.run("apt-mark", "showmanual").stdout


def test_a_selector_adds_what_a_hand_made_choice_lacks(system):
    system.apt("install", "libamda1-gfx10")
    select(system, "gfx1030", "gfx1100")
    assert system.families("libamda1") == {"gfx10", "gfx11"}
    fake_sysfs(system.root / "sys", 90000)
    result = system.hip_picks("libamda.so.1", "gfx1030", env={"LD_PRELOAD": "libamdhip64.so.5"})
    assert "run 'archsplit select' again" in result.stderr


def test_the_line_that_detect_prints_works(system):
    system.apt("install", *EVERYTHING)
    layout(system.root, "AMD and NVIDIA")
    fake = system.root / "sys/class/kfd/kfd/topology/nodes/1/properties"
    fake.write_text(fake.read_text().replace("90010", "100300"))

    def kib():
        return sum(
            map(
                int,
                system.run(
                    "dpkg-query", "-W", "-f", "${Installed-Size} ", "lib*-gfx*", "lib*-sm*", "lib*-ptx"
                ).stdout.split(),
            )
        )

    before, advice = kib(), archsplit_json("detect", "--root", system.root)
    system.apt(*advice["command"].split()[1:], "--purge")
    assert installed(system) == CHOSEN
    assert advice["saved_bytes"] == 1024 * (before - kib())
    assert "are the right ones" in archsplit("detect", "--root", system.root).stdout
    select(system)
    assert installed(system) == CHOSEN


@pytest.mark.parametrize("arguments", [[], ["ptx"], ["rdna"], ["--none", "gfx9"]])
def test_bad_usage(tmp_path, arguments):
    archsplit("select", *arguments, "--root", ".", "-o", "out", status=2)
    assert list(tmp_path.iterdir()) == []


@given(
    st.lists(st.sampled_from(AMD_TARGETS), min_size=1, unique=True),
    st.lists(st.sampled_from(CUDA_CODES), min_size=1, unique=True),
    st.sampled_from(By),
    st.lists(st.sampled_from(KNOWN_GPUS), min_size=1, max_size=3),
)
def test_no_selector_keeps_a_chosen_gpu_from_its_family(amd, nvidia, by, chosen):
    raw = (
        formats.make_bundle({formats.hip_id(t): b"x" for t in amd}),
        formats.make_fatbin([(*code, 0, b"") for code in nvidia]),
    )
    families = plan_families(
        {str(n): [read_container(Span.of_bytes(data))] for n, data in enumerate(raw)}, {}, Grouping(by)
    )
    selection, nothing = selection_of(chosen), selection_of([])

    def is_skipped(family, selector):
        provided = skipped_tags(selector)
        return all(provided & {f"archsplit-skip-{tag}" for tag in choice} for choice in skip_choices(family))

    def is_forbidden(family, selector):
        return bool({*code_tags(family), *span_tags(family)} & forbidden_tags(selector))

    for family in families:
        assert not (set(family.gpus) & set(chosen) and is_skipped(family, selection))
        assert is_skipped(family, selection) or not is_forbidden(family, selection)
        assert is_skipped(family, nothing)
        assert is_forbidden(family, nothing)
