"""Proving a pruned or a split image against its original."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from splitter.base.errors import BadInputError
from splitter.base.findings import Finding, FindingKind, noting_damage
from splitter.base.session import Session
from splitter.base.span import same_bytes
from splitter.config.settings import Config
from splitter.features.verify.files import member_findings
from splitter.features.verify.lists import is_list, list_findings
from splitter.features.verify.pruned import verify_trees
from splitter.features.verify.run import Verification, verify_package
from splitter.formats.image.reading import Image, ImageSet, Json, is_image, read_images
from splitter.formats.image.unpacking import OpenImage, open_image, plain_layer
from splitter.formats.registry import IMAGE
from splitter.gpu.devices import processors
from splitter.gpu.lists import GpuList
from splitter.store.layout import OWN_DIRECTORY
from splitter.store.split_set import SplitPackage, SplitSet
from splitter.tree import MemberType


def verify_image(
    original: Path, result: Path, listed: GpuList | None, config: Config, session: Session
) -> Verification:
    """With `listed`, the result is what `prune` made for those GPUs, and otherwise what `split` made."""
    proved = Verification(is_pruned=bool(listed), gpus={gpu.name for gpu in listed.gpus} if listed else set())
    if not is_image(result):
        raise BadInputError(str(result), f"it is not an image, as {original} is")
    with session.scratch_space():
        before, after = read_images(original, session), read_images(result, session)
        for image, label in before.labels.items():
            if not (found := _successor(image, before, after)):
                proved.findings.append(Finding(FindingKind.MISSING, label, f"{after.origin} has no such image"))
                continue
            with session.scratch_space():
                plain_of = cache(lambda layer: plain_layer(layer, session))
                old = open_image(image, label, plain_of)
                with noting_damage(proved.findings):
                    new = open_image(found[1], after.labels[found[1]], plain_of)
                    proved.findings += _config_findings(old, new)
                    if listed:
                        proved.packages.append(new.package.origin)
                        verify_trees(old.package, new.package, listed, config.everywhere, session, proved)
                    else:
                        _verify_split(old, new, found[0], after, session, proved)
    if not proved.packages and not proved.findings:
        proved.findings.append(Finding(FindingKind.MISSING, after.origin, "it has no split image"))
    if proved.findings and not proved.gpus:
        proved.notes.append("To verify what prune made, give its GPUs with --gpu.")
    return proved


def _successor(image: Image, before: ImageSet, after: ImageSet) -> tuple[str, Image] | None:
    """The image for that platform under the same tag, or under the first if there was only one, and that tag."""
    names = [tag.name for tag in before.tags if image in tag.images]
    tags = [tag for tag in after.tags if tag.name in names] or (
        after.tags[:1] if len(names) == len(before.tags) else []
    )
    return next(((tag.name, each) for tag in tags for each in tag.images if each.platform == image.platform), None)


def _config_findings(old: OpenImage, new: OpenImage) -> Iterator[Finding]:
    def kept(config: Json) -> Json:
        return config | {
            "rootfs": None,
            "history": (config.get("history") or [])[: len(old.image.config.get("history") or [])],
        }

    if kept(old.image.config) != kept(new.image.config):
        yield Finding(FindingKind.DAMAGE, new.package.origin, "its configuration or its history is not the original's")
    for layer, plain, diff_id in zip(
        new.image.layers, new.stack.plain, new.image.config["rootfs"]["diff_ids"] or (), strict=True
    ):
        for _ in replace(layer, digest=diff_id).checked(plain.windows()):
            pass


def _verify_split(
    old: OpenImage, new: OpenImage, tag: str, after: ImageSet, session: Session, proved: Verification
) -> None:
    before, tree = old.package.tree, new.package.tree
    split = next((each for each in SplitSet([new.package]).splits if each.name == IMAGE.name), None)
    own = set(split.manifest.original.members) if split else set()
    others = replace(old.package, tree=before.only({p for p in before.members if p not in own and not is_list(p)}))
    findings = member_findings(others, [new.package], set(), session.workers)
    if not split:
        proved.findings += findings[:1]
        return
    added = {path for path in tree.members.keys() - before.members.keys() if OWN_DIRECTORY in path.split("/")}
    strays = (
        p
        for p, member in tree.members.items()
        if p not in before.members and p not in added and member.type is not MemberType.DIRECTORY
    )
    proved.findings += [
        *findings,
        *(Finding(FindingKind.STRAY, path, "the original has no such file") for path in strays),
    ]
    (alone,) = SplitSet([replace(new.package, tree=tree.only(own | added))]).splits
    verify_package(replace(old.package, tree=before.only(own), format=IMAGE.name), alone, session, proved)
    moved = {path for row in split.manifest.families for path in row.paths}
    pairs = (
        (p, m.content, tree.members[p].content)
        for p, m in before.members.items()
        if p in tree.members and (p in own or is_list(p))
    )
    changed = {path for path, first, second in pairs if first and second and not same_bytes(first, second)}
    proved.findings += list_findings(before, tree.only(tree.members.keys() - moved), changed)
    proved.findings += _tag_findings(new, split, tag, after)


def _tag_findings(new: OpenImage, split: SplitPackage, tag: str, after: ImageSet) -> Iterator[Finding]:
    """Each GPU's image has the shared layers, and those that hold its family's files."""
    visible, layers = new.stack.visible(), new.image.layers
    homes = {
        row.name: {entry.layer for path in row.paths if (entry := visible.get(path))} for row in split.manifest.families
    }
    shared = set(range(len(layers))).difference(*homes.values())
    for each in (each for each in after.tags if each.name.startswith(f"{tag}-")):
        gpu = each.name.removeprefix(f"{tag}-")
        own = [homes[row.name] for row in split.manifest.families if gpu in (g.name for g in processors(row.gpus))]
        wanted = [layers[number].digest for number in sorted(shared.union(*own))]
        for image in (image for image in each.images if own and image.platform == new.image.platform):
            if [layer.digest for layer in image.layers] != wanted:
                yield Finding(FindingKind.PICK, each.name, "it does not have the shared layers and its family's")
