"""Puts the report together."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from pipeline.data.split_files import SplitFiles
from pipeline.evaluation.leaderboard import leaderboard
from pipeline.publishing import tables
from pipeline.publishing.bulletin import MOST_NAMED, Bulletin
from pipeline.publishing.report import TEMPLATE, breakdowns, charts
from pipeline.publishing.report.material import Material
from pipeline.store import keys
from pipeline.store.names import short_date, slug
from pipeline.store.result import grouped

_LIBRARIES = ("seqbench", "torch", "numpy", "polars", "duckdb")
_FAVOURITES = 5


class Section:
    """The part of the report that is about one dataset and protocol."""

    def __init__(self, material: Material) -> None:
        self._material, self.bulletin, self.audit = material, material.bulletin, material.audit
        self._results = results = material.results
        self._files = SplitFiles(results[0].sources["split"])
        self.board = leaderboard(results, material.select_by, material.sign, material.papers)
        self.board.failed = material.failed

    @property
    def recent(self) -> list[tables.Column]:
        """The means over recent windows, unless the verdict names every model."""
        figures = self.bulletin.recent
        if len(figures) <= MOST_NAMED or figures[0].windows < 2:
            return []
        margins = [f"{one.margin:.4f}" if one.margin else tables.MISSING for one in figures]
        return [
            tables.Column("model", [one.model for one in figures], numeric=False),
            tables.Column(tables.heading(figures[0].metric), [f"{f.mean:.4f}" for f in figures]),
            tables.Column("±95%", margins),
            tables.Column("windows", [str(one.windows) for one in figures]),
        ]

    def charts(self) -> list[tuple[str, str, charts.Chart]]:
        """Title, explanation and chart, for those that there is something to draw for."""
        board, results, split = self.board, self._results, self._files.split
        metric, cutoff = tables.heading(board.metric), breakdowns.HIT_CUTOFF
        by_length = breakdowns.by_history_length(split, results, board.metric)
        paper = " A red diamond is the paper's figure." if board.sources else ""
        drawn = [
            (
                "Means with 95% intervals",
                f"Blue: the best, and those that cannot be told from it.{paper}",
                charts.intervals(board),
            ),
            (
                "Accuracy against diversity",
                "Up and to the right is better. A line joins the entries of a sweep.",
                charts.accuracy_and_diversity(board),
            ),
            (
                "Quality against training time",
                "Up and to the left is better. Times under 0.1 s are drawn at 0.1.",
                charts.trade_off(board, "train_seconds", board.metric, logarithmic=True),
            ),
            (
                "Learning curves",
                "A line for each training and seed. The best epoch is the one kept.",
                charts.learning_curves(board, results, self._material.sign),
            ),
            (
                "By history length",
                f"Test {metric}, for each fifth of the queries.",
                charts.heat_map(board, by_length, "events before the query"),
            ),
            (
                "By item popularity",
                f"The share of test targets in the top {cutoff}, for each fifth of the targets.",
                charts.heat_map(
                    board, breakdowns.by_popularity(split, results), "the target's fitted events"
                ),
            ),
            (
                "Over the dates",
                "Each date has its own test part, so compare the models within a date."
                + self._other_rules(),
                charts.over_dates(board, self._material.trend),
            ),
        ]
        return [(title, note, chart) for title, note, chart in drawn if chart is not None]

    def _other_rules(self) -> str:
        marked = [one for one in self._material.trend if one.as_of and one.other_rules]
        sentences = []
        for alike in grouped(marked, lambda one: one.other_rules):
            ends = dict.fromkeys(short_date(one.as_of or "") for one in (alike[0], alike[-1]))
            sentences.append(
                f" The rules have changed since {' to '.join(ends)} ({alike[0].other_rules}), "
                "so that part is dashed and stands apart."
            )
        return "".join(sentences)

    def favourites(self) -> list[tuple[str, str | None, float]]:
        """The items that the best model lists most: id, title and the share of its lists."""
        best = next(one for one in self._results if one.cell.model == self.board.rows[0].model)
        lists = pl.read_parquet(best.path("scored", "lists.parquet"), glob=False)
        counts = lists.filter(pl.col("rank") <= breakdowns.HIT_CUTOFF)["item"].value_counts()
        return (
            counts.join(self._files.items, left_on="item", right_on="id")
            .sort("count", "item", descending=[True, False])
            .select("item", "title", pl.col("count") / len(self._files.split.queries["test"]))
            .head(_FAVOURITES)
            .rows()
        )

    def settings(self) -> dict[str, dict[str, Any]]:
        """Those of the dataset and protocol, then each model's."""
        shared = {
            name: value
            for name, value in self._results[0].settings.items()
            if name.startswith(("dataset.", "protocol."))
        }
        return {self.board.title: shared} | {
            first.cell.model: {k: v for k, v in first.settings.items() if k not in shared}
            for first, *_ in grouped(self._results, lambda one: one.cell.model)
        }

    def command(self) -> str:
        board, words = self.board, ["seqbench", "run", self._material.file]
        words += ["--datasets", board.dataset, "--protocols", board.protocol]
        trained = [one.cell for one in self._results if "trained" in one.sources]
        if trained:
            words += ["--models", ",".join(dict.fromkeys(cell.model for cell in trained))]
            words += ["--seeds", ",".join(map(str, sorted({cell.seed for cell in trained})))]
        return shlex.join(words + (["--as-of", short_date(board.as_of)] if board.as_of else []))


def write_report(
    name: str,
    description: str,
    sections: Sequence[Section],
    bulletins: Sequence[Bulletin],
    folder: Path,
) -> None:
    """report.html, and beside it each Recall-ILD plot and audit, which MLflow shows as files."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Vega escapes all the text that it draws.
    environment.filters["svg"] = lambda chart: Markup(charts.svg(chart))
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        name=name,
        description=description,
        unranked=[
            one for one in bulletins if one not in [section.bulletin for section in sections]
        ],
        sections=sections,
        tables=tables,
        histogram=charts.histogram,
        versions=keys.library_versions(_LIBRARIES),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    for section in sections:
        place = f"{slug(section.board.dataset)}.{slug(section.board.protocol)}"
        if (curve := charts.accuracy_and_diversity(section.board)) is not None:
            (folder / f"recall-ild.{place}.png").write_bytes(charts.png(curve))
        if section.audit:
            content = section.audit.path("audit.json").read_bytes()
            (folder / f"audit.{place}.json").write_bytes(content)
