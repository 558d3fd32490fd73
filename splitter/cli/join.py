import splitter
from splitter.cli import console
from splitter.cli.options import Jobs, OutputDirectory, Paths


def join(paths: Paths, output: OutputDirectory, jobs: Jobs = None) -> None:
    """Give back the original from its split packages."""
    with console.progress_bar() as progress:
        result = splitter.join(paths, output, jobs=jobs, progress=progress)
    console.warn(result.warnings)
    console.print_result(result)
