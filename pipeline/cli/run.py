"""`seqbench run`."""

from typing import Annotated

import typer

from pipeline.cli._options import (
    AsOf,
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


def command(
    benchmark: BenchmarkName,
    datasets: Datasets = None,
    protocols: Protocols = None,
    models: Models = None,
    seeds: Seeds = None,
    as_of: AsOf = None,
    airflow: Annotated[bool, typer.Option("--airflow", help="Go through the Airflow DAG.")] = False,
    force: Force = False,
    jobs: Jobs = None,
    out: Out = None,
) -> None:
    """Run a benchmark, log it to MLflow and print the leaderboard."""
    from pipeline import api
    from pipeline.cli._printing import finish

    finish(
        api.run(
            benchmark,
            datasets=names(datasets),
            protocols=names(protocols),
            models=names(models),
            seeds=numbers(seeds),
            as_of=as_of,
            force=force,
            jobs=jobs,
            airflow=airflow,
            out=out,
        ),
        out,
    )
