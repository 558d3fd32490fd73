"""Proving the ground on which `prune` has removed a file, without the code that found it."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splitter.base.scratch import Scratch
from splitter.base.span import Span
from splitter.config.settings import Settings
from splitter.features.verify.grounds import targets_if_only_code
from splitter.features.verify.known_names import gpu_that_opens, is_shared
from splitter.gpu.devices import Gpu, parse_gpus
from splitter.gpu.picks import candidates
from splitter.gpu.targets import Target
from splitter.package import Package
from splitter.tree import Member, MemberType


@dataclass(frozen=True)
class RemovalProof:
    original: Package
    # Where the original and its pruned form lie. The directory that a library looks in may start above either.
    roots: Sequence[Path]
    gpus: Sequence[Gpu]
    settings: Settings
    scratch: Scratch

    def objection_to(self, member: Member) -> str | None:
        """Why the file or the link had to stay. None if it is proved to be other GPUs' alone."""
        path, end = member.path, self.original.tree.resolve(member.path)
        content = (end and end.content) or file_behind(self.original, member)
        targets = content and targets_if_only_code(content, self.scratch)
        if self.settings.excludes(path):
            return "it is excluded"
        if users := [gpu.name for gpu in self.gpus if could_run(targets or frozenset(), gpu)]:
            return f"{' '.join(users)} can run its code"
        is_code = bool(targets and all(target.known for target in targets))
        named = self._named_gpus(path, is_code, is_directory=bool(end and end.type is MemberType.DIRECTORY))
        if named is None:
            return None if is_code else "nothing proves that it is another GPU's"
        users = [gpu.name for gpu in self.gpus if gpu.tag in {each.tag for each in named}]
        return None if named and not users else f"it is there for {' '.join(users) or 'every GPU'}"

    def _named_gpus(self, path: str, is_code: bool, is_directory: bool) -> Sequence[Gpu] | None:
        """Those that the configuration or a known library ties the path to, if either does. Empty if all share it."""
        places = [path, *(posixpath.join(os.path.realpath(root), path) for root in self.roots)]
        for rule in (rule for rule in self.settings.data if not rule.is_built_in and (is_code or not rule.code_only)):
            patterns = rule.gpu_directories if is_directory else rule.in_place
            found = (each.fullmatch(place) for each in patterns for place in (places if rule.directories else [path]))
            if match := next(filter(None, found), None):
                # Such a rule only says where code files lie, and their content says the rest.
                if rule.code_only and not rule.shared and not rule.gpus:
                    return None
                return () if rule.shared else rule.gpus or parse_gpus([match["gpu"]])
        if any(map(is_shared, places)):
            return ()
        name = next(filter(None, (gpu_that_opens(place, is_directory) for place in places)), None)
        return parse_gpus([name]) if name else None


def could_run(targets: frozenset[Target], gpu: Gpu) -> bool:
    """Whether it could run any of them, and not only the best. Any GPU might run a target of no known vendor."""
    return any(not target.vendor or candidates(frozenset([target]), gpu) for target in targets)


def file_behind(package: Package, link: Member) -> Span | None:
    """What a symlink in a directory leads to on this machine, as uv's lead into its cache."""
    if not package.root or link.type is not MemberType.SYMLINK:
        return None
    end = Path(os.path.realpath(package.root / link.path))
    return Span.of_file(end, str(package.root / link.path)) if end.is_file() else None
