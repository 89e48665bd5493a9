"""`seqbench split`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli._options import AsOf, BenchmarkName, Datasets, Protocols, names


def command(
    benchmark: BenchmarkName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets <dataset>/<protocol>.parquet.")],
    datasets: Datasets = None,
    protocols: Protocols = None,
    as_of: AsOf = None,
) -> None:
    """Export a benchmark's splits, for other tools to train on."""
    from pipeline import api

    paths = api.split(
        benchmark, out, datasets=names(datasets), protocols=names(protocols), as_of=as_of
    )
    print(*paths, sep="\n")
