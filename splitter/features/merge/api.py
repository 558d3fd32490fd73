"""`splitter.merge`."""

from splitter.base.arguments import PathArgument, PathsArgument, WordsArgument, as_path, as_paths
from splitter.base.session import open_session
from splitter.base.workers import ProgressListener
from splitter.features.merge import run
from splitter.features.split.api import SplitResult, split_result
from splitter.features.split.options import split_options
from splitter.features.split.output import Destination


def merge(
    builds: PathsArgument,
    output: PathArgument,
    *,
    format: str | None = None,
    layout: str | None = None,
    by: str | None = None,
    config: PathArgument | None = None,
    compression: str | None = None,
    loader: bool = True,
    exclude: WordsArgument = (),
    version_suffix: str | None = None,
    templates: PathArgument | None = None,
    name: str | None = None,
    package_version: str | None = None,
    maintainer: str | None = None,
    jobs: int | None = None,
    progress: ProgressListener | None = None,
) -> SplitResult:
    """Makes the packages that `split` would, from separate builds for different GPUs.

    Given a published split and one new build, it writes only the families that the split lacks.
    """
    with open_session(jobs, progress) as session:
        options = split_options(
            format=format,
            layout=layout,
            by=by,
            config=config,
            compression=compression,
            exclude=exclude,
            version_suffix=version_suffix,
            templates=templates,
            name=name,
            package_version=package_version,
            maintainer=maintainer,
        )
        destination = Destination(as_path(output), with_loader=loader)
        return split_result(run.merge(as_paths(builds), destination, options, session))
