"""`seqbench table`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli._options import (
    AsOf,
    BenchmarkName,
    Datasets,
    Models,
    Protocols,
    Seeds,
    names,
    numbers,
)


def command(
    benchmark: BenchmarkName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Write the files here.")],
    ours: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The model whose gain is shown.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="A,B", help="The columns: metrics and costs.")
    ] = None,
    datasets: Datasets = None,
    protocols: Protocols = None,
    models: Models = None,
    seeds: Seeds = None,
    as_of: AsOf = None,
    as_written: Annotated[
        bool,
        typer.Option("--as-written", help="Pack the code with its comments, and not anonymously."),
    ] = False,
) -> None:
    """Write a paper's table, settings, plots and artefact from stored results."""
    from pipeline import api, progress
    from pipeline.api.tables import ARTEFACT
    from pipeline.cli._failures import exit_if_any
    from pipeline.store.result import grouped

    made = api.table(
        benchmark,
        ours,
        out=out,
        metrics=names(metrics),
        datasets=names(datasets),
        protocols=names(protocols),
        models=names(models),
        seeds=numbers(seeds),
        as_of=as_of,
        as_written=as_written,
    )
    print((out / "table.md").read_text(encoding="utf-8"))
    print(f"Written to {out}: {', '.join(path.name for path in made.files)}")
    if made.artefact_notes:
        print(f"{ARTEFACT}:", *made.artefact_notes, sep="\n  ")
    for gaps in grouped(made.gaps.items(), lambda gap: (gap[0][:2], gap[1])):
        (dataset, protocol, _), why = gaps[0]
        labels = ", ".join(place[2] for place, _ in gaps)
        progress.say(f"missing: {dataset} / {protocol} / {labels}: {why}", "yellow")
    if made.gaps:
        progress.say("`seqbench run` makes what is missing.", "yellow")
    exit_if_any({f"{ARTEFACT} was not written": made.withheld} if made.withheld else {})
