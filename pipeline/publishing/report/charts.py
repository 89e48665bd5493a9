"""The report's small charts."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from pipeline.definition.entries import group_of
from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.report.drawing import (
    BLUE,
    GREY,
    RED,
    Chart,
    Records,
    colour,
    models_of,
    palette,
    plot,
    series_of,
)
from pipeline.store.names import heading
from pipeline.store.result import Result, grouped

_ROW = 21
_SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-left"]


def intervals(board: Board) -> Chart:
    records = [
        {
            "model": row.model,
            "mean": (figure := row.figures[board.metric]).mean,
            "low": figure.mean - (figure.margin or 0),
            "high": figure.mean + (figure.margin or 0),
            "paper": row.published.get(board.metric),
            "colour": BLUE if row.tied or row is board.rows[0] else GREY,
        }
        for row in board.ranked
    ]
    base = plot(records, height=alt.Step(_ROW)).encode(
        alt.Y("model:N", sort=None, title=None, axis=alt.Axis(grid=True))
    )
    axis: dict[str, Any] = {"title": heading(board.metric), "scale": alt.Scale(zero=False)}
    hue = alt.Color("colour:N", scale=None)
    return alt.layer(
        base.mark_rule(size=2).encode(alt.X("low:Q", **axis), alt.X2("high:Q"), hue),
        base.mark_circle(size=70, opacity=1).encode(alt.X("mean:Q", **axis), hue),
        base.mark_point(shape="diamond", color=RED, size=60).encode(alt.X("paper:Q", **axis)),
    )


def trade_off(board: Board, across: str, up: str, logarithmic: bool = False) -> Chart | None:
    """One figure against another. The entries of a sweep are joined, and show their values."""
    records: Records = [
        {
            "series": group_of(row.model),
            "swept": ", ".join(one.partition("=")[2] for one in row.model.split(":")[1:]),
            "x": row.figures[across].mean,
            "y": row.figures[up].mean,
        }
        for row in board.rows
        if across in row.figures and up in row.figures
    ]
    if not records:
        return None
    # Values that give one point would be written over each other.
    records = [
        alike[0] | {"swept": "; ".join(one["swept"] for one in alike if one["swept"])}
        for alike in grouped(records, lambda one: (one["series"], f"{one['x']:.3g} {one['y']:.3g}"))
    ]
    scale = alt.Scale(zero=False, padding=20)
    if logarithmic:
        # A model that fits in no time would otherwise squeeze the others into a corner.
        records = [record | {"x": max(record["x"], 0.1)} for record in records]
        # Entries that share a training lie too close for their values.
        records = [record | {"swept": ""} for record in records]
        scale = alt.Scale(type="log", padding=16, nice=False)
    base = plot(records).encode(
        alt.X("x:Q", title=heading(across).replace("_", " "), scale=scale),
        alt.Y("y:Q", title=heading(up), scale=alt.Scale(zero=False, padding=12)),
        colour(board, records),
    )
    shape = alt.Shape("series:N", title=None, scale=palette(board, records, _SHAPES))
    return alt.layer(
        base.mark_line(size=1.5),
        base.mark_point(filled=True, size=70, opacity=0.9).encode(shape),
        base.mark_text(dy=-10, limit=110).encode(alt.Text("swept:N")),
    )


def accuracy_and_diversity(board: Board) -> Chart | None:
    return trade_off(board, board.named("ild_at_10"), board.named("recall_at_10"))


def learning_curves(board: Board, results: Sequence[Result], sign: int) -> Chart | None:
    """A line for each training, though entries may share it. Curves hold `sign` x the metric."""
    series, trained = series_of(board), [one for one in results if "trained" in one.sources]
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
        plot(records)
        .mark_line(size=1.5, point={"size": 10})
        .encode(
            alt.X("epoch:Q", axis=alt.Axis(tickCount=max(ticks, 1), format="d")),
            alt.Y("value:Q", title=f"validation {heading(board.select_by)}"),
            colour(board, records),
            alt.Detail("training:N"),
        )
    )


def heat_map(board: Board, records: Records, title: str) -> Chart | None:
    """The mean over seeds for each model and bucket."""
    if not records:
        return None
    buckets = list(dict.fromkeys(record["bucket"] for record in records))
    base = plot(records, height=alt.Step(_ROW)).encode(
        alt.X("bucket:N", title=title, scale=alt.Scale(domain=buckets), axis={"labelAngle": -30}),
        alt.Y("model:N", title=None, scale=alt.Scale(domain=models_of(board))),
    )
    shade = alt.Scale(range=["#f7fbff", "#6baed6"], interpolate="rgb")
    return alt.layer(
        base.mark_rect(stroke="white").encode(alt.Color("mean(value):Q", scale=shade, legend=None)),
        base.mark_text().encode(alt.Text("mean(value):Q", format=".3f")),
    )


def histogram(counts: Sequence[tuple[Any, int]]) -> Chart:
    records = [{"bucket": str(bucket), "count": count} for bucket, count in counts]
    return (
        plot(records, height=150)
        .mark_bar(color=BLUE)
        .encode(
            alt.X("bucket:N", sort=None, title=None, axis={"labelAngle": -40}),
            alt.Y("count:Q", title=None, axis={"tickMinStep": 1}),
        )
    )
