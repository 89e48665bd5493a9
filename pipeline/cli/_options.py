"""Arguments that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.errors import SeqbenchError

BenchmarkName = Annotated[
    str, typer.Argument(metavar="BENCHMARK", help="A built-in name or a TOML file.")
]
Datasets = Annotated[str | None, typer.Option(metavar="A,B", help="Only these datasets.")]
Protocols = Annotated[str | None, typer.Option(metavar="A,B", help="Only these protocols.")]
Models = Annotated[str | None, typer.Option(metavar="A,B", help="Only these models.")]
Seeds = Annotated[str | None, typer.Option(metavar="0,1", help="These seeds, not the file's.")]
AsOf = Annotated[
    str | None, typer.Option(metavar="TIME", help="Use only events before this time (UTC).")
]
Force = Annotated[bool, typer.Option("--force", help="Recompute what is cached.")]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Trainings at a time. Default: what the machine allows."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the results' files here.")]


def names(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",") if name.strip()] if text else None


def numbers(text: str | None) -> list[int] | None:
    try:
        return [int(name) for name in names(text) or ()] or None
    except ValueError:
        raise SeqbenchError(f"--seeds takes whole numbers such as 0,1,2, not '{text}'") from None
