"""Shows a finished run in the terminal."""

import polars as pl
import typer

from pipeline import progress
from pipeline.run_results import RunResults


def finish(results: RunResults) -> None:
    """Prints the leaderboard, and exits non-zero if any step failed."""
    test = results.table.filter(part="test")
    for (dataset, protocol), rows in test.group_by("dataset", "protocol", maintain_order=True):
        board = rows.pivot("metric", index="model", values="value", aggregate_function="mean")
        with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_width_chars=250):
            print(dataset, protocol, board)
    for title, reason in results.failures.items():
        progress.say(f"error: {title}: {reason}", "red")
    if results.failures:
        raise typer.Exit(1)
