"""The lifecycle with dnf and zypper, and with sid's rpm 6 and dnf5."""

import re

import pytest

from tests.lifecycle.contract import SCENARIOS, Life
from tests.lifecycle.rpm import Dnf, N, Zypper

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


@pytest.mark.parametrize("choice", ["gfx900", "--all"])
def test_choosing_does_not_replace_a_library_whose_families_are_gone(life, choice):
    life.go("split", "choose gfx1030", "install")
    before = life.driver.system.packages()
    life.driver.withdraw_split()
    life.driver.refresh()
    said = life.driver.system.run("archsplit-select", "--yes", choice, status=2).stderr
    assert "could not install" in said and "update' first" in said
    assert life.driver.system.packages() == before


def test_a_demand_for_signatures_is_obeyed_and_can_be_met(life):
    life.go("split", "install")
    life.driver.manage("install", "archsplit-select")
    system = life.driver.system
    before = system.packages()
    if isinstance(life.driver, Dnf):
        (system.root / "etc/dnf/dnf.conf").write_text("[main]\nlocalpkg_gpgcheck=1\n")
        assert "rpmsign" in system.run("archsplit-select", "--yes", "gfx1030", status=2).stderr
        assert system.packages() == before
    said = system.run("archsplit-select", "gfx1030", "--output", "/chosen").stdout
    system.shell(
        "gpg --batch --passphrase '' --quick-gen-key signer ed25519 sign; gpg -a --export >/key; rpm --import /key;"
        "rpmsign --define '_gpg_name signer' --define '__gpg /usr/bin/gpg' --addsign /chosen/*.rpm; gpgconf --kill all"
    )
    system.shell("\n".join(re.findall(r"(?m)^  sudo (.*)", said)))
    assert set(system.packages(N)) == {N, f"{N}-gfx10"}


def test_forgetting_the_choice_brings_families_that_leave_with_the_library(life):
    life.go("split", "choose gfx1030", "install")
    system = life.driver.system
    system.run("archsplit-select", "--all", "--yes")
    life.chosen = None
    life.go("upgrade", "remove")
