from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splitter.base.choices import Profile
from splitter.base.errors import BadInputError
from splitter.cli import console
from splitter.cli.options import AsJson, ConfigFile, HtmlFile, Paths, required_gpus

if TYPE_CHECKING:
    from splitter.deb.package import Package
    from splitter.operations.check import CheckResult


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
        Path | None, typer.Option(metavar="FILE", help="Fail on what was lost since this baseline.")
    ] = None,
    write_baseline: Annotated[Path | None, typer.Option(metavar="FILE", help="Record a baseline.")] = None,
    as_json: AsJson = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown for a merge request.")] = None,
    html: HtmlFile = None,
) -> None:
    """Say whether files and packages will run on the expected GPUs."""
    from splitter.base.output import scratch_space, write_reports
    from splitter.operations.check import CheckOptions, check
    from splitter.plan.config import load_config
    from splitter.plan.config_check import parse_verdicts
    from splitter.plan.settings import Settings
    from splitter.report.check import check_json, check_lines
    from splitter.scan.inputs import open_inputs

    gpus = tuple(required_gpus(gpu)) if gpu else ()
    flags = Settings(
        gpus=gpus or None, allow=parse_verdicts(allow) if allow else None, exact=exact or None, profile=profile
    )
    options = CheckOptions(load_config(config, flags), baseline, bool(write_baseline), bool(html))
    with scratch_space() as scratch:
        with console.working() as workers:
            packages = open_inputs(paths, scratch, workers)
            result = check(packages, options, scratch)
        reports = {}
        if junit or markdown:
            from splitter.report import ci

            reports = {path: render(result) for path, render in ((junit, ci.junit), (markdown, ci.markdown)) if path}
        if write_baseline and result.baseline:
            reports[write_baseline] = result.baseline.encode()
        if html:
            reports[html] = _page(packages, result)
        write_reports(reports, paths)
        console.warn(result.warnings)
        if as_json:
            console.print_json(check_json(result))
        else:
            console.print_lines(check_lines(result))
    raise typer.Exit(0 if result.passed else 1)


def _page(packages: list["Package"], result: "CheckResult") -> str:
    from splitter.operations.inspect import inspect
    from splitter.report.page import page

    summaries = []
    # Damage is among the findings, and the page must still show them.
    with suppress(BadInputError):
        summaries = inspect(packages)
    return page(summaries, result)
