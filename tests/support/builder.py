"""A Debian system with archsplit's own packages built and installed, and lintian's verdicts."""

import re
import shutil

from tests.support.roots import System, system_with_tools
from tests.support.shell import ROOT


def build_own_packages(suite, root):
    system = System(system_with_tools(suite), root)
    ignored = shutil.ignore_patterns(".*", "build", "dist", "__pycache__")
    shutil.copytree(ROOT, root / "own/archsplit", ignore=ignored, symlinks=True)
    system.shell("cd /own/archsplit && dpkg-buildpackage -uc -us && dpkg -i ../*.deb")


def builder(shared, root, suite="trixie"):
    """A new copy of that system."""
    return System(shared(f"builder-{suite}", lambda into: build_own_packages(suite, into / "root")) / "root", root)


def lintian(system, *files):
    """Errors and warnings, as pairs of a package and a tag."""
    result = system.shell(f"lintian --allow-root --tag-display-limit 0 --fail-on none {' '.join(files)}")
    return set(re.findall(r"(?m)^[EW]: ([^:]+): (.*)", result.stdout))
