"""`seqbench promote`."""

from typing import Annotated

import typer

from pipeline.cli._options import BenchmarkName, Datasets, Protocols, names


def command(
    benchmark: BenchmarkName,
    model: Annotated[str, typer.Option(metavar="LABEL", help="The entry that gets the alias.")],
    as_of: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Roll back to this date. Default: accept the latest."),
    ] = None,
    datasets: Datasets = None,
    protocols: Protocols = None,
) -> None:
    """Move the champion alias by hand: accept a fall, or roll back."""
    from pipeline.api.champions import promote
    from pipeline.cli._champions import show_champion

    promoted = promote(
        benchmark, model, as_of=as_of, datasets=names(datasets), protocols=names(protocols)
    )
    for split in promoted.values():
        show_champion(split.champion)
