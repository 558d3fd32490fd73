"""The values that go into the control templates, which state the relations. docs/packages.md explains each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from splitter.formats.deb.control import Fields, relation_items
from splitter.formats.deb.dependencies import needs_of, parse_alternatives, relations_on
from splitter.gpu.devices import Gpu, NvidiaGpu
from splitter.gpu.families import PTX_FAMILY, Family, major_tag
from splitter.gpu.tags import OPEN_ENDED, has_generic_code, is_amd_major, other_names, skip_choices, users_of
from splitter.gpu.targets import target_ids
from splitter.loader.build import FIRST_RELEASES

LOADER_PACKAGE = "libarchsplit1"
# The fields that new packages take from the original, and their names in the templates.
INHERITED_FIELDS = {
    name: name.lower().replace("-", "_")
    for name in ("Source", "Architecture", "Maintainer", "Multi-Arch", "Section", "Priority", "Homepage")
}
LATER_GPUS_TAG = "archsplit-serves-later"
SKIP_PREFIX = "archsplit-skip-"


def loader_relation(descriptor_version: int) -> str:
    """The tilde lets the local build satisfy it."""
    return f"{LOADER_PACKAGE} (>= {FIRST_RELEASES[descriptor_version]}~)"


def metapackage(common: str) -> str:
    return f"{common}-all"


def any_family(common: str) -> str:
    """The virtual package that every family provides."""
    return f"{common}-gpu"


def common_tag(common: str) -> str:
    """The virtual package that a repacked common package provides, and that the unsplit one does not."""
    return f"archsplit-common-{common}"


def code_tag(family: str) -> str:
    """The virtual package that a family of this name provides, in whichever library."""
    return f"archsplit-code-{family}"


def range_tag(first: Gpu, last: Gpu) -> str:
    """The virtual package that a family provides if its GPUs go from `first` to `last`."""
    return f"archsplit-serves-{first.tag}-{last.tag}"


def span_tag(first: Gpu, last: Gpu) -> str:
    """Like `range_tag`, for an AMD major version's family.

    A selector of 0.1.0 may have such a family installed and conflict with its range, which would keep upgrades back.
    """
    return f"archsplit-spans-{first.tag}-{last.tag}"


def needs_families(fields: Mapping[str, str]) -> bool:
    """Whether these are a common package's. It takes both names, because any package may well have a NAME-gpu."""
    name, needs = fields.get("Package", ""), needs_of(fields)
    return bool(relations_on(any_family(name), needs) and relations_on(metapackage(name), needs))


def code_tags(family: Family) -> list[str]:
    """A selector conflicts with these to remove the family."""
    tags = [code_tag(family.name)]
    kinds = {"sm" if isinstance(gpu, NvidiaGpu) else major_tag(gpu) for gpu in family.gpus}
    if len(kinds) == 1 and not is_amd_major(family):
        tags.append(range_tag(family.gpus[0], family.gpus[-1]))
    elif family.name == PTX_FAMILY:
        tags.append(LATER_GPUS_TAG)
    return tags


def span_tags(family: Family) -> list[str]:
    """The tags by which a selector removes the family of a chosen GPU's major version, if it has nothing for it."""
    if not family.gpus or not is_amd_major(family) or has_generic_code(family):
        return []
    users = users_of(family)
    return [span_tag(users[0], users[-1])]


@dataclass(frozen=True)
class Relations:
    """The variables of each template, for one common package in its new version."""

    package: str
    version: str
    families: Sequence[Family]
    # The newest that its libraries have, or 0.
    descriptor_version: int
    # Whether the distribution may later ship this package unsplit.
    repack: bool
    # The families' data files lie at paths that no other version has.
    linked_data: bool = False
    # Whether the families are Multi-Arch: same.
    multi_arch_same: bool = False
    # Whether the package also provides its name in an older version, as every repack does.
    provides_older: bool = False

    @property
    def metapackage(self) -> str:
        return metapackage(self.package)

    def package_of(self, family: Family) -> str:
        return f"{self.package}-{family.name}"

    def may_clash(self, family: Family) -> bool:
        """Whether an unsplit version of the package would have some of the family's paths."""
        return bool(family.data_files) and not self.linked_data

    def will_clash(self, family: Family) -> bool:
        """Whether such a version is to be expected. That is so only for data files that `merge` adds."""
        return self.may_clash(family) and self.repack

    def cannot_conflict(self, family: Family) -> bool:
        """Whether dpkg would have to take the family away for a repack, which it refuses: that conflicts twice."""
        return self.will_clash(family) and self.provides_older and not self.multi_arch_same

    def common_values(self) -> dict[str, str]:
        return {
            **self._shared_values(),
            "loader": loader_relation(self.descriptor_version) if self.descriptor_version else "",
            "older_families": self._older(self.families),
        }

    def replaceable(self, common: Fields) -> Fields:
        """The common package's relations, with its need for GPU code also met by another version of itself.

        If a family shuts out the version that is coming, apt takes it away for a moment. Unless it is Multi-Arch: same,
        that is left to dpkg, which does it while it unpacks the common package. dpkg 1.23 aborts if this breaks the
        Depends of the version being replaced. Two versions are never installed together, so at other times these
        alternatives meet nothing.
        """
        # A repack would meet them itself. Its families let newer versions in, so apt need not take one away.
        if self.multi_arch_same or self.provides_older:
            return common
        others = f" | {self.package} (<< {self.version}) | {self.package} (>> {self.version})"

        def widened(item: str) -> str:
            on_code = relations_on(any_family(self.package), [parse_alternatives(item)])
            return item + others if on_code else item

        fields = Fields(common.items())
        for field in fields.keys() & {"Pre-Depends", "Depends"}:
            fields[field] = ", ".join(map(widened, relation_items(fields[field])))
        return fields

    def metapackage_values(self) -> dict[str, str]:
        choices = (
            f"{self.package_of(family)} (= {self.version}) | {' | '.join(SKIP_PREFIX + tag for tag in choice)}"
            for family in self.families
            for choice in skip_choices(family)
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
        breaks = self.may_clash(family) or not self.repack
        # Despite Breaks, apt may unpack an unsplit version before it has removed the family. Conflicts prevents that,
        # but takes the family away during every upgrade. So it is only for where an unsplit version is to come.
        conflicts = self.will_clash(family) and not self.cannot_conflict(family)
        return {
            **self._shared_values(),
            "family": family.name,
            "gpus": " ".join(gpus),
            "gpu_list": ", ".join([*gpus, "later ones"] if open_ended else gpus) or "those that can run it",
            "targets": " ".join(target_ids(family.targets)),
            "code_tags": ", ".join([*code_tags(family), *span_tags(family)]),
            "gpu_packages": ", ".join(f"{self.package}-{name} (= {self.version})" for name in names),
            "newer_common": f"{self.package} (>> {self.version})" if breaks else "",
            "clashing_common": f"{self.package} (>> {self.version})" if conflicts else "",
            "older_families": self._older(other for other in self.families if other is not family),
        }

    def _shared_values(self) -> dict[str, str]:
        return {"package": self.package, "version": self.version, "families": " ".join(f.name for f in self.families)}

    def _older(self, families: Iterable[Family]) -> str:
        regrouped = other_names(self.families) if any(map(self.may_clash, self.families)) else []
        names = (*(family.name for family in families), *regrouped)
        return ", ".join(f"{self.package}-{name} (<< {self.version})" for name in names)
