"""`seqbench clean`."""

from typing import Annotated

import typer

from pipeline.cli._options import names


def command(
    days: Annotated[
        float, typer.Option(min=0, max=36500, help="Keep whatever is younger than this.")
    ] = 7,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Also free the runs for earlier dates.")
    ] = None,
    forget: Annotated[
        str | None, typer.Option(metavar="A,B", help="Also free these benchmarks' runs.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Free the store of what no kept run needs. MLflow is left alone."""
    from rich.filesize import decimal

    from pipeline.api.cleaning import clean

    freed = clean(days=days, before=before, forget=names(forget) or (), dry_run=dry_run)
    print(
        f"{'Would free' if dry_run else 'Freed'} {decimal(freed.size)}: "
        f"{freed.outputs:,} outputs go and {freed.kept_outputs:,} stay."
    )
