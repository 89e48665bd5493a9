"""`seqbench worker`."""

from typing import Annotated

import typer


def command(
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Train and rank, one task to each GPU.")
    ] = False,
    tasks: Annotated[int | None, typer.Option(min=1, help="How many run at a time.")] = None,
    log_host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where Airflow can fetch the tasks' logs.")
    ] = "127.0.0.1",
) -> None:
    """Start a Celery worker for an Airflow that runs elsewhere."""
    from pipeline.orchestration.worker import work

    work(gpu, tasks, log_host)
