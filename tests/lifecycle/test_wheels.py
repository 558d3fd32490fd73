"""The lifecycle with the newest pip, pip 23 and uv."""

import re

import pytest

from tests.lifecycle.contract import SCENARIOS, Driver, Life
from tests.lifecycle.sample import RELEASES, SONAME
from tests.support.loading import hip_picks
from tests.support.shell import archsplit
from tests.support.wheels import Environment, make_wheel

VERSIONS = dict(zip(RELEASES, ("1.0", "1.0.1", "1.0.1.post1", "1.1"), strict=True))
PROJECTS = {"application": "app", "relative": "plugin"}


class Wheels(Driver):
    """The first chosen GPU gives the directory, and the others are extras. Directories of fat wheels are the index."""

    def __init__(self, installer, root, shared):
        self.environment, self.shared = Environment(root, installer), shared
        self.directories = [self.environment.site]
        self.fat, self.split, self.gpus = {}, {}, ()

    def publish(self, release):
        def make(into):
            version, pure = VERSIONS[release], {"tag": "py3-none-any", "pure": True}
            make_wheel(into, "sample", release.files("sample"), version)
            make_wheel(into, "app", {"app.py": b""}, version, fields=["Requires-Dist: sample"], **pure)
            make_wheel(
                into, "plugin", {"plugin.py": b""}, version, fields=[f"Requires-Dist: sample=={version}"], **pure
            )

        self.fat[release] = self.shared(f"lifecycle-wheels-{release.number}", make)

    def publish_split(self, release):
        def make(into):
            archsplit("split", self.fat[release], "-o", into, "--by", release.by)

        self.split[release] = self.shared(f"lifecycle-split-wheels-{release.number}", make)

    def _install(self, *arguments):
        places = [*self.fat.values(), *(top.joinpath(*self.gpus[:1]) for top in self.split.values())]
        self.environment.install(*(word for place in places for word in ("--find-links", place)), *arguments)

    def _library(self, release):
        extras = f"[{','.join(self.gpus[1:])}]" if self.gpus[1:] and release in self.split else ""
        return f"sample{extras}=={VERSIONS[release]}"

    def _reinstall(self, release):
        """The manual's way to change the GPUs."""
        self.environment.uninstall(*(name for name in self.environment.projects if name.startswith("sample")))
        self._install(self._library(release))

    def _move_to(self, release):
        # Installers do not replace a version by another build of it.
        if self.installed() == (release, release not in self.split):
            self._reinstall(release)
        relative = [f"plugin=={VERSIONS[release]}"] * self.has("relative")
        self._install(self._library(release), *relative)
        complaint = self.environment.command("check", status=None)
        left = set(re.findall(r"sample-[a-z0-9-]+", complaint.stdout + complaint.stderr))
        # An unsplit version has the data files of the wheels that are left.
        if left and release not in self.split:
            self._reinstall(release)
        elif left:
            self.environment.uninstall(*left)

    def install(self):
        self._install("app", self._library(max(self.fat)))

    def add_relative(self, release):
        self._install(f"plugin=={VERSIONS[release]}")

    def choose(self, gpus):
        is_addition, self.gpus = self.gpus and gpus[: len(self.gpus)] == self.gpus, gpus
        release, is_split = self.installed() or (None, False)
        if is_split and is_addition:
            self._install(self._library(release))
        elif is_split:
            self._reinstall(release)

    def upgrade(self):
        self._move_to(max(self.fat))

    def downgrade(self, release):
        self._move_to(release)

    def go_back(self, release):
        self.split, self.gpus = {}, ()
        self._reinstall(release)

    def remove(self):
        self.gpus = ()
        self.environment.uninstall(*self.environment.projects)

    def installed(self):
        for release, version in VERSIONS.items():
            if (info := self.environment.site / f"sample-{version}.dist-info").is_dir():
                return release, "archsplit" in (info / "WHEEL").read_text()
        return None

    def has(self, role):
        return PROJECTS[role] in self.environment.projects

    def picks(self, gpu):
        result = hip_picks("5.2", self.environment.site / "sample" / SONAME, gpu, with_loader=False)
        assert "archsplit" not in result.stderr
        return result.picks

    def read(self, path):
        return (self.environment.site / "sample" / path).read_bytes()

    def verify(self):
        self.environment.assert_sound()


@pytest.fixture(params=["pip", "pip-23", "uv-hardlink"])
def life(request, shared, tmp_path):
    return Life(Wheels(request.param, tmp_path / "environment", shared))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(life, scenario):
    life.go(*SCENARIOS[scenario].split(", "))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.corpus) for seed in range(1, 6))])
def test_random_order(life, seed, request):
    life.wander(request.node.name, 14)
