"""`seqbench rerun`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli._options import Force

# 1 is any other failure, and 2 a wrong option.
DATA_DIFFERS, FIGURES_DIFFER = 3, 4


def command(
    artefact: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="An unpacked artefact.zip.")
    ] = Path(),
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="FOLDER|PATH=YOURS", help="Where the data is. It may be repeated."),
    ] = None,
    force: Force = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the table here.")] = None,
) -> None:
    """Rerun a paper's artefact, and say which figures match."""
    from pipeline import api, progress
    from pipeline.api.reruns import DataDiffersError
    from pipeline.cli._failures import exit_if_any
    from pipeline.publishing.tables import MISSING, Column, rows_of
    from pipeline.store.names import heading

    try:
        done = api.rerun(artefact, data=data or (), force=force, out=out)
    except DataDiffersError as error:
        progress.say(f"error: {error}", "red")
        raise typer.Exit(DATA_DIFFERS) from None
    for (dataset, protocol), rows in done.table.group_by(
        "dataset", "protocol", maintain_order=True
    ):
        columns = [
            Column("model", list(rows["model"])),
            Column("metric", list(map(heading, rows["metric"]))),
            *(
                Column(name, [MISSING if one is None else f"{one:.4f}" for one in rows[name]])
                for name in ("artefact", "rerun")
            ),
            Column("", list(rows["verdict"])),
        ]
        print(f"\n{dataset} / {protocol}")
        for row in rows_of(columns):
            cells = (cell.ljust(one.width) for cell, one in zip(row, columns, strict=True))
            print("  ".join(cells).rstrip())
    print(f"\n{(done.table['verdict'] == 'matches').sum()} of {len(done.table)} figures match.")
    if done.cached:
        print(f"Note: {done.cached} results were cached. --force trains them again.")
    for difference in done.differences:
        print(f"Note: {difference}.")
    exit_if_any(done.failures)
    if not done.matches:
        raise typer.Exit(FIGURES_DIFFER)
