from typing import Annotated

import typer

import splitter
from splitter.base.choices import Profile
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, HtmlFile, Jobs, Paths


def check(
    paths: Paths,
    gpu: Annotated[list[str] | None, typer.Option(metavar="G[,G...]", help="The GPUs that must be covered.")] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="VERDICT", help="Also pass jit, uncertain, partial, data-missing or not-covered."),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Also fail on targets that nobody asked for.")] = False,
    profile: Annotated[Profile | None, typer.Option(help="Which HIP runtime to assume. Default: stock.")] = None,
    config: ConfigFile = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="FILE", help="Fail on what was lost since this baseline.")
    ] = None,
    only_regressions: Annotated[
        bool, typer.Option("--only-regressions", help="Excuse the gaps that the baseline records.")
    ] = False,
    write_baseline: Annotated[str | None, typer.Option(metavar="FILE", help="Record a baseline.")] = None,
    list_all: Annotated[bool, typer.Option("--all", help="Do not shorten a long report.")] = False,
    as_json: AsJson = False,
    junit: Annotated[str | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[str | None, typer.Option(metavar="FILE", help="Write Markdown for a merge request.")] = None,
    html: HtmlFile = None,
    jobs: Jobs = None,
) -> None:
    """Say whether files and packages will run on the expected GPUs."""
    with console.progress_bar() as progress:
        result = splitter.check(
            paths,
            gpus=gpu or None,
            allow=allow or None,
            exact=exact,
            profile=profile,
            config=config,
            baseline=baseline,
            only_regressions=only_regressions,
            write_baseline=write_baseline,
            junit=junit,
            markdown=markdown,
            html=html,
            jobs=jobs,
            progress=progress,
        )
    console.warn(result.warnings)
    if as_json:
        console.print_json(result.to_json())
    else:
        console.print_text(result.to_text(every_file=list_all))
    raise typer.Exit(0 if result.passed else 1)
