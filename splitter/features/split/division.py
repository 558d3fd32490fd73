"""How one package divides: which files are hollowed, which move, and which stay and why."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from splitter.base.errors import BadInputError, already_split
from splitter.base.reasons import Leftover, Reason, UnsplittableError
from splitter.base.session import Session
from splitter.base.span import Span
from splitter.base.text import human_size, plural
from splitter.config.settings import Settings
from splitter.containers.model import Container
from splitter.containers.placeholder import require_kept, require_none_broken
from splitter.elf.blobs import Blob
from splitter.elf.host import Host
from splitter.features.split.embedded import common_code, largest_saving
from splitter.features.split.families import data_families, plan_families
from splitter.features.split.library import LibraryPlan, origins_in, plan_library
from splitter.features.split.recipes import cannot_reproduce, with_recipes
from splitter.formats.registry import packaging_of
from splitter.gpu.families import Family
from splitter.package import Package
from splitter.report.reasons import sentence, why
from splitter.scan.classify import ClassifiedFile, FileKind, classify, contents_of, read_ahead
from splitter.scan.evidence import LOOSE_CODE, DataFile, proven_blobs, reached_through, why_not_data
from splitter.scan.inventory import Inventory
from splitter.store.split_set import require_unsplit
from splitter.tree import MemberType

_MOST_NAMED = 3
_LIBRARY_NAME = re.compile(r".*/lib[^/]*\.so\.[^/]*")

# For each file in which several builds differ, the containers that hold the code of them all.
UnitedCode = Mapping[str, list[Container]]


@dataclass(frozen=True)
class Division:
    """What leaves one package and where it goes, before any package has a name."""

    package: Package
    settings: Settings
    installed_size: int
    # It was united from several builds.
    merged: bool
    libraries: tuple[LibraryPlan, ...]
    # Those that could move, whether they do or not.
    data_files: Mapping[str, DataFile]
    families: tuple[Family, ...]
    leftovers: tuple[Leftover, ...]
    warnings: tuple[str, ...]
    # Directories whose contents may change after the split, so that the manifest cannot vouch for them.
    unrecorded: tuple[str, ...] = ()

    @property
    def links_data(self) -> bool:
        return packaging_of(self.package).links_data(self.package, self.settings)

    @property
    def descriptor_version(self) -> int:
        """The newest that its libraries need the loader to read. 0 if it needs no loader."""
        return max((library.descriptor_version for library in self.libraries), default=0)

    @property
    def irreproducible(self) -> list[Span]:
        return [bundle for library in self.libraries for bundle in library.irreproducible]

    def warnings_with_leftovers(self, place: str) -> list[str]:
        """For a split inside a build, which prints no report. `place` is where the leftovers stay."""
        left = (
            f"{each.path} ({human_size(each.size)}) stays in {place}: {sentence(each.reason, each.details)}"
            for each in self.leftovers
        )
        return [*self.warnings, *left]

    def common_size(self) -> int:
        """An estimate of the installed bytes."""
        cut = sum(library.survey.elf.span.size - library.hollowed_size for library in self.libraries)
        return self.installed_size - cut - sum(map(self._data_size, self.families))

    def family_size(self, family: Family) -> int:
        """An estimate of the installed bytes."""
        return self._data_size(family) + sum(
            container.stored_size(container.entries[index])
            for library in self.libraries
            for container, indexes in zip(library.containers, family.picks.get(library.path, ()), strict=False)
            for index in indexes
        )

    def moving(self, family: Family) -> list[str]:
        """The family's data files that leave. With linked data, one that is a symlink already stays as it is."""
        members = self.package.tree.members
        return [path for path in family.data_files if members[path].content or not self.links_data]

    def saving(self) -> int:
        """An estimate of the most installed bytes that a machine with one GPU can do without."""
        smallest = min(map(self.family_size, self.families), default=0)
        return max(0, self.installed_size - self.common_size() - smallest)

    def _data_size(self, family: Family) -> int:
        contents = {self.package.tree.members[path].content for path in family.data_files}
        return sum(span.size for span in contents if span)


def divide(package: Package, settings: Settings, session: Session, united: UnitedCode | None = None) -> Division:
    """Decides what leaves a package, and for which family. It writes no output."""
    return _Divider(package, settings, session, united).divide()


def divide_roughly(package: Package, settings: Settings) -> Division:
    """A division that is good for its families and sizes only. It does not find out how to compress bundles again."""
    return _Divider(package, settings, None, None).divide()


def undivided(package: Package, settings: Settings) -> Division:
    """The division of a package that is passed on whole, whatever it holds."""
    size = packaging_of(package).installed_size(package)
    return Division(package, settings, size, False, libraries=(), data_files={}, families=(), leftovers=(), warnings=())


def nothing_to_split(division: Division) -> BadInputError:
    """The error for a division without families, with the first reasons."""
    leftovers = division.leftovers
    if not leftovers:
        return BadInputError(division.package.origin, "no GPU code found")
    reasons = "; ".join(f"{left.path}: {sentence(left.reason, left.details)}" for left in leftovers[:_MOST_NAMED])
    more = f"; and {len(leftovers) - _MOST_NAMED} more" if len(leftovers) > _MOST_NAMED else ""
    return BadInputError(division.package.origin, f"no GPU code can be moved: {reasons}{more}")


def too_little(saving: int, min_saving: int) -> str:
    """Why a package that could be split is passed over."""
    return f"splitting it would save {human_size(saving)}, and --min-saving is {human_size(min_saving)}"


def _code_size(containers: Iterable[Container]) -> int:
    return sum(container.span.size for container in containers if container.code)


class _Divider:
    def __init__(
        self, package: Package, settings: Settings, session: Session | None, united: UnitedCode | None
    ) -> None:
        self._package, self._settings, self._session = package, settings, session
        self._merged, self._united = united is not None, united or {}
        self._format, self._members = packaging_of(package), package.tree.members
        self._libraries: list[LibraryPlan] = []
        # Data files that can still move, by each of their names.
        self._movable: dict[str, DataFile] = {}
        # The host files, which are planned last because the families decide which blobs move.
        self._hosts: dict[str, tuple[Inventory, Host]] = {}
        # The data files by whatever name, and the files of which only the path suggests a GPU.
        self._data_paths: set[str] = set()
        self._suspects: list[ClassifiedFile] = []
        self._leftovers: list[Leftover] = []
        self._warnings: list[str] = []

    def divide(self) -> Division:
        require_unsplit(self._package)
        pinned = self._format.pinned_files(self._package)
        if self._session:
            read_ahead(contents_of(self._package), self._session.workers)
        for file in classify(self._package, self._settings, self._session.scratch if self._session else None):
            if file.holder:
                self._leave_holder(file, file.holder)
            else:
                self._require_usable(file)
                self._sort(file, file.path in pinned)
        self._plan_libraries()
        data_files = dict(self._movable)
        self._keep_links_whole()
        families = self._choose_families()
        self._leave_suspects(bool(families))
        return Division(
            package=self._package,
            settings=self._settings,
            installed_size=self._format.installed_size(self._package),
            merged=self._merged,
            libraries=tuple(self._libraries),
            data_files=data_files,
            families=tuple(families),
            leftovers=tuple(self._leftovers),
            warnings=tuple(self._warnings),
        )

    @cached_property
    def _origins(self) -> dict[str, set[str]]:
        return origins_in(self._package)

    def _leave(self, path: str, reason: Reason, code_size: int | None = None, /, **details: object) -> None:
        """Without `code_size`, the whole file is what stays."""
        content = self._members[path].content
        whole = content.size if content else 0
        self._leftovers.append(Leftover(path, whole if code_size is None else code_size, reason, details))

    def _leave_holder(self, file: ClassifiedFile, holder: str) -> None:
        """An archive or a link is named once, for all the code behind it."""
        is_named = self._leftovers and self._leftovers[-1].path == holder
        if (
            not is_named
            and holder not in self._data_paths
            and (file.has_code or file.reading.problem or file.reading.unread)
        ):
            self._leave(holder, Reason.PACKED if self._members[holder].content else Reason.LINKED_OUTSIDE)

    def _leave_suspects(self, has_families: bool) -> None:
        """One line for them all. Without GPU code beside them, only a known library's names are worth that."""
        suspects = [f for f in self._suspects if has_families or (f.evidence and f.evidence.rule is not LOOSE_CODE)]
        if sizes := {file.path: file.member.content.size for file in suspects if file.member.content}:
            others = f", like those of {plural(len(sizes) - 1, 'more file')}," if len(sizes) > 1 else ""
            self._leave(max(sizes, key=sizes.__getitem__), Reason.NO_EVIDENCE, sum(sizes.values()), others=others)

    def _require_usable(self, file: ClassifiedFile) -> None:
        """A file that is passed on whole need not be readable."""
        reading, passed_on_whole = file.reading, file.excluded or file.kind is FileKind.GPU_DATA
        is_broken_library = reading.kind is FileKind.DAMAGED and not reading.is_cut_code
        if reading.problem and not passed_on_whole and (self._package.bare or is_broken_library):
            if not self._package.bare and not reading.problem.hint:
                reading.problem.hint = f"to pass it on untouched, add --exclude /{file.path}"
            raise reading.problem
        if reading.problem and file.data:
            self._warnings.append(f"{file.path} cannot be read, so it goes by its name: {reading.problem.cause}")
        if reading.inventory and reading.kind is FileKind.SPLIT:
            raise already_split(reading.inventory.span.name)
        if passed_on_whole and file.member.inode in self._united:
            raise BadInputError(file.path, "the builds conflict: it is passed on whole, and differs between them")

    def _sort(self, file: ClassifiedFile, pinned: bool) -> None:
        self._data_paths.update([file.path] if file.data else [])
        if file.excluded:
            if file.data or file.has_code:
                self._leave(file.path, Reason.EXCLUDED)
        elif file.code and (file.code.kpack or file.code.keys):
            if file.member.content and file.is_first_name:
                self._leave(file.path, Reason.KPACK, 0 if file.code.kpack else None)
        elif file.data and pinned:
            self._leave(file.path, Reason.PINNED)
        elif (
            file.data and _LIBRARY_NAME.fullmatch(file.path) and self._format.links_data(self._package, self._settings)
        ):
            self._leave(file.path, Reason.NAMED_LIKE_LIBRARY)
        elif file.data:
            self._movable[file.path] = file.data
            if file.data.misnamed_as:
                holds = " ".join(gpu.name for gpu in file.data.gpus)
                self._warnings.append(f"{file.path} is named for {file.data.misnamed_as} but holds code for {holds}")
        elif file.is_first_name:
            for cause in file.reading.unread:
                self._leave(file.path, Reason.NOT_READ, 0 if file.reading.inventory else None, cause=cause)
            if file.unfollowed and self._package.root and (self._package.root / file.path).exists():
                self._leave(file.path, Reason.NOT_READ, cause=file.unfollowed)
            if file.reading.inventory:
                self._sort_code(file.path, file.reading.inventory)
            if file.evidence and not file.has_code:
                self._suspects.append(file)

    def _sort_code(self, path: str, inventory: Inventory) -> None:
        host, united = inventory.host, self._united.get(path)
        require_none_broken(inventory.skipped, inventory.span.name)
        if self._session and not united:
            require_kept(([container] for container in inventory.containers), inventory.span.name)
        if not inventory.has_code and not united:
            if host and host.is_debug_file and self._package.bare:
                self._leave(path, Reason.DEBUG_FILE, 0)
            return
        if host and self._members[path].is_privileged and self._format.layout.has_own_loaders and not united:
            self._leave(path, Reason.PRIVILEGED, _code_size(inventory.all_containers))
        elif host:
            self._hosts[path] = inventory, host
        else:
            self._leave(path, why_not_data(inventory), _code_size(inventory.all_containers), holder="it")

    def _plan_libraries(self) -> None:
        # The proof that builds share their host code covers their blobs too, and needs them in place.
        moves_blobs = bool(self._settings.embedded) and not self._merged
        blobs = {path: proven_blobs(host) for path, (_, host) in self._hosts.items()}
        containers = [container for inventory, _ in self._hosts.values() for container in inventory.containers]
        everything = [blob for own in blobs.values() for blob in own] if moves_blobs else []
        common = common_code(containers, everything, self._movable, self._settings.grouping) if everything else set()
        for path, (inventory, host) in self._hosts.items():
            moving = [blob for blob in blobs[path] if moves_blobs and blob.container.targets not in common]
            try:
                library = self._plan_library(path, host, moving)
            except UnsplittableError as refusal:
                if path in self._united:
                    raise inventory.span.error(f"cannot be merged, because {why(refusal)}") from refusal
                is_about_blobs = refusal.reason is Reason.NO_GPU_SECTION and blobs[path]
                if not is_about_blobs:
                    self._leave(path, refusal.reason, _code_size(inventory.all_containers), **refusal.details)
                if is_about_blobs or (blobs[path] and not moves_blobs):
                    self._leave_blobs(path, host, blobs[path], set(), counted=bool(is_about_blobs))
                continue
            staying = (blob.container.targets for blob in blobs[path] if blob.container.targets in common)
            self._libraries.append(replace(library, common_targets=frozenset().union(*staying)))
            moved = {
                container.inner.span if container.inner else container.span for container in library.survey.containers
            }
            self._leave_gpu_sections(library, host, moved)
            self._leave_blobs(path, host, blobs[path], moved)

    def _plan_library(self, path: str, host: Host, blobs: Sequence[Blob]) -> LibraryPlan:
        united = self._united.get(path)
        library = plan_library(path, host, self._format.layout, united, blobs, self._origins[path])
        if self._format.holds_families:
            library = replace(library, release=f" {self._package.version}")
        if self._session and not united:
            library = with_recipes(library, self._session, prove_all=self._format.keeps_bundles)
        if self._session and library.irreproducible and not self._format.keeps_bundles:
            self._warnings.append(cannot_reproduce(path, len(library.irreproducible)))
        return library

    def _leave_gpu_sections(self, library: LibraryPlan, host: Host, moved: set[Span]) -> None:
        for gpu in host.gpu_sections:
            name, staying = gpu.section.name, [c for c in gpu.containers.values() if c.code and c.span not in moved]
            if staying and (refusal := library.survey.refusals.get(name)):
                self._leave(library.path, refusal.reason, _code_size(staying), **refusal.details)
            elif staying:
                count = plural(len(staying), "container")
                self._leave(
                    library.path, Reason.REACHED_BY_ADDRESS, _code_size(staying), containers=count, section=name
                )

    def _leave_blobs(
        self, path: str, host: Host, movable: Sequence[Blob], moved: set[Span], counted: bool = True
    ) -> None:
        """One line for each section and reason. Without `counted`, another line has their size already."""
        by_span = {blob.container.span: blob for blob in movable}
        staying: dict[tuple[str, bool], list[Container]] = defaultdict(list)
        for section, container in host.embedded:
            if container.span not in moved:
                staying[section, container.span in by_span].append(container)
        others = [*(c for gpu in host.gpu_sections for c in gpu.containers.values()), *(c for _, c in host.embedded)]
        for (section, is_movable), containers in staying.items():
            saving = largest_saving([by_span[each.span] for each in containers], others) if is_movable else 0
            reason = Reason.REACHED_BY_ADDRESS
            if is_movable and not self._merged:
                reason = (
                    Reason.NEEDED_BY_MOST if self._settings.embedded else Reason.NOT_ASKED_FOR if saving else reason
                )
            details = {
                "containers": plural(len(containers), "container"),
                "section": section,
                "saving": human_size(saving),
            }
            self._leave(path, reason, _code_size(containers) if counted else 0, **details)

    def _keep_links_whole(self) -> None:
        """A file stays if one of its hard links, or a symlink to it, is not for the same GPUs."""
        # For each name, the movable files that must be wherever it is.
        tied: dict[str, list[str]] = defaultdict(list)
        ordered = sorted(self._movable)
        for path, member in self._members.items():
            if member.type is MemberType.SYMLINK:
                tied[path] += () if member.is_build_id_link else reached_through(member, ordered)
            elif member.inode != path:
                tied[path].append(member.inode)
                tied[member.inode].append(path)
        # A file that stays can change the families, and so the homes of others.
        changed = any(target in self._movable for targets in tied.values() for target in targets)
        while changed:
            changed = False
            homes = {path: family.name for family in self._families() for path in family.data_files}
            pending = deque(tied)
            while pending:
                name = pending.popleft()
                for target in tied.get(name, ()):
                    if target in homes and homes.get(name) != homes[target]:
                        del self._movable[target], homes[target]
                        self._leave(target, Reason.LINKED_FROM_ELSEWHERE, link=name)
                        pending.append(target)
                        changed = True

    def _families(self) -> list[Family]:
        libraries = {library.path: library.containers for library in self._libraries}
        staying = {library.path: library.common_targets for library in self._libraries if library.survey.blobs}
        if self._format.holds_families:
            return [*plan_families(libraries, {}, self._settings.grouping, staying), *data_families(self._movable)]
        return plan_families(libraries, self._movable, self._settings.grouping, staying)

    def _choose_families(self) -> list[Family]:
        families = self._families()
        moved = {path for family in families for path in family.data_files}
        for path in self._movable:
            if path not in moved:
                self._leave(path, Reason.SEVERAL_FAMILIES)
        for target in sorted({target.id for family in families for target in family.targets if not target.known}):
            homes = [family.name for family in families if any(each.id == target for each in family.targets)]
            self._warnings.append(f"archsplit does not know the target {target}; it is kept in {', '.join(homes)}")
        return families
