from splitter.cli import console
from splitter.cli.options import Jobs, OutputDirectory, Paths


def join(paths: Paths, output: OutputDirectory, jobs: Jobs = None) -> None:
    """Give back the original tree from a common package and its families."""
    from splitter.operations.join import join
    from splitter.report.split import join_lines

    with console.working(jobs) as workers:
        results = join(paths, output, workers)
    console.print_lines(join_lines(results, output))
