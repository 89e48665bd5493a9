"""The `seqbench` command, one subcommand a file. Heavy imports wait until a subcommand runs."""

import importlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from pipeline.errors import SeqbenchError, UnavailableError
from pipeline.steps import garbage

app = typer.Typer(
    help="Benchmark sequential recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _path in sorted(Path(__file__).parent.glob("[!_]*.py")):
    app.command(_path.stem)(importlib.import_module(f"{__name__}.{_path.stem}").command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"seqbench {version('seqbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@garbage.as_whole_process()
def main() -> None:
    # A label or a ± that the terminal cannot show must not fail a finished run.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (SeqbenchError, UnavailableError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
