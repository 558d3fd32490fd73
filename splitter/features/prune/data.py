"""Which per-GPU data files `prune` removes."""

from collections.abc import Iterator, Sequence

from splitter.config.data_rules import compile_data_glob
from splitter.config.settings import Settings
from splitter.features.check.coverage import Shortfall
from splitter.features.check.data_entries import DataEntry
from splitter.features.check.data_sets import DataSet, data_sets, judge_data
from splitter.features.check.judge import Judge
from splitter.features.check.subjects import Subject
from splitter.formats.registry import format_of
from splitter.gpu.devices import Gpu
from splitter.gpu.picks import fits
from splitter.scan.data_files import reached_through
from splitter.tree import MemberType


def own_data(subject: Subject) -> list[DataEntry]:
    """Without what lies in archives."""
    return [entry for entry in subject.data if not entry.holder]


def unwanted_data(subject: Subject, gpus: Sequence[Gpu], warnings: list[str]) -> set[str]:
    members = subject.package.tree.members
    removed = {entry.path for entry in own_data(subject) if not _is_wanted(entry, gpus)}
    removed -= format_of(subject.package).pinned_files(subject.package)
    for data in data_sets(subject):
        for gpu, witness in _witnesses(subject, data, gpus):
            if witness in removed:
                removed.remove(witness)
                warnings.append(f"{witness} stays, so that `check` still sees that {gpu.name} lacks its like")
    # What a remaining symlink leads to remains too.
    pending = [member for path, member in members.items() if member.type is MemberType.SYMLINK and path not in removed]
    ordered = sorted(removed)
    while pending:
        needed = removed.intersection(reached_through(pending.pop(), ordered, subject.settings.data))
        removed -= needed
        pending += [members[path] for path in needed if members[path].type is MemberType.SYMLINK]
    return removed


def _is_wanted(entry: DataEntry, gpus: Sequence[Gpu]) -> bool:
    tags = {gpu.tag for gpu in (*entry.data.gpus, *entry.data.borrowers)}
    if any(gpu.tag in tags for gpu in gpus):
        return True
    # A name can be wrong, so code that would run stays. But a GPU's own file outranks another that would do.
    targets = entry.unit.targets if entry.unit else frozenset()
    is_named_rightly = entry.data.rule.code_only and any(fits(targets, gpu) for gpu in entry.data.gpus)
    return not is_named_rightly and any(fits(targets, gpu) for gpu in gpus)


def _witnesses(subject: Subject, data: DataSet, gpus: Sequence[Gpu]) -> Iterator[tuple[Gpu, str]]:
    """Only other GPUs' files show that a GPU lacks its own. Without one of them the gap would pass."""

    def size(entry: DataEntry) -> int:
        member = subject.package.tree.members.get(entry.path)
        return member.disk_size if member else 0

    judge = Judge(Settings())
    for gpu in (gpu for gpu in gpus if gpu.vendor in data.vendors):
        cell = judge_data(judge, data, gpu)
        if cell.passed or cell.shortfall not in (Shortfall.NO_DATA_FILE, Shortfall.NO_ESSENTIAL_FILE):
            continue
        own = data.owned_by(gpu)
        essentials = (compile_data_glob(pattern).fullmatch for pattern in data.rule.essential)
        lacking = [matches for matches in essentials if not any(matches(entry.path) for entry in own)]
        telling = [entry for entry in data.entries if any(matches(entry.path) for matches in lacking)]
        yield gpu, min(telling if own else data.entries, key=size).path
