"""A summary's files for other programs: figures, failures and leaderboards."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from pipeline.evaluation.leaderboard import Board
from pipeline.publishing import tables
from pipeline.publishing.bulletin import Bulletin
from pipeline.publishing.trials import write_trials
from pipeline.store.result import Result


def write_tables(
    results: Sequence[Result], boards: Sequence[Board], bulletins: Sequence[Bulletin], folder: Path
) -> None:
    rows = [
        (*one.cell.entrant, one.cell.seed, part, metric, float(value))
        for one in results
        for part, values in one.metrics.items()
        for metric, value in values.items()
    ]
    pl.DataFrame(rows, tables.COLUMNS, orient="row").write_csv(folder / "results.csv")
    # A kind is the user's text, and a spreadsheet would run one that starts like a formula.
    as_text = pl.col("group").str.replace(r"^[=+\-@]", "'$0")
    group_table(boards).with_columns(as_text).write_csv(folder / "groups.csv")
    write_trials(folder, *results)
    verdicts = ",\n".join(one.model_dump_json(indent=1) for one in bulletins)
    texts = {
        "leaderboard.md": "\n".join([*map(tables.markdown, boards), *map(_markdown, bulletins)]),
        "leaderboard.tex": "\n".join(map(tables.latex, boards)),
        "verdicts.json": f"[{verdicts}]\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")


def group_table(boards: Sequence[Board]) -> pl.DataFrame:
    rows = [
        {"dataset": board.dataset, "protocol": board.protocol, "model": row.model} | dict(figure)
        for board in boards
        for row in board.rows
        for figure in row.groups
    ]
    return pl.DataFrame(rows, tables.GROUP_COLUMNS)


def _markdown(bulletin: Bulletin) -> str:
    title = tables.escape_markdown(f"The verdict on {bulletin.dataset} / {bulletin.protocol}")
    lines = map(tables.escape_markdown, bulletin.lines)
    return f"## {title}\n\n" + "".join(f"- {line}\n" for line in lines)
