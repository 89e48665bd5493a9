"""The report's charts. Names reach them as data, never as part of an expression."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import altair as alt
import vl_convert

from pipeline.definition.entries import group_of
from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.bulletin import DateFigures
from pipeline.publishing.report.breakdowns import Records
from pipeline.publishing.tables import heading
from pipeline.store.result import Result, grouped

Chart = alt.TopLevelMixin

_WIDTH, _HEIGHT, _ROW = 380, 250, 21
_MOST_POINTS, _MOST_TICKS = 30, 5
_BLUE, _GREY, _RED = "#2b6cb0", "#9aa5b1", "#d1495b"
# Tableau's ten, then their light halves, so that neighbours in rank differ in hue.
_COLOURS = [
    *("#4c78a8", "#f58518", "#54a24b", "#e45756", "#b279a2"),
    *("#439894", "#b79a20", "#9e765f", "#d67195", "#79706e"),
    *("#9ecae9", "#ffbf79", "#88d27a", "#ff9d98", "#d6a5c9"),
    *("#83bcb6", "#f2cf5b", "#d8b5a5", "#fcbfd2", "#bab0ac"),
]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left"]
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {"gridColor": "#edf0f3", "domainColor": _GREY, "tickColor": _GREY, "labelLimit": 260},
    "axisQuantitative": {"tickCount": 6},
    "legend": {"labelLimit": 260, "symbolLimit": 0, "symbolOpacity": 1},
    "text": {"fontSize": 10},
}


def svg(chart: Chart) -> str:
    return vl_convert.vegalite_to_svg(_specification(chart))


def png(chart: Chart) -> bytes:
    return vl_convert.vegalite_to_png(_specification(chart), scale=2)


def _specification(chart: Chart) -> dict[str, Any]:
    return chart.to_dict(validate=False) | {"config": _STYLE}


def _chart(records: Records, width: Any = _WIDTH, height: Any = _HEIGHT) -> alt.Chart:
    return alt.Chart({"values": records}, width=width, height=height)


def _models(board: Board) -> list[str]:
    return [row.model for row in board.rows]


def _names(board: Board) -> list[str]:
    """All that a legend may show: the groups, then the entries of sweeps."""
    return list(dict.fromkeys([*map(group_of, _models(board)), *_models(board)]))


def _series(board: Board) -> dict[str, str]:
    """Each model's name in a legend: its own, or its sweep's if the colours would not go round."""
    crowded = len(_names(board)) > len(_COLOURS)
    return {model: group_of(model) if crowded else model for model in _models(board)}


def _palette(board: Board, shown: Records, choices: list[str]) -> alt.Scale:
    """A series gets the same choice in every chart, whichever of the others are shown."""
    present = {record["series"] for record in shown}
    chosen = {
        name: choices[place % len(choices)]
        for place, name in enumerate(_names(board))
        if name in present
    }
    return alt.Scale(domain=list(chosen), range=list(chosen.values()))


def _colour(board: Board, shown: Records) -> alt.Color:
    return alt.Color("series:N", scale=_palette(board, shown, _COLOURS), title=None)


def intervals(board: Board) -> Chart:
    records = [
        {
            "model": row.model,
            "mean": (figure := row.figures[board.metric]).mean,
            "low": figure.mean - (figure.margin or 0),
            "high": figure.mean + (figure.margin or 0),
            "paper": row.published.get(board.metric),
            "colour": _BLUE if row.tied or row is board.rows[0] else _GREY,
        }
        for row in board.ranked
    ]
    base = _chart(records, height=alt.Step(_ROW)).encode(
        alt.Y("model:N", sort=None, title=None, axis=alt.Axis(grid=True))
    )
    axis: dict[str, Any] = {"title": heading(board.metric), "scale": alt.Scale(zero=False)}
    colour = alt.Color("colour:N", scale=None)
    return alt.layer(
        base.mark_rule(size=2).encode(alt.X("low:Q", **axis), alt.X2("high:Q"), colour),
        base.mark_circle(size=70, opacity=1).encode(alt.X("mean:Q", **axis), colour),
        base.mark_point(shape="diamond", color=_RED, size=60).encode(alt.X("paper:Q", **axis)),
    )


def trade_off(board: Board, across: str, up: str, logarithmic: bool = False) -> Chart | None:
    """One figure against another. The entries of a sweep are joined by a line."""
    records: Records = [
        {"series": group_of(row.model), "x": row.figures[across].mean, "y": row.figures[up].mean}
        for row in board.rows
        if across in row.figures and up in row.figures
    ]
    if not records:
        return None
    scale = alt.Scale(zero=False, padding=12)
    if logarithmic:
        # A model that fits in no time would otherwise squeeze the others into a corner.
        records = [record | {"x": max(record["x"], 0.1)} for record in records]
        scale = alt.Scale(type="log", padding=16, nice=False)
    base = _chart(records).encode(
        alt.X("x:Q", title=heading(across), scale=scale),
        alt.Y("y:Q", title=heading(up), scale=alt.Scale(zero=False, padding=12)),
        _colour(board, records),
    )
    shape = alt.Shape("series:N", title=None, scale=_palette(board, records, _SHAPES))
    return alt.layer(
        base.mark_line(size=1.5),
        base.mark_point(filled=True, size=70, opacity=0.9).encode(shape),
    )


def accuracy_and_diversity(board: Board) -> Chart | None:
    return trade_off(board, board.named("ild_at_10"), board.named("recall_at_10"))


def learning_curves(board: Board, results: Sequence[Result], sign: int) -> Chart | None:
    """A line for each training, though entries may share it. Curves hold `sign` x the metric."""
    series, trained = _series(board), [one for one in results if "trained" in one.sources]
    records = [
        {
            "series": series[first.cell.model],
            "training": first.sources["trained"].key,
            "epoch": epoch["epoch"],
            "value": sign * epoch["validation"],
        }
        for first, *_ in grouped(trained, lambda one: one.sources["trained"].key)
        for epoch in first.sources["trained"].info["curve"]
        if epoch["validation"] is not None
    ]
    if not records:
        return None
    ticks = min(max(record["epoch"] for record in records) - 1, 6)  # None between two epochs.
    return (
        _chart(records)
        .mark_line(size=1.5, point={"size": 10})
        .encode(
            alt.X("epoch:Q", axis=alt.Axis(tickCount=max(ticks, 1), format="d")),
            alt.Y("value:Q", title=f"validation {heading(board.select_by)}"),
            _colour(board, records),
            alt.Detail("training:N"),
        )
    )


def heat_map(board: Board, records: Records, title: str) -> Chart | None:
    """The mean over seeds for each model and bucket."""
    if not records:
        return None
    buckets = list(dict.fromkeys(record["bucket"] for record in records))
    base = _chart(records, width=alt.Step(68), height=alt.Step(_ROW)).encode(
        alt.X("bucket:N", title=title, scale=alt.Scale(domain=buckets), axis={"labelAngle": 0}),
        alt.Y("model:N", title=None, scale=alt.Scale(domain=_models(board))),
    )
    shade = alt.Scale(range=["#f7fbff", "#6baed6"], interpolate="rgb")
    return alt.layer(
        base.mark_rect(stroke="white").encode(alt.Color("mean(value):Q", scale=shade, legend=None)),
        base.mark_text().encode(alt.Text("mean(value):Q", format=".4f")),
    )


def over_dates(board: Board, trend: Sequence[DateFigures]) -> Chart | None:
    """The deciding metric. No line joins dates with different rules."""
    series, dates = _series(board), [one.as_of.isoformat() for one in trend if one.as_of]
    # Counted, so that rules which come back do not join across those between.
    stretches = itertools.groupby(zip(dates, trend, strict=True), lambda pair: pair[1].other_rules)
    records = [
        {
            "line": f"{number} {model}",
            "series": series[model],
            "date": date,
            "value": value,
            "dashes": [4, 3] if rules else [1, 0],
        }
        for number, (rules, stretch) in enumerate(stretches)
        for date, figures in stretch
        for model, value in figures.test.items()
        if model in series and figures.metric == board.select_by
    ]
    if len({record["date"] for record in records}) < 2 and not any(t.other_rules for t in trend):
        return None
    ticks = dates[:: -math.ceil(len(dates) / _MOST_TICKS)]
    axis = alt.Axis(values=ticks, format="%Y-%m-%d", labelOverlap=True, labelSeparation=10)
    return (
        _chart(records)
        .mark_line(
            size=1.5, point={"size": 14, "aria": False} if len(dates) <= _MOST_POINTS else False
        )
        .encode(
            alt.X("date:T", title=None, scale=alt.Scale(type="utc", padding=24), axis=axis),
            alt.Y("value:Q", title=heading(board.select_by), scale=alt.Scale(zero=False)),
            _colour(board, records),
            alt.StrokeDash("dashes:N", scale=None),
            alt.Detail("line:N"),
        )
    )


def histogram(counts: Sequence[tuple[Any, int]]) -> Chart:
    records = [{"bucket": str(bucket), "count": count} for bucket, count in counts]
    return (
        _chart(records, height=150)
        .mark_bar(color=_BLUE)
        .encode(
            alt.X("bucket:N", sort=None, title=None, axis={"labelAngle": -40}),
            alt.Y("count:Q", title=None, axis={"tickMinStep": 1}),
        )
    )
