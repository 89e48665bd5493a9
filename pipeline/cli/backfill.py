"""`seqbench backfill`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli._options import (
    BenchmarkName,
    Datasets,
    Force,
    Jobs,
    Models,
    Out,
    Protocols,
    Seeds,
    names,
    numbers,
)
from pipeline.errors import SeqbenchError

if TYPE_CHECKING:
    from pipeline.api.backfills import Backfill


def command(
    benchmark: BenchmarkName,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The earliest time (UTC).")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The latest time, included.")],
    every: Annotated[
        str | None,
        typer.Option(metavar="CRON", help="Or daily, weekly... Default: the file's, else monthly."),
    ] = None,
    datasets: Datasets = None,
    protocols: Protocols = None,
    models: Models = None,
    seeds: Seeds = None,
    force: Force = False,
    jobs: Jobs = None,
    out: Out = None,
) -> None:
    """Run a benchmark as of each past date of its schedule, with no server."""
    from pipeline import progress
    from pipeline.api.backfills import NO_DATA, backfill, folder_name
    from pipeline.cli._failures import exit_if_any
    from pipeline.cli._printing import show_ways_on
    from pipeline.config import show_date
    from pipeline.publishing.report import FILE

    done = backfill(
        benchmark,
        first,
        last,
        every=every,
        datasets=names(datasets),
        protocols=names(protocols),
        models=names(models),
        seeds=numbers(seeds),
        force=force,
        jobs=jobs,
        out=out,
    )
    _print_figures(done)
    for date, run in done.runs.items():
        for one in run.verdicts:
            if one.verdict.state in ("failed", "held"):
                causes = " ".join(one.verdict.causes)
                print(f"{show_date(date)}, {one.dataset} / {one.protocol}: {causes}")
    date, last_run = list(done.runs.items())[-1]
    for bulletin in last_run.verdicts:
        print(f"\n{bulletin.title}", *bulletin.lines, "", sep="\n")
    show_ways_on(last_run, out and out / folder_name(date) / FILE)
    for title, why in done.skipped.items():
        progress.say(f"skipped: {title}: {why}", "yellow")
    exit_if_any(done.failures)
    if done.table.is_empty():
        raise SeqbenchError(NO_DATA)


def _print_figures(done: Backfill) -> None:
    """For each dataset and protocol, the deciding metric by date and model."""
    import polars as pl

    from pipeline.metrics import metric_name

    metrics = {one.label: metric_name(one.load().select_by) for one in done.benchmark.protocols}
    test = done.table.filter(part="test")
    for (dataset, protocol), rows in test.group_by("dataset", "protocol", maintain_order=True):
        figures = rows.filter(metric=metrics[protocol]).pivot(
            "model", index="as_of", values="value", aggregate_function="mean"
        )
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_width_chars=-1,
            tbl_formatting="NOTHING",
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
            float_precision=4,
        ):
            print(f"{dataset} / {protocol}: test {metrics[protocol]}\n{figures}")
