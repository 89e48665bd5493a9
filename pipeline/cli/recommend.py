"""`seqbench recommend`."""

from typing import Annotated

import typer

from pipeline import progress
from pipeline.cli._options import BenchmarkName, Datasets, Protocols, names


def command(
    benchmark: BenchmarkName,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .parquet or .csv: user, rank, item, score.")
    ],
    k: Annotated[int, typer.Option("--k", metavar="N", help="Items for each user.")] = 10,
    users: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only for those in its column 'user'.")
    ] = None,
    only: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only from those in its column 'item'.")
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of those two files.")] = "utf-8",
    item_vectors: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also write the model's item vectors here.")
    ] = None,
    datasets: Datasets = None,
    protocols: Protocols = None,
) -> None:
    """Write the champion's lists, from each user's latest history."""
    from pipeline.api.recommendations import recommend

    outcome = recommend(
        benchmark,
        out,
        k=k,
        users=users,
        only=only,
        encoding=encoding,
        item_vectors=item_vectors,
        datasets=names(datasets),
        protocols=names(protocols),
    )
    for note in outcome.notes:
        progress.say(note, "yellow")
    print(outcome.champion.sentence, outcome.summary, sep="\n")
