"""A leaderboard as columns of text, and those as Markdown or LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from pipeline.evaluation.leaderboard import LEAST_SEEDS, Board, Row
from pipeline.store.names import heading
from pipeline.store.result import FOR_LISTS

# Of results.csv.
COLUMNS = pl.Schema(
    dict.fromkeys(["dataset", "protocol", "model"], pl.String())
    | {"seed": pl.Int64(), "part": pl.String(), "metric": pl.String(), "value": pl.Float64()}
)
# Of groups.csv.
GROUP_COLUMNS = pl.Schema(
    dict.fromkeys(["dataset", "protocol", "model", "by", "group", "metric"], pl.String())
    | dict.fromkeys(["users", "queries", "targets"], pl.Int64())
    | dict.fromkeys(["value", "margin"], pl.Float64())
)
MISSING = "-"
_COSTS = {
    "train_seconds": ("train s", ",.1f"),
    "epochs": ("epochs", ".0f"),
    "score_seconds": ("score s", ",.2f"),
    "peak_memory_mb": ("MB", ",.0f"),
}
_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[str]
    numeric: bool = True

    @property
    def width(self) -> int:
        return max(map(len, [self.header, *self.cells]))


def _number(value: float | None, form: str = ".4f") -> str:
    return MISSING if value is None else format(value, form)


def _mean(row: Row, name: str) -> float | None:
    return row.figures[name].mean if name in row.figures else None


def _ratio(row: Row, metric: str) -> str:
    ours, theirs = _mean(row, metric), row.published.get(metric)
    return _number(ours / theirs if ours is not None and theirs else None, ".2f")


def _filled(*columns: Column) -> list[Column]:
    return [column for column in columns if set(column.cells) != {MISSING}]


def verdict_columns(board: Board) -> list[Column]:
    """The mark, the model and the deciding metric with its uncertainty."""
    figures = [row.figures.get(board.metric) for row in board.rows]
    return _filled(
        Column("", ["*", *("=" if row.tied else "" for row in board.rows[1:])], numeric=False),
        Column("model", [row.model for row in board.rows], numeric=False),
        Column(heading(board.metric), [_number(one.mean if one else None) for one in figures]),
        Column("±95%", [_number(one.margin if one else None) for one in figures]),
        Column("seed sd", [_number(one.spread if one else None) for one in figures]),
    )


def p_columns(board: Board) -> list[Column]:
    values = [row.p_value for row in board.rows]
    cells = ["<0.001" if p is not None and p < 0.001 else _number(p, ".3f") for p in values]
    return _filled(Column("p", cells))


def paper_columns(board: Board) -> list[Column]:
    return _filled(
        Column("paper", [_number(row.published.get(board.metric)) for row in board.rows]),
        Column("ratio", [_ratio(row, board.metric) for row in board.rows]),
    )


def metric_columns(board: Board) -> list[Column]:
    """All but the deciding metric. Recall and ILD lead, for where room is short."""
    leading = [*map(board.named, [FOR_LISTS] if board.apart else ["recall_at_10", "ild_at_10"])]
    others = sorted(
        board.metrics[1:], key=lambda name: (name not in leading, not name.endswith("_at_10"))
    )
    return [
        Column(heading(name), [_number(_mean(row, name)) for row in board.rows]) for name in others
    ]


def cost_columns(board: Board) -> list[Column]:
    return _filled(
        *(
            Column(header, [_number(_mean(row, name), form) for row in board.rows])
            for name, (header, form) in _COSTS.items()
        )
    )


def published_columns(board: Board) -> list[Column]:
    """Three lines a model: ours, the paper's and the ratio. Empty if the verdict says it all."""
    rows = [row for row in board.rows if row.published]
    metrics = [name for name in board.metrics if any(name in row.published for row in rows)]
    if metrics in ([], [board.metric]):
        return []

    def lines(row: Row, metric: str) -> list[str]:
        return [
            _number(_mean(row, metric)),
            _number(row.published.get(metric)),
            _ratio(row, metric),
        ]

    return [
        Column("model", [cell for row in rows for cell in (row.model, "", "")], numeric=False),
        Column("", ["ours", "paper", "ratio"] * len(rows), numeric=False),
        *(
            Column(heading(name), [cell for row in rows for cell in lines(row, name)])
            for name in metrics
        ),
    ]


def group_tables(board: Board) -> list[list[Column]]:
    """The deciding metric by group: a table for each way of dividing that gives several."""
    cells: dict[str, dict[str, dict[str, str]]] = {}
    for row in board.ranked:
        for one in (figure for figure in row.groups if figure.metric == board.metric):
            margin = "" if one.margin is None else f" ±{one.margin:.4f}"
            counts = {"users": f"{one.users:,}", "targets": f"{one.targets:,}"}
            column = cells.setdefault(one.by, {}).setdefault(one.group, {})
            column |= {f"({name})": count for name, count in counts.items()}
            column[row.model] = f"{one.value:.4f}{margin}"
    names = ["(users)", "(targets)", *(row.model for row in board.ranked)]
    return [
        [
            Column(heading(board.metric), names, numeric=False),
            *(Column(g, [own.get(name, MISSING) for name in names]) for g, own in groups.items()),
        ]
        for groups in cells.values()
        if len(groups) > 1
    ]


def notes(board: Board) -> list[str]:
    seeds = sorted({len(row.seeds) for row in board.rows})
    count = " to ".join(map(str, sorted({seeds[0], seeds[-1]})))
    lines = [
        f"Test part, {board.users:,} users, {count} seed{'s' * (count != '1')}. * is the best."
    ]
    if board.negatives:
        lines.append(
            f"Targets are ranked among {board.negatives}, so these figures cannot be compared "
            "with those over the whole catalogue."
        )
    tested = any(row.p_value is not None for row in board.rows)
    draws = [row.model for row in board.ranked if row.is_one_draw and tested]
    if any(row.tied for row in board.rows):
        lines.append("= cannot be told from it (paired by user, Holm's correction, 5%).")
    elif tested:
        subject = "These weights beat" if draws else "It beats"
        lines.append(f"{subject} all other ranked entries (paired by user, Holm's correction, 5%).")
    if draws:
        lines.append(
            f"With fewer than {LEAST_SEEDS} seeds, the verdict on {', '.join(draws)} is about "
            "these weights, not about the model: another seed may turn it round."
        )
    if board.metric != board.select_by:
        lines.append(
            f"Sorted by {heading(board.metric)}, as lists alone cannot give "
            f"{heading(board.select_by)}."
        )
    if board.apart:
        lines.append(
            f"Not ranked, as lists alone cannot give {heading(board.metric)}: "
            f"{', '.join(row.model for row in board.apart)}. They follow by "
            f"{heading(board.named(FOR_LISTS))}."
        )
    if board.failed:
        lines.append(f"Failed: {', '.join(board.failed)}.")
    lines += [f"{row.model}: {note.rstrip('.')}." for row in board.rows for note in row.notes]
    return lines + [f"Paper: {source.rstrip('.')}." for source in board.sources]


def rows_of(columns: Sequence[Column]) -> list[tuple[str, ...]]:
    """The header, then each row's cells."""
    return list(zip(*([column.header, *column.cells] for column in columns), strict=True))


def page_tables(board: Board) -> list[list[Column]]:
    """Tables that fit a page: the verdict and the costs, the paper's figures, the other metrics."""
    verdict, metrics = verdict_columns(board), metric_columns(board)
    main = verdict + p_columns(board) + paper_columns(board) + metrics[:2] + cost_columns(board)
    others = verdict[1:2] + metrics[2:] if metrics[2:] else []
    return [columns for columns in (main, published_columns(board), others) if columns]


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.splitlines()))


def escape_latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def markdown(board: Board) -> str:
    blocks = [f"## {escape_markdown(board.title)}"]
    for columns in page_tables(board) + group_tables(board):
        header, *body = [list(map(escape_markdown, row)) for row in rows_of(columns)]
        rule = ["--:" if column.numeric else ":--" for column in columns]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body]))
    return "\n\n".join([*blocks, escape_markdown(" ".join(notes(board)))]) + "\n"


def latex(board: Board) -> str:
    """Needs the packages booktabs and adjustbox."""
    lines = [r"\begin{table}", r"\centering"]
    lines.append(rf"\caption{{{escape_latex(' '.join([f'{board.title}.', *notes(board)]))}}}")
    for columns in page_tables(board):
        header, *body = [" & ".join(map(escape_latex, row)) + r" \\" for row in rows_of(columns)]
        alignment = "".join("r" if column.numeric else "l" for column in columns)
        lines += ["", r"\medskip"]
        lines += [r"\begin{adjustbox}{max width=\linewidth}", rf"\begin{{tabular}}{{{alignment}}}"]
        lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{adjustbox}"]
    return "\n".join([*lines, r"\end{table}", ""])
