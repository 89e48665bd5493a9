"""A plot for each sweep: its figures against the swept setting, for each dataset and metric."""

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import vl_convert

from pipeline.definition.entries import ModelEntry
from pipeline.publishing.paper.contests import Contest, PaperTable
from pipeline.store.names import slug
from pipeline.store.result import grouped

_WIDTH, _HEIGHT = 170, 110
_LEVEL_CHARACTERS = 32  # As many as fit side by side below a plot.
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {"gridColor": "#e8e8e8", "domainColor": "black", "titleFontWeight": "normal"},
    "axisQuantitative": {"tickCount": 4},
    "title": {"fontSize": 11},
    "legend": {"labelLimit": 0, "symbolLimit": 0},
}


def sweep_plots(table: PaperTable) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. A sweep with no result has none."""
    entries = {entry.label: entry for findings in table.splits for entry in findings.entries}
    swept = [entry for entry in entries.values() if _axes(entry)]
    for sweep in grouped(swept, _name):
        labels = {entry.label for entry in sweep}
        contests = [one for one in table.contests if labels & one.means.keys()]
        if contests and len(sweep) > 1:
            name = ".".join(map(slug, ["sweep", *_name(sweep[0]), table.protocol]))
            yield f"{name}.pdf", vl_convert.vegalite_to_pdf(sweep_chart(sweep, contests))


def _axes(entry: ModelEntry) -> dict[str, Any]:
    """The settings that a sweep gave it, which its label names."""
    settings = entry.settings | (entry.rerank.settings if entry.rerank else {})
    return {key: value for key, value in settings.items() if f":{key}=" in entry.label}


def _name(entry: ModelEntry) -> tuple[str, ...]:
    axes = list(_axes(entry))
    return entry.label[: min(entry.label.index(f":{key}=") for key in axes)], *axes


def sweep_chart(sweep: Sequence[ModelEntry], contests: Sequence[Contest]) -> dict[str, Any]:
    """The setting with the most values runs across, and the others tell the lines apart."""
    points = {entry.label: _axes(entry) for entry in sweep}
    axes = _axes(sweep[0])
    across = max(axes, key=lambda key: len({repr(point[key]) for point in points.values()}))
    by_dataset = grouped(contests, lambda contest: contest.findings.place)
    rows = [alt.hconcat(*(_plot(one, points, across) for one in row)) for row in by_dataset]
    return alt.vconcat(*rows).to_dict(validate=False) | {"config": _STYLE}


def _plot(contest: Contest, points: dict[str, dict[str, Any]], across: str) -> Any:
    records = []
    for label, point in points.items():
        line = ", ".join(f"{key} = {value}" for key, value in point.items() if key != across)
        record: dict[str, Any] = {"x": str(point[across]), "line": line, "mean": None}
        if mean := contest.means.get(label):  # A gap breaks the line.
            spread = mean.spread or 0
            record |= {"mean": mean.value, "low": mean.value - spread, "high": mean.value + spread}
        records.append(record)
    values = [point[across] for point in points.values()]
    is_numeric = all(type(value) in (int, float) for value in values)
    ticks = list(dict.fromkeys(map(str, sorted(values) if is_numeric else values)))
    angle = 0 if len(ticks) * (max(map(len, ticks)) + 1) <= _LEVEL_CHARACTERS else -45
    lines = list(dict.fromkeys(record["line"] for record in records))
    # With one domain for colours and shapes, the two share a legend.
    legend: dict[str, Any] = {"title": None, "scale": {"domain": lines}}
    base = alt.Chart({"values": records}, width=_WIDTH, height=_HEIGHT).encode(
        alt.X("x:O", title=across, sort=ticks, scale={"domain": ticks}, axis={"labelAngle": angle}),
        color=alt.Color("line:N", **legend) if any(lines) else alt.value("#2b6cb0"),
    )
    axis: dict[str, Any] = {
        "title": contest.criterion.heading,
        "scale": alt.Scale(zero=False, padding=8),
    }
    dots = base.mark_point(filled=True, size=35, opacity=1).encode(alt.Y("mean:Q", **axis))
    return alt.layer(
        base.mark_rule().encode(alt.Y("low:Q", **axis), alt.Y2("high:Q")),
        # Nothing lies between two choices such as "bce" and "bpr".
        *[base.mark_line(size=1.3).encode(alt.Y("mean:Q", **axis))] * is_numeric,
        dots.encode(alt.Shape("line:N", **legend)) if any(lines) else dots,
        title=contest.findings.title,
    )
