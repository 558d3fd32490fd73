"""The lifecycle with apt 2.6 and apt 3."""

import pytest

from tests.lifecycle.apt import Apt, Debhelper, Repo
from tests.lifecycle.contract import SCENARIOS, Life

ROUTES = {"split": Apt, "dh_archsplit": Debhelper, "repo": Repo}
SUITES = ["bookworm", "trixie", pytest.param("sid", marks=pytest.mark.corpus)]


@pytest.fixture
def life(suite, route, shared, tmp_path):
    return Life(ROUTES[route](suite, tmp_path / "system", shared))


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("suite", SUITES)
def test_scenario(life, scenario):
    life.go(*SCENARIOS[scenario].split(", "))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.corpus) for seed in range(1, 6))])
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("suite", SUITES)
def test_random_order(life, suite, route, seed):
    life.wander(f"{suite} {route} {seed}", 14)
