"""The `[check]` table of archsplit.toml."""

import re
from collections.abc import Iterable

from splitter.base.choices import Profile, Verdict
from splitter.base.errors import ArchsplitError
from splitter.base.text import parse_size
from splitter.config.settings import Budget, KnownGap, Settings
from splitter.config.table import Table
from splitter.gpu.devices import split_list


def check_settings(table: Table) -> Settings:
    table.allow(("gpus", "allow", "exact", "profile", "spare-targets", "budgets", "known-gaps"))
    try:
        allow = parse_verdicts(table.strings("allow"))
    except ArchsplitError as error:
        raise table.error("allow", str(error), error.hint) from error
    budgets = table.table("budgets")
    return Settings(
        gpus=table.gpu_list("gpus") or None,
        allow=allow if "allow" in table.values else None,
        exact=table.get("exact", bool),
        profile=table.choice("profile", Profile),
        spare_targets=table.get("spare-targets", int),
        budgets=tuple(_budget(budgets, key) for key in budgets.values),
        known_gaps=tuple(map(_known_gap, table.tables("known-gaps"))),
    )


def parse_verdicts(texts: Iterable[str]) -> tuple[Verdict, ...]:
    words = [word.strip().lower() for text in texts for word in re.split("[,;]", text) if word.strip()]
    names = [re.sub(r"[ _]", "-", word).removeprefix("by-").removesuffix("-only") for word in words]
    for word, name in zip(words, names, strict=True):
        if name not in list(Verdict):
            raise ArchsplitError(f"'{word}' is not a verdict", f"the verdicts are {', '.join(Verdict)}")
    return tuple(map(Verdict, names))


def _budget(table: Table, key: str) -> Budget:
    text = str(table.values[key]).strip().lower()
    if growth := re.fullmatch(r"\+\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*%", text):
        return Budget(key.lower(), growth=float(growth[1]))
    size = parse_size(text)
    if size is None:
        raise table.error(key, 'must be a size such as "150 MiB", or a growth such as "+10%"')
    return Budget(key.lower(), size=size)


def _known_gap(table: Table) -> KnownGap:
    table.allow(("file", "gpus", "containers", "targets", "kernels", "reason"))
    reason, containers = (table.get("reason", str) or "").strip(), table.get("containers", list) or []
    if not reason:
        raise table.error("reason", "every known gap needs one")
    if not all(type(number) is int for number in containers):
        raise table.error("containers", "must be a list of numbers")
    if set(table.values) == {"reason"}:
        raise table.error("file", "say what is excused, with file, gpus, containers, targets or kernels")
    name = f"{table.origin}: {table.name.rstrip('.')}"
    return KnownGap(
        name,
        reason,
        file=table.get("file", str) or "**",
        gpus=table.gpus("gpus"),
        containers=tuple(containers),
        targets=frozenset(split_list(text.lower() for text in table.strings("targets"))),
        kernels=table.strings("kernels"),
    )
