"""The whole job of `split`."""

from collections.abc import Sequence
from pathlib import Path

from splitter.base.errors import ArchsplitError
from splitter.base.session import Session
from splitter.features.split.division import divide
from splitter.features.split.image import split_image
from splitter.features.split.options import SplitOptions
from splitter.features.split.outcome import Outcome
from splitter.features.split.output import Destination, open_output
from splitter.features.split.passing_over import SavingFilter
from splitter.features.split.plan import plan_split
from splitter.formats.image.reading import is_image
from splitter.formats.image.remote import name_of
from splitter.formats.inputs import accompanying, by_source, find_inputs, identified, read_inputs, stray_warnings
from splitter.formats.registry import in_layout


def split(inputs: Sequence[Path], destination: Destination, options: SplitOptions, session: Session) -> Outcome:
    if any(map(is_image, inputs)):
        if len(inputs) > 1:
            raise ArchsplitError("an image is split on its own")
        return split_image(inputs[0], destination, options, session)
    if destination.directory and (name := name_of(destination.directory)):
        raise ArchsplitError(f"{name} can be the output of an image only")
    with open_output(destination, inputs, session) as writer:
        passed_on = dict.fromkeys(accompanying(inputs))
        paths = [path for path in find_inputs(inputs) if path not in passed_on]
        session.warnings += stray_warnings(inputs)
        if options.naming.name and len(paths) > 1:
            raise ArchsplitError("--name needs a single input", "put the files of one package in a directory")
        savings = SavingFilter(options.min_saving, session.warnings)
        names: list[str] = []
        for source in by_source(paths, session):
            # Each source is unpacked, split and removed before the next, so scratch space follows the largest.
            with session.scratch_space():
                packages = [
                    identified(in_layout(each, options.layout, options.format), options.naming, options.templates)
                    for each in read_inputs(source, session)
                ]
                names += (each.name for each in packages)
                divisions = [divide(each, options.config.for_package(each.name), session) for each in packages]
                if worthwhile := savings.worth_splitting(divisions):
                    writer.carry_out(plan_split(worthwhile, options))
        savings.require_some_code()
        session.warnings += options.config.unused_tables(names)
        writer.add_loaders()
        writer.warn_of_siblings(paths)
        return writer.finish(paths, [*inputs, *passed_on])
