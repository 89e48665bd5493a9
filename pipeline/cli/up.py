"""`seqbench up`."""

from typing import Annotated

import typer

from pipeline.cli._options import Jobs

Port = Annotated[int, typer.Option(min=1, max=65535, metavar="PORT")]


def command(airflow_port: Port = 8080, mlflow_port: Port = 5000, jobs: Jobs = None) -> None:
    """Start Airflow and MLflow on this machine, until Ctrl-C."""
    from pipeline.orchestration.up import up

    up(airflow_port, mlflow_port, jobs)
