"""The values that go into the control templates. docs/packages.md explains each relation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from splitter.deb.loader_package import LOADER_RELATION
from splitter.gpu.devices import AmdGpu, Gpu, NvidiaGpu
from splitter.gpu.targets import amd_major
from splitter.plan.families import PTX_FAMILY, SPIRV_FAMILY, Family

# These families also serve the GPUs that no table knows yet, for which their names stand as tags.
OPEN_ENDED = (PTX_FAMILY, SPIRV_FAMILY)
LATER_GPUS_TAG = "archsplit-serves-later"


def major_tag(gpu: AmdGpu) -> str:
    return f"gfx{amd_major(gpu.processor)}"


def range_tag(first: Gpu, last: Gpu) -> str:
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
    tags = [f"archsplit-code-{family.name}"]
    kinds = {"sm" if isinstance(gpu, NvidiaGpu) else major_tag(gpu) for gpu in family.gpus}
    if len(kinds) == 1 and not _is_amd_major(family):
        tags.append(range_tag(family.gpus[0], family.gpus[-1]))
    elif family.name == PTX_FAMILY:
        tags.append(LATER_GPUS_TAG)
    return tags


@dataclass(frozen=True)
class Relations:
    package: str
    version: str
    families: Sequence[Family]
    needs_loader: bool
    # Whether the distribution may later ship this package unsplit.
    repack: bool

    @property
    def metapackage(self) -> str:
        return f"{self.package}-all"

    def package_of(self, family: Family) -> str:
        """A family that is not among `families` stays in the common package."""
        return (
            f"{self.package}-{family.name}" if any(family.name == own.name for own in self.families) else self.package
        )

    def common_values(self) -> dict[str, str]:
        return {
            **self._shared_values(),
            "loader": LOADER_RELATION if self.needs_loader else "",
            "older_families": self._older(self.families),
        }

    def metapackage_values(self) -> dict[str, str]:
        choices = (
            f"{self.package_of(family)} (= {self.version}) | archsplit-skip-{tag}"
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
            "gpu_list": ", ".join(gpus + ["later ones"] * open_ended) or "those that can run it",
            "targets": " ".join(target.id for target in sorted(family.targets, key=lambda target: target.order)),
            "code_tags": ", ".join(code_tags(family)),
            "gpu_packages": ", ".join(f"{self.package}-{name} (= {self.version})" for name in names),
            "newer_common": f"{self.package} (>> {self.version})" if breaks else "",
            "older_families": self._older(other for other in self.families if other is not family),
        }

    def _shared_values(self) -> dict[str, str]:
        return {"package": self.package, "version": self.version, "families": " ".join(f.name for f in self.families)}

    def _older(self, families: Iterable[Family]) -> str:
        return ", ".join(f"{self.package_of(family)} (<< {self.version})" for family in families)
