from splitter.cli import console
from splitter.cli.options import Jobs, OutputDirectory, Paths


def join(paths: Paths, output: OutputDirectory, jobs: Jobs = None) -> None:
    """Give back the original from its split packages."""
    from splitter.operations.join import join
    from splitter.report.join import join_lines

    with console.working(jobs) as workers:
        results = join(paths, output, workers)
    console.print_lines(join_lines(results, output))
