"""More families for a published split, from a new build. The published packages do not change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from splitter.base.checksum import checksum_of
from splitter.base.choices import By
from splitter.base.errors import ArchsplitError, BadInputError
from splitter.base.session import Session
from splitter.base.span import same_bytes
from splitter.config.settings import Settings
from splitter.containers.placeholder import require_kept
from splitter.elf.descriptor import Descriptor
from splitter.features.merge.published import COVERED, Slot, displacing, gains, read_slots
from splitter.features.merge.union import purposes_in, require_no_clash
from splitter.features.split.families import plan_families
from splitter.features.split.options import SplitOptions
from splitter.features.split.plan import with_files
from splitter.features.split.write_library import pack_plans
from splitter.formats.protocol import PackagePlan, Packaging, SplitSpec
from splitter.gpu.devices import FUTURE_NVIDIA, Gpu, gpus_named_by, in_order
from splitter.gpu.families import Family
from splitter.gpu.picks import candidates
from splitter.gpu.targets import Target
from splitter.gpu.verdicts import judge
from splitter.package import Package
from splitter.sameness.hosts import require_same_host
from splitter.scan.classify import classify, classify_bytes
from splitter.scan.evidence import DataFile
from splitter.store.layout import pack_path
from splitter.store.pack_writer import PackWriter
from splitter.store.split_set import SplitPackage
from splitter.tree import FileTree, new_file

_MERGE_ANEW = "merge all the builds anew"


def add_families(
    published: SplitPackage, build: Package, format: Packaging, options: SplitOptions, session: Session
) -> list[PackagePlan]:
    """A package for the GPUs that the build covers and the split does not."""
    common, settings = published.common, options.config.for_package(published.name)
    if not published.is_packaged:
        raise BadInputError(common.origin, "the published split must be given as packages or package trees")
    addition = _Addition(published, build, settings, session)
    new = addition.choose_families()
    trees = addition.files(new)
    everyone = [*(Family(name, gpus) for name, gpus in published.claims.items()), *new]
    spec = SplitSpec(common, settings, everyone, addition.descriptor_version)
    return [
        with_files(plan, trees[family.name], settings.compression)
        for family, plan in zip(new, format.plan_addition(spec, new, options.templates), strict=True)
    ]


class _Addition:
    def __init__(self, published: SplitPackage, build: Package, settings: Settings, session: Session) -> None:
        self._published, self._build, self._settings, self._session = published, build, settings, session
        # By path: each library's published descriptor and its containers, and the data files that are new.
        self._descriptors: dict[str, Descriptor] = {}
        self._slots: dict[str, list[Slot]] = {}
        self._new_data: dict[str, DataFile] = {}
        self._changed_data: list[str] = []
        self._compare()
        # Thousands of containers have only a few different lists of targets.
        self._target_pairs = {(s.old_targets, s.new_targets) for slots in self._slots.values() for s in slots}

    @property
    def descriptor_version(self) -> int:
        return max((descriptor.version for descriptor in self._descriptors.values()), default=0)

    def _compare(self) -> None:
        """Refuses a build that differs in anything but its GPU code and its data files."""
        published, manifest = self._published, self._published.manifest
        for file in (each for each in classify(self._build, self._settings, self._session.scratch) if not each.holder):
            content, shipped = file.member.content, published.index.files.get(file.path)
            if file.data:
                self._compare_data(file.path, file.data)
            elif content and shipped and file.path in manifest.pack_directories:
                old, new = classify_bytes(shipped).require_host(), file.reading.require_host()
                directory = published.pack_directory(file.path)
                if not old or not old.descriptor or not new:
                    raise content.error(f"it is not a build of {shipped.name}")
                if old.descriptor.blobs:
                    raise shipped.error("it was split with --embedded, so no GPU can be added", "split a new build")
                if not directory.record:
                    raise shipped.error("its record is missing")
                require_kept(([each] for gpu in new.gpu_sections for each in gpu.containers.values()), content.name)
                self._descriptors[file.path] = old.descriptor
                self._slots[file.path] = read_slots(directory, require_same_host(old, new))
            elif content and file.is_first_name and not (shipped and same_bytes(shipped, content)):
                raise content.error(f"the builds conflict: {published.name} has no such file, or another")
        if lacking := manifest.pack_directories.keys() - self._slots.keys():
            raise BadInputError(self._build.origin, f"the build lacks {min(lacking)}")

    def _compare_data(self, path: str, data: DataFile) -> None:
        manifest, member = self._published.manifest, self._build.tree.members[path]
        trees = [manifest.original, *(added.tree for added in self._published.added_families)]
        old = next((tree.members[path] for tree in trees if path in tree.members), None)
        if not old:
            self._new_data[path] = data
        elif old.content and member.content:
            # The family that has the file need not be among the inputs.
            checksum = manifest.checksums.get(old.inode) or checksum_of(old.content.windows())
            self._changed_data += [path] if checksum != checksum_of(member.content.windows()) else []
        elif (old.type, old.link) != (member.type, member.link):
            self._changed_data.append(path)

    def choose_families(self) -> list[Family]:
        published = self._published
        containers = {path: [slot.built for slot in slots] for path, slots in self._slots.items()}
        found = plan_families(containers, self._new_data, replace(self._settings.grouping, by=By.TARGET))
        with_new_data = {gpu for data in self._new_data.values() for gpu in data.gpus}
        new = []
        for family in found:
            # One that only later GPUs can use lists none.
            gaining = [gpu for gpu in family.gpus or [FUTURE_NVIDIA] if gpu in with_new_data or self._gains(gpu)]
            if gaining:
                new.append(self._narrowed(family, [gpu for gpu in family.gpus if gpu in gaining], found))
            else:
                self._session.warnings.append(f"{family.name} is left out, because {published.name} already serves it")
        if not new:
            raise ArchsplitError(
                f"{published.name} already serves the GPUs of {self._build.origin}", f"to replace code, {_MERGE_ANEW}"
            )
        for path in self._changed_data:
            raise ArchsplitError(f"the builds conflict: they differ in {path}", f"to replace it, {_MERGE_ANEW}")
        for path in sorted(self._new_data.keys() - {path for family in new for path in family.data_files}):
            raise ArchsplitError(f"{path} is for the GPUs of several families, so it cannot be added", _MERGE_ANEW)
        self._require_unchanged_picks(new)
        return new

    def _gains(self, gpu: Gpu) -> bool:
        return any(gains(gpu, old, new) for old, new in self._target_pairs)

    def _narrowed(self, family: Family, gpus: Sequence[Gpu], others: Sequence[Family]) -> Family:
        """For those GPUs only, under a name that is free, and with the published families that it builds on."""
        claims = self._published.claims
        taken = {*claims, *(other.name for other in others if other is not family)}
        name = next((name for name in (family.name, *(gpu.tag for gpu in gpus)) if name not in taken), None)
        if not name:
            raise ArchsplitError(
                f"{self._published.name} has a family {family.name} already, which lacks some of the new build's code",
                _MERGE_ANEW,
            )
        with_old_data = {name for names in self._published.manifest.data_files.values() for name in names}
        dependent = {gpu for gpu in gpus if gpu.name in with_old_data}
        for gpu in gpus:
            if lacking := {t for old, new in self._target_pairs for t in candidates(old | new, gpu) - new}:
                # A GPU that nothing claims can still pick a sibling's code, on Debian's HIP 5.7.
                is_claimed = any(gpu in claimed for claimed in claims.values())
                dependent.update([gpu] if is_claimed else (each for t in lacking for each in gpus_named_by(t)))
        needs = tuple(other for other, claimed in claims.items() if dependent.intersection(claimed))
        aliases = tuple(alias for alias in family.aliases if alias not in claims)
        return replace(family, name=name, gpus=tuple(gpus), aliases=aliases, needs=needs)

    def _added_targets(self, families: Sequence[Family]) -> Iterator[tuple[str, Slot, frozenset[Target]]]:
        for path, slots in self._slots.items():
            for number, slot in enumerate(slots):
                picks = (index for family in families if path in family.picks for index in family.picks[path][number])
                yield path, slot, frozenset().union(*(slot.built.entries[index].targets for index in picks))

    def _require_unchanged_picks(self, new: Sequence[Family]) -> None:
        """A full merge would give a GPU the closer code, but one that works must keep what it has."""
        added_for = {gpu for family in new for gpu in family.gpus}
        claimed = in_order({gpu for gpus in self._published.claims.values() for gpu in gpus} - added_for)
        served = [
            g for g in claimed if all(judge(old, g) in COVERED for old, _ in self._target_pairs if _is_for(g, old))
        ]
        for path, old, added in {(path, slot.old_targets, added) for path, slot, added in self._added_targets(new)}:
            for gpu in served:
                if closer := displacing(gpu, old, added):
                    raise ArchsplitError(
                        f"{gpu.name} is served already, and would take the new {min(t.id for t in closer)} code of "
                        f"{path} in place of its own",
                        _MERGE_ANEW,
                    )

    def files(self, families: Sequence[Family]) -> dict[str, FileTree]:
        """By family: its packs, beside those that are published, and its data files."""
        build, common, session = self._build.tree, self._published.common.tree, self._session
        trees = {family.name: FileTree(build.origin) for family in families}
        for path, slots in self._slots.items():
            containers, descriptor = [slot.built for slot in slots], self._descriptors[path]
            labels = [slot.labels() for slot in slots]
            writer = PackWriter(containers, pack_plans(path, containers, families), session.scratch, labels)
            writer.copy_code(session.workers)
            for number, (slot, checksums) in enumerate(zip(slots, writer.checksums, strict=True)):
                _require_agreement(slot, checksums, f"container {number} of {path}")
            directory = descriptor.installed_path.lstrip("/")
            for name, pack in writer.seal(descriptor.identity).items():
                trees[name].add(new_file(pack_path(directory, name), pack, common.newest_time), like=common)
        for family in families:
            for member in (build.members[path] for path in family.data_files):
                trees[family.name].add(replace(member, link="") if member.content else member, like=common)
        return trees


def _is_for(gpu: Gpu, targets: frozenset[Target]) -> bool:
    return any(target.vendor is gpu.vendor for target in targets)


def _require_agreement(slot: Slot, checksums: Sequence[str], where: str) -> None:
    """Refuses what a full merge would."""
    purposes = purposes_in(slot.built)
    for purpose, checksum in zip(purposes, checksums, strict=True):
        if purpose in slot.published and slot.published[purpose].checksum != checksum:
            raise ArchsplitError(
                f"the new build and the published one have different {purpose.name} code in {where}",
                f"build only the new GPUs or `archsplit prune` the build to them; to replace code, {_MERGE_ANEW}",
            )
    require_no_clash([*slot.published, *purposes], where)
