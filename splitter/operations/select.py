"""`archsplit select`: a package that makes every split library follow one choice of GPUs."""

from collections.abc import Sequence
from pathlib import Path

from splitter import __version__
from splitter.base.choices import Compression
from splitter.base.output import staged_output
from splitter.base.workers import Workers
from splitter.deb.bare import MAINTAINER
from splitter.deb.package import FIXED_TIME, Package, new_file
from splitter.deb.templates import Templates
from splitter.deb.write_deb import file_name, write_debs
from splitter.plan.selection import Selection
from splitter.scan.installed import InstalledLibrary

# The loader changes its advice when this exists. See loader/hint.c.
SELECTION_FILE = "usr/share/archsplit/selection"
_LONGEST_NAME = 100


def write_selector(selection: Selection, libraries: Sequence[InstalledLibrary], output: Path, workers: Workers) -> Path:
    label = "-".join(selection.labels) or "none"
    values = {
        "name": f"archsplit-only-{label}"[:_LONGEST_NAME].rstrip("-"),
        "version": __version__,
        "maintainer": MAINTAINER,
        "choice": ", ".join(selection.labels) or "no GPU",
        "skipped": ", ".join(selection.skipped_tags()),
        "forbidden": ", ".join(selection.forbidden_tags()),
        # A library that has one family but not its metapackage would not gain the others that were chosen.
        "metapackages": ", ".join(library.metapackage for library in libraries),
    }
    package = Package(values["name"], fields=Templates().fields("selector.control", values))
    package.add(new_file(SELECTION_FILE, f"archsplit-selection 1\n{' '.join(selection.labels)}\n".encode(), FIXED_TIME))
    package.write_control()
    with staged_output(output, []) as (stage, scratch):
        write_debs([(package, Compression.XZ)], stage, scratch, workers)
    return output / file_name(package)
