"""What all of the report's charts share. Names reach them as data, never in an expression."""

from typing import Any

import altair as alt
import vl_convert

from pipeline.definition.entries import group_of
from pipeline.evaluation.leaderboard import Board

Chart = alt.TopLevelMixin
Records = list[dict[str, Any]]

# With its axes and legend. A phone shows that at its own size, so no text shrinks.
WIDTH = 360
BLUE, GREY, RED = "#2b6cb0", "#9aa5b1", "#d1495b"
# Tableau's ten, then their light halves, so that neighbours in rank differ in hue.
_COLOURS = [
    *("#4c78a8", "#f58518", "#54a24b", "#e45756", "#b279a2"),
    *("#439894", "#b79a20", "#9e765f", "#d67195", "#79706e"),
    *("#9ecae9", "#ffbf79", "#88d27a", "#ff9d98", "#d6a5c9"),
    *("#83bcb6", "#f2cf5b", "#d8b5a5", "#fcbfd2", "#bab0ac"),
]
_TEXT = {"labelFontSize": 11, "labelLimit": 140}
# A sweep's values would be the part that is cut off, so its keys go instead.
_SHORT: dict[str, Any] = {
    "labelExpr": "length(datum.label) > 24 ? replace(datum.label, /:[^:=]*=/g, ' ') : datum.label"
}
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "aria": False,  # A label on every point would be most of the page. The tables have the figures.
    "autosize": {"type": "fit-x", "contains": "padding"},
    "view": {"stroke": None},
    "axis": {"gridColor": "#edf0f3", "domainColor": GREY, "tickColor": GREY} | _TEXT,
    "axisQuantitative": {"tickCount": 5},
    "legend": {"orient": "bottom", "symbolLimit": 0, "symbolOpacity": 1} | _TEXT,
    "axisBand": _SHORT,
    "text": {"fontSize": 11},
}


def svg(chart: Chart) -> str:
    return vl_convert.vegalite_to_svg(_specification(chart))


def png(chart: Chart) -> bytes:
    return vl_convert.vegalite_to_png(_specification(chart), scale=3)


def _specification(chart: Chart) -> dict[str, Any]:
    return chart.to_dict(validate=False) | {"config": _STYLE}


def plot(records: Records, height: Any = 230, width: int = WIDTH) -> alt.Chart:
    return alt.Chart({"values": records}, width=width, height=height)


def models_of(board: Board) -> list[str]:
    return [row.model for row in board.rows]


def series_of(board: Board) -> dict[str, str]:
    """Each model's name in a legend: its own, or its sweep's if the colours would not go round."""
    crowded = len(_names(board)) > len(_COLOURS)
    return {model: group_of(model) if crowded else model for model in models_of(board)}


def palette(board: Board, shown: Records, choices: list[str]) -> alt.Scale:
    """A series gets the same choice in every chart, whichever of the others are shown."""
    present = dict.fromkeys(record["series"] for record in shown)
    chosen = {
        name: choices[place % len(choices)]
        for place, name in enumerate(dict.fromkeys([*_names(board), *present]))
        if name in present
    }
    return alt.Scale(domain=list(chosen), range=list(chosen.values()))


def colour(board: Board, shown: Records, width: int = WIDTH) -> alt.Color:
    longest = min(max(len(record["series"]) for record in shown), 24)
    legend = alt.Legend(columns=max((width - 50) // (6 * longest + 28), 1), **_SHORT)
    return alt.Color("series:N", scale=palette(board, shown, _COLOURS), title=None, legend=legend)


def _names(board: Board) -> list[str]:
    """All that a legend may show: the groups, then the entries of sweeps."""
    return list(dict.fromkeys([*map(group_of, models_of(board)), *models_of(board)]))
