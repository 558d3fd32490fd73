"""`prune IMAGE`: replacing the layers that hold other GPUs' code."""

import os
from pathlib import Path

from splitter.base.session import Session
from splitter.base.span import Span
from splitter.features.prune.all_inputs import AllInputs, summed_up
from splitter.features.prune.file import Pruner
from splitter.features.prune.options import PruneOptions
from splitter.features.prune.outcome import Pruned, PrunedImage, Source
from splitter.features.prune.reading import open_system
from splitter.formats.image.reading import read_images
from splitter.formats.image.unpacking import OpenImage, open_to_change
from splitter.formats.image.writing import dropped_warnings, open_output, tags_for
from splitter.formats.layers import LayerEdit, TarEntry
from splitter.formats.tree_lists import TreeLists
from splitter.scan.classify import classify_bytes


def prune_image(source: Path, output: Path | None, options: PruneOptions, session: Session) -> Pruned:
    """Takes each platform's image in turn. One that has nothing for the GPUs stays as it is."""
    result, manifests = Pruned(output or source, options.gpu_names, False, options.dry_run), {}
    with open_output(output, source, options.dry_run, session) as writer:
        images = read_images(source, session)
        tags, stack = tags_for(images, output), AllInputs(options, images.origin)
        for image, label in images.labels.items():
            with session.scratch_space():
                opened = open_to_change(image, label, options.config.everywhere, session)
                own = open_system(
                    Source(source, "" if label == images.origin else label), opened.package, options, session
                )
                stack.add(own)
                plan = own.planner.plan(own.planner.main_library[1], {})
                stack.gaps += (os.path.join(own.source.label, gap) for gap in plan.gaps)
                result.inputs.append(summed_up(own, plan, output))
                # A dry run has only the sizes of the new files.
                contents = dict.fromkeys(plan.contents, Span.of_bytes(b"")) if options.dry_run else plan.contents
                installed = TreeLists(opened.package.tree, session.scratch)
                lists = installed.updated(contents, plan.removed)
                session.warnings += installed.stale_warnings(plan.changed)
                result.lists += (os.path.join(own.source.label, path) for path in lists)
                edits = opened.stack.edits(contents | lists, plan.removed)
                for entry in (hidden := _hidden_code(opened, options, session)):
                    edits.setdefault(entry.layer, LayerEdit()).contents[entry] = Span.of_bytes(b"")
                after = None
                if writer:
                    layers = writer.edited_layers(opened, edits)
                    manifests[image] = writer.manifest(image, layers)
                    after = sum(each.descriptor["size"] for each in layers) or None
                before, hidden_size = opened.package.download_size or 0, sum(entry.info.size for entry in hidden)
                result.images.append(PrunedImage(label, len(image.layers), len(edits), before, after, hidden_size))
        options.exclusions.require_matched()
        if stack.has_code or not any(each.hidden_size for each in result.images):
            stack.require_code()
        if writer:
            for tag in tags:
                writer.tag(tag, manifests)
    result.warnings = (*session.warnings, *stack.warnings(), *dropped_warnings(images))
    return result


def _hidden_code(opened: OpenImage, options: PruneOptions, session: Session) -> list[TarEntry]:
    """The files with other GPUs' code that a later layer replaces or deletes. They are downloaded, and never seen."""
    pruner, settings = Pruner(options.listed.gpus, session.scratch), options.config.for_package("")
    found = []
    for entry in opened.stack.hidden_files():
        content = opened.stack.member(entry, entry.path).content
        inventory = classify_bytes(content).inventory if content and not settings.excludes(entry.path) else None
        found += [entry] if inventory and pruner.others_size(inventory) else []
    return found
