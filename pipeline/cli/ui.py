"""`seqbench ui`."""

from typing import Annotated

import typer


def command(
    benchmark: Annotated[
        str | None, typer.Argument(help="Its name or file. Default: the last with a new result.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="PORT", help="Default: 5000, if it is free."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the link, or only print it.")] = True,
) -> None:
    """Start MLflow on this machine and open the latest leaderboard, until Ctrl-C."""
    from pipeline.api.browsing import ui

    ui(benchmark, port=port, browser=browser)
