"""An installation stays right for life. These steps know no installer: a driver does that for each."""

import os
import random
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from tests.lifecycle.sample import GPUS, RELEASES, data_path, fat_picks, traces


class Driver(ABC):
    """An upstream, whoever splits its packages, and a user's machine. A command that fails must raise."""

    # The steps that this installer cannot express, each with the reason.
    cannot: ClassVar[dict[str, str]] = {}
    # Where it installs anything.
    directories: list[Path]

    @abstractmethod
    def publish(self, release):
        """The fat package, an application that needs any version of it, and a relative that needs this one."""

    @abstractmethod
    def publish_split(self, release): ...

    @abstractmethod
    def install(self):
        """The application."""

    @abstractmethod
    def add_relative(self, release): ...

    @abstractmethod
    def choose(self, gpus): ...

    @abstractmethod
    def upgrade(self): ...

    @abstractmethod
    def downgrade(self, release):
        """To its split packages."""

    @abstractmethod
    def go_back(self, release):
        """To its fat package. The split ones are no longer published, and the choice is forgotten."""

    @abstractmethod
    def remove(self):
        """All that the user has asked for. The choice is forgotten."""

    @abstractmethod
    def installed(self):
        """The library's release and whether it is split, or None."""

    @abstractmethod
    def has(self, role):
        """Whether the "application" or the "relative" is installed."""

    @abstractmethod
    def picks(self, gpu):
        """The code objects that the HIP runtime loads."""

    @abstractmethod
    def read(self, path):
        """A file that the library opens, by its path from the library's directory."""

    @abstractmethod
    def verify(self):
        """The installer's own check."""


class Life:
    """Takes a driver through steps, and holds it to the contract after each."""

    def __init__(self, driver):
        self.driver, self.history = driver, []
        self.newest, self.split = RELEASES[0], set()
        self.chosen, self.asked_for, self.current = None, set(), None
        driver.publish(self.newest)
        self._at_first = self._files()

    def go(self, *steps):
        """A step is its name, with any arguments after spaces."""
        for step in steps:
            name, *arguments = step.split()
            if name not in self.driver.cannot:
                self.history.append(step)
                try:
                    self._check(getattr(self, f"_{name}")(*arguments))
                except AssertionError as error:
                    error.add_note(f"after the steps {self.history}")
                    raise

    def wander(self, seed, count):
        chance = random.Random(seed)
        while len(self.history) < count:
            self.go(chance.choice([step for step in self._possible(chance) if [step] != self.history[-1:]]))

    def _possible(self, chance):
        yield f"choose {' '.join(chance.sample(GPUS, chance.randint(1, 2)))}"
        if self.newest != RELEASES[-1]:
            yield "update"
        if self.newest not in self.split:
            yield from ["split"] * 3
        if not self.current:
            yield from ["install"] * 3
            return
        yield from ["upgrade"] * (3 if self.current != self._best else 0)
        if "relative" not in self.asked_for:
            yield "relative"
        if self._older:
            yield "downgrade"
        if len(self.history) > 6:
            yield chance.choice(["remove", "back"] if self.current[1] else ["remove"])

    @property
    def _best(self):
        return self.newest, self.newest in self.split

    @property
    def _older(self):
        return max((release for release in self.split if release < self.current[0]), default=None)

    # Each step returns the states in which it may leave the library.

    def _update(self):
        self.newest = RELEASES[self.newest.number + 1]
        self.driver.publish(self.newest)
        return [self.current]

    def _split(self):
        self.split.add(self.newest)
        self.driver.publish_split(self.newest)
        return [self.current]

    def _install(self):
        self.driver.install()
        self.asked_for.add("application")
        return [self._best]

    def _relative(self):
        release = self.current[0]
        self.driver.add_relative(release)
        self.asked_for.add("relative")
        return [self.current]

    def _choose(self, *gpus):
        self.driver.choose(gpus)
        self.chosen = set(gpus)
        # The families of the installed version may be published no longer.
        return [self.current, self.current and self._best]

    def _upgrade(self):
        self.driver.upgrade()
        return [self._best]

    def _downgrade(self):
        release = self._older
        self.driver.downgrade(release)
        return [(release, True)]

    def _back(self):
        self.driver.go_back(self.current[0])
        self.chosen, self.split = None, set()
        return [(self.current[0], False)]

    def _remove(self):
        self.driver.remove()
        self.chosen, self.asked_for = None, set()
        assert self._files() == self._at_first
        return [None]

    def _check(self, expected):
        driver = self.driver
        self.current = driver.installed()
        assert self.current in expected
        assert [role for role in self.asked_for if not driver.has(role)] == []
        # Publishing changes nothing on the machine.
        if not self.current or self.history[-1] in ("update", "split"):
            return
        driver.verify()
        release, is_split = self.current
        for gpu in self.chosen or GPUS:
            assert driver.picks(gpu) == fat_picks(release, gpu)
            assert driver.read(data_path(gpu)) == release.data(gpu)
        if is_split:
            contents = [path.read_bytes() for path in self._files() - self._at_first if path.is_file()]
            found = {gpu for gpu in GPUS for each in RELEASES if _holds(contents, traces(each, gpu))}
            assert found == (self.chosen or set(GPUS))

    def _files(self):
        walks = (os.walk(directory) for directory in self.driver.directories)
        return {Path(top, name) for walk in walks for top, folders, files in walk for name in (*folders, *files)}


def _holds(contents, pieces):
    return any(piece in content for piece in pieces for content in contents)


SCENARIOS = {
    "a choice that lasts": (
        "split, choose gfx1030, install, relative, update, split, upgrade, choose gfx1030 gfx900, "
        "update, split, upgrade, downgrade, upgrade, choose gfx900, back, remove"
    ),
    "fat first, and fat updates": (
        "install, split, upgrade, choose gfx803, update, upgrade, choose gfx900, split, upgrade, "
        "update, upgrade, update, split, upgrade, remove"
    ),
}
