"""The plan for one package: which files are hollowed, which move, and which stay and why."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from splitter.base.errors import BadInputError, UnsplittableError
from splitter.base.output import Scratch
from splitter.base.text import plural
from splitter.base.workers import ONE_THREAD, Workers
from splitter.containers.model import Container
from splitter.deb.control import PACKAGE_FIELD
from splitter.deb.package import MemberType, Package
from splitter.plan.families import Family, plan_families
from splitter.plan.library import LibraryPlan, plan_library
from splitter.plan.recipes import with_recipes
from splitter.plan.settings import Settings
from splitter.scan.data_files import DataFile, by_content, by_name
from splitter.scan.inventory import Inventory, scan_file
from splitter.scan.split_output import is_manifest


@dataclass(frozen=True)
class Leftover:
    """GPU code or data that stays in the common package."""

    path: str
    size: int
    reason: str


@dataclass
class PackagePlan:
    package: Package
    settings: Settings
    # If it comes from several builds: the united containers of each file in which they differ.
    merged: Mapping[str, list[Container]] | None = None
    # Directories whose contents may change after the split, so that the manifest cannot vouch for them.
    unrecorded: tuple[str, ...] = ()
    libraries: list[LibraryPlan] = field(default_factory=list)
    data_files: dict[str, DataFile] = field(default_factory=dict)
    families: list[Family] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def common_size(self) -> int:
        """An estimate of the installed bytes."""
        cut = sum(library.survey.elf.span.size - library.hollowed_size for library in self.libraries)
        return 1024 * self.package.installed_kib() - cut - sum(map(self._data_size, self.families))

    def family_size(self, family: Family) -> int:
        """An estimate of the installed bytes."""
        return self._data_size(family) + sum(
            container.stored_size(container.entries[index])
            for library in self.libraries
            for container, indexes in zip(library.containers, family.picks.get(library.path, ()), strict=False)
            for index in indexes
        )

    def _data_size(self, family: Family) -> int:
        return sum(span.size for span in {self.package.members[path].content for path in family.data_files} if span)


def plan_package(
    package: Package,
    settings: Settings,
    scratch: Scratch,
    find_recipes: bool = True,
    merged: Mapping[str, list[Container]] | None = None,
    workers: Workers = ONE_THREAD,
) -> PackagePlan:
    """Without `find_recipes` the plan is quicker to make, and good only for its sizes."""
    if PACKAGE_FIELD in package.fields or any(map(is_manifest, package.members)):
        raise already_split(package.origin)
    planner = _Planner(PackagePlan(package, settings, merged), scratch if find_recipes else None, workers)
    planner.sort_files()
    planner.keep_links_whole()
    planner.choose_families()
    return planner.plan


def nothing_to_split(plan: PackagePlan) -> BadInputError:
    if not plan.leftovers:
        return BadInputError(plan.package.origin, "no GPU code found")
    reasons = "; ".join(f"{leftover.path}: {leftover.reason}" for leftover in plan.leftovers[:3])
    more = f"; and {len(plan.leftovers) - 3} more" if len(plan.leftovers) > 3 else ""
    return BadInputError(plan.package.origin, f"no GPU code can be moved: {reasons}{more}")


def already_split(name: str) -> BadInputError:
    return BadInputError(name, "it is already split", "`archsplit join` gives back the original")


def _code_size(containers: Iterable[Container]) -> int:
    return sum(container.span.size for container in containers if container.code)


class _Planner:
    def __init__(self, plan: PackagePlan, scratch: Scratch | None, workers: Workers) -> None:
        self.plan = plan
        self._scratch = scratch
        self._workers = workers
        self._members = plan.package.members
        # Data files that could move, by each of their names.
        self._movable: dict[str, DataFile] = {}

    def _leave(self, path: str, reason: str, size: int | None = None) -> None:
        content = self._members[path].content
        self.plan.leftovers.append(Leftover(path, (content.size if content else 0) if size is None else size, reason))

    def sort_files(self) -> None:
        settings = self.plan.settings
        excluded = {member.inode for path, member in self._members.items() if settings.excludes(path)}
        conffiles = self.plan.package.conffiles()
        for path, member in self._members.items():
            if member.type not in (MemberType.FILE, MemberType.SYMLINK):
                continue
            data = None if self.plan.package.bare else by_name(path, settings.data)
            data = data if data and data.gpus else None
            inventory = self._scan(path, tolerant=bool(data) or member.inode in excluded, quiet=not data)
            if (data or member.inode in excluded) and member.inode in (self.plan.merged or {}):
                raise BadInputError(path, "the builds conflict: it is passed on whole, and differs between them")
            if member.inode in excluded:
                if data or (inventory and inventory.has_code):
                    self._leave(path, "it is excluded")
            elif data and path in conffiles:
                self._leave(path, "it is a conffile")
            elif data:
                self._movable[path] = self.plan.data_files[path] = self._checked(path, data, inventory)
            elif inventory and member.inode == path:
                self._sort_code(path, inventory)

    def _scan(self, path: str, tolerant: bool, quiet: bool) -> Inventory | None:
        content = self._members[path].content
        try:
            inventory = scan_file(content) if content else None
        except BadInputError as error:
            if not tolerant:
                if not self.plan.package.bare and not error.hint:
                    error.hint = f"to pass it on untouched, add --exclude /{path}"
                raise
            if not quiet:
                self.plan.warnings.append(f"{path} cannot be read, so it goes by its name: {error.cause}")
            return None
        if inventory and (inventory.is_split or inventory.pack):
            raise already_split(inventory.span.name)
        return inventory

    def _checked(self, path: str, named: DataFile, inventory: Inventory | None) -> DataFile:
        data = by_content(named, inventory)
        if data != named:
            holds = " ".join(gpu.name for gpu in data.gpus)
            self.plan.warnings.append(f"{path} is named for {named.label} but holds code for {holds}")
        return data

    def _sort_code(self, path: str, inventory: Inventory) -> None:
        host, merged = inventory.host, (self.plan.merged or {}).get(path)
        if not inventory.has_code and not merged:
            if host and host.is_debug_file and self.plan.package.bare:
                self._leave(path, "it is a debug file, which holds no GPU code", 0)
            return
        try:
            if not host:
                archive = inventory.kind == "archive"
                raise UnsplittableError("it is a static archive" if archive else "no rule ties its name to a GPU")
            library = plan_library(path, host, merged)
            if self._scratch and not merged:
                library = with_recipes(library, self._scratch, self._workers)
        except UnsplittableError as refusal:
            if merged:
                raise inventory.span.error(f"cannot be merged, because {refusal}") from refusal
            self._leave(path, str(refusal), _code_size(inventory.all_containers))
            return
        self.plan.libraries.append(library)
        if library.irreproducible:
            self.plan.warnings.append(
                f"{path}: the compression of {plural(library.irreproducible, 'bundle')} cannot be reproduced; "
                "join will restore the same code objects, but not the same compressed bytes"
            )
        moved = {container.span for container in library.survey.containers.values()}
        staying: dict[str, list[Container]] = defaultdict(list)
        for gpu in host.gpu_sections:
            staying[gpu.section.name] += [c for c in gpu.containers.values() if c.code and c.span not in moved]
        for section, container in host.embedded:
            staying[section].append(container)
        for section, containers in staying.items():
            if containers:
                reason = f"{plural(len(containers), 'container')} in {section}, which code may reach by address"
                self._leave(path, reason, _code_size(containers))

    def keep_links_whole(self) -> None:
        """A file stays if one of its hard links, or a symlink to it, is not for the same GPUs."""
        pairs = [(path, member.inode) for path, member in self._members.items() if member.inode != path]
        pairs += [(target, path) for path, target in pairs]
        for path, member in self._members.items():
            if member.type is MemberType.SYMLINK:
                target = member.link_target
                pairs.append((path, target))
                if target in self._members and self._members[target].type is MemberType.DIRECTORY:
                    pairs += [(path, inner) for inner in self._movable if inner.startswith(f"{target}/")]
        changed = any(target in self._movable for _, target in pairs)
        while changed:
            changed = False
            homes = self._homes()
            for name, target in pairs:
                if target in homes and homes.get(name) != homes[target]:
                    del self._movable[target], homes[target]
                    self._leave(target, f"{name} is a link to it that belongs elsewhere")
                    changed = True

    def _homes(self) -> dict[str, str]:
        return {path: family.name for family in self._families() for path in family.data_files}

    def _families(self) -> list[Family]:
        libraries = {library.path: library.containers for library in self.plan.libraries}
        return plan_families(libraries, self._movable, self.plan.settings.grouping)

    def choose_families(self) -> None:
        self.plan.families = self._families()
        moved = {path for family in self.plan.families for path in family.data_files}
        for path in self._movable:
            if path not in moved:
                self._leave(path, "its GPUs are in more than one family")
        unknown = {target.id for family in self.plan.families for target in family.targets if not target.known}
        for target in sorted(unknown):
            homes = [family.name for family in self.plan.families if any(t.id == target for t in family.targets)]
            self.plan.warnings.append(f"archsplit does not know the target {target}; it is kept in {', '.join(homes)}")
