"""`seqbench score`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli._options import AsOf, BenchmarkName, Datasets, Out, Protocols, names


def command(
    benchmark: BenchmarkName,
    lists: Annotated[
        Path, typer.Option(metavar="FILE", help="Columns user, item, rank, and query if needed.")
    ],
    name: Annotated[str, typer.Option(metavar="LABEL", help="Its name on the leaderboard.")],
    datasets: Datasets = None,
    protocols: Protocols = None,
    model: Annotated[
        str | None, typer.Option(metavar="A", help="Only the rows with this in a column 'model'.")
    ] = None,
    as_of: AsOf = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of the file's text.")] = "utf-8",
    out: Out = None,
) -> None:
    """Score another tool's lists for an exported split, on the benchmark's leaderboard."""
    from pipeline.api.lists import score
    from pipeline.cli._printing import finish

    finish(
        score(
            benchmark,
            lists,
            name,
            datasets=names(datasets),
            protocols=names(protocols),
            model=model,
            as_of=as_of,
            encoding=encoding,
            out=out,
        ),
        out,
    )
