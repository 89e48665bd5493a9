"""The deciding metric over the dates, as a chart and as a table."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import altair as alt

from pipeline.evaluation.leaderboard import Board
from pipeline.publishing.report.drawing import WIDTH, Chart, Records, colour, plot
from pipeline.publishing.report.material import ShownDate
from pipeline.publishing.tables import MISSING, Column
from pipeline.store.names import heading, short_date
from pipeline.store.result import grouped

_LEADERS, _MOST_IN_COLOUR, _WITH_BANDS = 5, 8, 3
_MOST_POINTS = 30
_WIDE = 1100


@dataclass(frozen=True)
class OverDates:
    board: Board
    dates: Sequence[ShownDate]  # Oldest first.

    def __bool__(self) -> bool:
        return len(self.dates) > 1 or any(one.other_rules for one in self.dates)

    @cached_property
    def leaders(self) -> list[str]:
        """Today's best, and those that have held the alias, the latest first."""
        champions = (one.champion for one in reversed(self.dates) if one.champion)
        best = [row.model for row in self.board.ranked[:_LEADERS]]
        return list(dict.fromkeys([*best[:_WITH_BANDS], *champions, *best]))[:_MOST_IN_COLOUR]

    @property
    def note(self) -> str:
        sentences = [
            "Each date has its own test part, so compare the models within a date.",
            "Bands are the leaders' 95% intervals. A ring and an upright line mark a new champion.",
        ]
        if len(self.board.ranked) > len(self.leaders):
            sentences.append("The other models are grey.")
        marked = [one for one in self.dates if one.other_rules]
        for alike in grouped(marked, lambda one: one.other_rules):
            ends = dict.fromkeys(short_date(one.as_of or "") for one in (alike[0], alike[-1]))
            sentences.append(
                f"The rules have changed since {' to '.join(ends)} ({alike[0].other_rules}), "
                "so that part is dashed and stands apart."
            )
        return " ".join(sentences)

    def columns(self) -> list[Column]:
        """The newest date first."""

        def cell(one: ShownDate, model: str) -> str:
            if model not in one.test or one.metric != self.board.select_by:
                return MISSING
            margin = f" ±{one.margins[model]:.4f}" if model in one.margins else ""
            return f"{one.test[model]:.4f}{margin}"

        dates = self.dates[::-1]
        return [
            Column("date", [short_date(one.as_of or "") for one in dates], numeric=False),
            Column("verdict", [one.state for one in dates], numeric=False),
            Column("champion", [one.champion or MISSING for one in dates], numeric=False),
            *(Column(model, [cell(one, model) for one in dates]) for model in self.leaders),
        ]

    def chart(self, is_wide: bool) -> Chart:
        width, height, most_ticks = (_WIDE, 340, 9) if is_wide else (WIDTH, 260, 3)
        days = [one.as_of.isoformat() for one in self.dates if one.as_of]
        ticks = days[:: -math.ceil(len(days) / most_ticks)]
        is_hourly = len({day[:10] for day in ticks}) < len(ticks)
        axis = alt.Axis(values=ticks, format="%Y-%m-%d" + " %H:%M" * is_hourly, labelOverlap=True)
        across = alt.X("date:T", title=None, scale=alt.Scale(type="utc", padding=24), axis=axis)
        up = alt.Y(
            "value:Q", title=f"test {heading(self.board.select_by)}", scale=alt.Scale(zero=False)
        )
        records = self._records()
        leading = [record for record in records if record["series"] in self.leaders]
        others = [record for record in records if record["series"] not in self.leaders]
        banded = [one for one in leading if one["series"] in self.leaders[:_WITH_BANDS]]
        crowned = [record for record in leading if record["is_crowned"]]
        hue, line = colour(self.board, leading, width), alt.Detail("line:N")
        dashes = alt.StrokeDash("dashes:N", scale=None)
        leaders, changes = (
            plot(one, height, width).encode(across, hue) for one in (leading, crowned)
        )
        layers = [
            plot(others, height, width).mark_line(size=1, color="#d9dee3").encode(across, up, line),
            plot(banded, height, width)
            .mark_area(opacity=0.13)
            .encode(
                across, hue, alt.Y("low:Q", scale=alt.Scale(zero=False)), alt.Y2("high:Q"), line
            ),
            leaders.mark_line(size=2, point=len(days) <= _MOST_POINTS).encode(up, dashes, line),
            changes.mark_rule(strokeDash=[2, 3]),
            changes.mark_point(size=150, strokeWidth=2, opacity=1).encode(up),
        ]
        if is_wide:
            label = changes.mark_text(angle=270, align="right", dy=8, y=2, limit=110)
            layers.append(label.encode(alt.Text("series:N")))
        return alt.layer(*layers)

    def _records(self) -> Records:
        champions = [None, *(one.champion for one in self.dates)]
        pairs = zip(self.dates, champions, strict=False)
        # Counted, so that rules which come back do not join across those between.
        stretches = itertools.groupby(pairs, lambda pair: pair[0].other_rules)
        return [
            {
                "line": f"{number} {model}",
                "series": model,
                "date": one.as_of and one.as_of.isoformat(),
                "value": value,
                "low": value - one.margins.get(model, 0),
                "high": value + one.margins.get(model, 0),
                "dashes": [4, 3] if rules else [1, 0],
                "is_crowned": model == one.champion != before,
            }
            for number, (rules, stretch) in enumerate(stretches)
            for one, before in stretch
            for model, value in one.test.items()
            if one.metric == self.board.select_by
        ]
