"""The trials behind results, as a table."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.metrics import metric_name
from pipeline.store.result import Result

TRIALS_FILE = "trials.csv"
_COLUMNS = pl.Schema(
    dict.fromkeys(["dataset", "protocol", "model"], pl.String())
    | {"trial": pl.Int64(), "state": pl.String(), "best": pl.Boolean(), "metric": pl.String()}
    | {"value": pl.Float64(), "seconds": pl.Float64()}
)


def trial_table(*results: Result) -> pl.DataFrame:
    """A row for each trial, then a column `model.<name>` for each setting that was searched.

    Seeds share their rows, and a result with `tuned_from` gives those of the entry that searched.
    """
    found = (row for result in results for row in trial_rows(result))
    rows = {(r["dataset"], r["protocol"], r["model"], r["trial"]): r for r in found}.values()
    names = dict.fromkeys(name for row in rows for name in row if name not in _COLUMNS)
    table = pl.DataFrame([[row[name] for name in _COLUMNS] for row in rows], _COLUMNS, orient="row")
    return table.with_columns(_column(name, [row.get(name) for row in rows]) for name in names)


def trial_rows(result: Result) -> Iterator[dict[str, Any]]:
    if not (tuned := result.sources.get("tuned")):
        return
    cell, trials = result.cell, tuned.info["trials"]
    complete = (trial for trial in trials if trial["state"] == "complete")
    best = max(complete, key=lambda trial: trial["value"], default=None)
    for trial in trials:
        yield {
            "dataset": cell.dataset,
            "protocol": cell.protocol,
            "model": tuned.info.get("searcher", cell.model),
            "trial": trial["number"],
            "state": trial["state"],
            "best": trial is best,
            "metric": metric_name(result.sources["split"].info["protocol"]["select_by"]),
            # A search maximises, so it holds a metric that should be low with a minus.
            "value": trial["value"] and trial["value"] * tuned.info.get("sign", 1),
            "seconds": trial["seconds"],
        } | {f"model.{name}": value for name, value in trial["settings"].items()}


def write_trials(folder: Path, *results: Result) -> Path | None:
    """Writes nothing if no search lies behind the results."""
    if (table := trial_table(*results)).is_empty():
        return None
    # A choice is the user's text, and a spreadsheet would run one that starts like a formula.
    as_text = pl.col(pl.String).str.replace(r"^[=+\-@\t\r]", "'$0")
    table.with_columns(as_text).write_csv(folder / TRIALS_FILE)
    return folder / TRIALS_FILE


def _column(name: str, values: list[Any]) -> pl.Series:
    """Lists, and values of several types, are written as JSON."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float}:
        return pl.Series(name, values, pl.Float64)
    if kinds in ({int}, {float}, {bool}):
        return pl.Series(name, values)
    texts = [one if one is None or isinstance(one, str) else json.dumps(one) for one in values]
    return pl.Series(name, texts, pl.String)


def settings_in_words(row: dict[str, Any]) -> str:
    """Of a row of `trial_rows`."""
    searched = {name: value for name, value in row.items() if name not in _COLUMNS}
    words = (
        f"{name.removeprefix('model.')} = {format(value, '.3g' * isinstance(value, float))}"
        for name, value in searched.items()
    )
    return ", ".join(words) or "the defaults"
