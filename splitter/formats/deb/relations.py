"""The values that go into the control templates, which state the relations. docs/packages.md explains each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from splitter.gpu.devices import AmdGpu, Gpu, NvidiaGpu
from splitter.gpu.families import PTX_FAMILY, SPIRV_FAMILY, Family, major_tag
from splitter.gpu.targets import target_ids
from splitter.loader.build import REQUIRED_VERSION

LOADER_PACKAGE = "libarchsplit1"
# The tilde lets the local build satisfy it.
LOADER_RELATION = f"{LOADER_PACKAGE} (>= {REQUIRED_VERSION}~)"
# The fields that new packages take from the original, and their names in the templates.
INHERITED_FIELDS = {
    name: name.lower().replace("-", "_")
    for name in ("Source", "Architecture", "Maintainer", "Multi-Arch", "Section", "Priority", "Homepage")
}
# These families also serve the GPUs that no table knows yet, for which their names stand as tags.
OPEN_ENDED = (PTX_FAMILY, SPIRV_FAMILY)
LATER_GPUS_TAG = "archsplit-serves-later"
SKIP_PREFIX = "archsplit-skip-"


def metapackage(common: str) -> str:
    return f"{common}-all"


def any_family(common: str) -> str:
    """The virtual package that every family provides."""
    return f"{common}-gpu"


def code_tag(family: str) -> str:
    """The virtual package that a family of this name provides, in whichever library."""
    return f"archsplit-code-{family}"


def range_tag(first: Gpu, last: Gpu) -> str:
    """The virtual package that a family provides if its GPUs go from `first` to `last`."""
    return f"archsplit-serves-{first.tag}-{last.tag}"


def _is_amd_major(family: Family) -> bool:
    """Such a family means the same in every library, so a selector can go by its name."""
    return all(isinstance(gpu, AmdGpu) and major_tag(gpu) == family.name for gpu in family.gpus)


def skip_tags(family: Family) -> list[str]:
    """A selector must provide all of these before the family is left out."""
    if _is_amd_major(family):
        return [family.name]
    return [gpu.tag for gpu in family.gpus] + [name for name in OPEN_ENDED if name in (family.name, *family.aliases)]


def code_tags(family: Family) -> list[str]:
    """A selector conflicts with these to remove the family."""
    tags = [code_tag(family.name)]
    kinds = {"sm" if isinstance(gpu, NvidiaGpu) else major_tag(gpu) for gpu in family.gpus}
    if len(kinds) == 1 and not _is_amd_major(family):
        tags.append(range_tag(family.gpus[0], family.gpus[-1]))
    elif family.name == PTX_FAMILY:
        tags.append(LATER_GPUS_TAG)
    return tags


@dataclass(frozen=True)
class Relations:
    """The variables of each template, for one common package in its new version."""

    package: str
    version: str
    families: Sequence[Family]
    needs_loader: bool
    # Whether the distribution may later ship this package unsplit.
    repack: bool

    @property
    def metapackage(self) -> str:
        return metapackage(self.package)

    def package_of(self, family: Family) -> str:
        return f"{self.package}-{family.name}"

    def common_values(self) -> dict[str, str]:
        return {
            **self._shared_values(),
            "loader": LOADER_RELATION if self.needs_loader else "",
            "older_families": self._older(self.families),
        }

    def metapackage_values(self) -> dict[str, str]:
        choices = (
            f"{self.package_of(family)} (= {self.version}) | {SKIP_PREFIX}{tag}"
            for family in self.families
            for tag in skip_tags(family)
        )
        return {**self._shared_values(), "every_family": ", ".join(choices)}

    def family_values(self, family: Family) -> dict[str, str]:
        taken = {other.name for other in self.families}
        names = dict.fromkeys(
            name for name in (*(gpu.tag for gpu in family.gpus), *family.aliases) if name not in taken
        )
        gpus = [gpu.name for gpu in family.gpus]
        open_ended = bool({family.name, *family.aliases}.intersection(OPEN_ENDED))
        # In a repack this would hold back the distribution's next upload, so it is used only where files clash.
        breaks = bool(family.data_files) or not self.repack
        return {
            **self._shared_values(),
            "family": family.name,
            "gpus": " ".join(gpus),
            "gpu_list": ", ".join([*gpus, "later ones"] if open_ended else gpus) or "those that can run it",
            "targets": " ".join(target_ids(family.targets)),
            "code_tags": ", ".join(code_tags(family)),
            "gpu_packages": ", ".join(f"{self.package}-{name} (= {self.version})" for name in names),
            "newer_common": f"{self.package} (>> {self.version})" if breaks else "",
            "older_families": self._older(other for other in self.families if other is not family),
        }

    def _shared_values(self) -> dict[str, str]:
        return {"package": self.package, "version": self.version, "families": " ".join(f.name for f in self.families)}

    def _older(self, families: Iterable[Family]) -> str:
        return ", ".join(f"{self.package_of(family)} (<< {self.version})" for family in families)
