"""The lifecycle with dnf and zypper, and with sid's rpm 6 and dnf5."""

import pytest

from tests.lifecycle.contract import SCENARIOS, Life
from tests.lifecycle.rpm import Dnf, Zypper

pytestmark = [
    pytest.mark.parametrize("route", ["repack", "rpmbuild"]),
    pytest.mark.parametrize("driver", [Dnf, Zypper]),
    pytest.mark.parametrize("suite", ["trixie", pytest.param("sid", marks=pytest.mark.corpus)]),
]


@pytest.fixture
def life(suite, driver, route, shared, tmp_path):
    return Life(driver(suite, route, tmp_path / "system", shared))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(life, scenario):
    life.go(*SCENARIOS[scenario].split(", "))


@pytest.mark.corpus
@pytest.mark.parametrize("seed", range(3))
def test_random_order(life, seed, request):
    life.wander(request.node.name, 14)


def test_choosing_does_not_replace_a_library_whose_families_are_gone(life):
    life.go("split", "choose gfx1030", "install")
    before = life.driver.system.packages()
    life.driver.withdraw_split()
    life.driver.refresh()
    assert "could not install" in life.driver.system.run("archsplit-select", "--yes", "gfx900", status=2).stderr
    assert life.driver.system.packages() == before
