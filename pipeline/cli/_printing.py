"""Shows a finished run in the terminal."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from pipeline.api.results import RunResults
from pipeline.cli._failures import exit_if_any
from pipeline.evaluation.leaderboard import Board
from pipeline.publishing import tables
from pipeline.publishing.report import FILE
from pipeline.publishing.tables import Column
from pipeline.publishing.tracking.links import is_served
from pipeline.store.names import slug

_NARROWEST, _WIDEST = 80, 100
_GAP = 2


def finish(results: RunResults, out: Path | None) -> None:
    """Prints the leaderboards and the way to MLflow, and exits non-zero if any step failed."""
    width = min(max(shutil.get_terminal_size((_WIDEST, 0)).columns, _NARROWEST), _WIDEST)
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    boards = {(board.dataset, board.protocol): board for board in results.leaderboards}
    for bulletin in results.verdicts:
        if board := boards.get((bulletin.dataset, bulletin.protocol)):
            show(board, console)
        else:
            console.print(f"\n{bulletin.dataset} / {bulletin.protocol}", style="bold")
        print(*bulletin.lines, "", sep="\n")
    show_ways_on(results, out and out / FILE)
    exit_if_any(results.failures)


def show_ways_on(results: RunResults, report: Path | None) -> None:
    """`report` is where --out has put it, if it was given."""
    job = results.job
    for announced in results.outputs("announce"):
        run = {"This run": url} if (url := announced.info.get("run_url")) else {}
        for name, link in (announced.info.get("pages", {}) | run).items():
            print(f"{name}\n  {link}")
        if announced.info and not is_served(job.settings):
            print(f"Browse:   {shlex.join(['seqbench', 'ui', job.benchmark.name])}")
    if made := results.report:
        if not report:
            # One name for each benchmark, so that no earlier report passes for the current one.
            report = job.settings.home / "reports" / f"{slug(job.benchmark.name)}.html"
            report.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(made, report)
        print(f"Report:   {report}")
    for champion in filter(None, (bulletin.champion for bulletin in results.verdicts)):
        print(f"Champion: {champion.uri}")


def show(board: Board, console: Console) -> None:
    console.print(f"\n{board.title}", style="bold")
    console.print(_table(_fitting(board, console.width)))
    console.print(" ".join(tables.notes(board)), style="dim")
    published = tables.published_columns(board)
    for columns in _side_by_side(published[:2], published[2:], console.width):
        console.print()
        console.print(_table(columns))
    console.print()


def _fitting(board: Board, width: int) -> list[Column]:
    """The verdict and the training time, then as many of the other columns as there is room for."""
    verdict = tables.verdict_columns(board) + tables.paper_columns(board)
    metrics, costs = tables.metric_columns(board), tables.cost_columns(board)
    shown = verdict + costs[:1]
    for column in [*metrics[:1], *costs[2:3], *metrics[1:2], *costs[3:], *costs[1:2], *metrics[2:]]:
        if _width([*shown, column]) <= width:
            shown.append(column)
    return [column for column in verdict + metrics + costs if column in shown]


def _side_by_side(names: list[Column], figures: list[Column], width: int) -> Iterator[list[Column]]:
    """Cuts a wide table into several, each with the `names` columns."""
    columns: list[Column] = []
    for column in figures:
        if columns and _width([*names, *columns, column]) > width:
            yield names + columns
            columns = []
        columns.append(column)
    if columns:
        yield names + columns


def _width(columns: Sequence[Column]) -> int:
    return sum(column.width + _GAP for column in columns) - _GAP


def _table(columns: Sequence[Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        table.add_column(
            column.header,
            justify="right" if column.numeric else "left",
            no_wrap=column.header != "model",
            overflow="fold",
        )
    for row in tables.rows_of(columns)[1:]:
        table.add_row(*row)
    return table
