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
from pipeline.publishing.report import FILE, TEMPLATE, breakdowns, charts, drawing
from pipeline.publishing.report.examples import Example, examples
from pipeline.publishing.report.material import Material
from pipeline.publishing.report.over_dates import OverDates
from pipeline.publishing.trials import settings_in_words, trial_rows
from pipeline.store import keys
from pipeline.store.names import heading, short_date, slug
from pipeline.store.result import grouped

_LIBRARIES = ("seqbench", "torch", "numpy", "polars", "duckdb")
_FAVOURITES, _COMPARED = 5, 3


class Section:
    """The part of the report that is about one dataset and protocol."""

    def __init__(self, material: Material) -> None:
        self._material, self.audit, self.shows_user_ids = (
            material,
            material.audit,
            material.shows_user_ids,
        )
        self._results = results = material.results
        self._files = SplitFiles(results[0].sources["split"])
        self.board = leaderboard(results, material.select_by, material.sign, material.papers)
        self.board.failed = material.failed
        self.bulletin = material.bulletin.beside(self.board)
        self.over_dates = OverDates(self.board, material.trend)

    @property
    def recent(self) -> list[tables.Column]:
        """The means over recent windows, unless the verdict names every model."""
        figures = self.bulletin.recent
        if len(figures) <= MOST_NAMED or figures[0].windows < 2:
            return []
        margins = [f"{one.margin:.4f}" if one.margin else tables.MISSING for one in figures]
        return [
            tables.Column("model", [one.model for one in figures], numeric=False),
            tables.Column(heading(figures[0].metric), [f"{f.mean:.4f}" for f in figures]),
            tables.Column("±95%", margins),
            tables.Column("windows", [str(one.windows) for one in figures]),
        ]

    def charts(self) -> list[tuple[str, str, drawing.Chart]]:
        """Title, explanation and chart, for those that there is something to draw for."""
        board, results, split = self.board, self._results, self._files.split
        metric, cutoff = heading(board.metric), breakdowns.HIT_CUTOFF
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
                "Up and to the right is better. A line joins a sweep's values.",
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
        ]
        return [(title, note, chart) for title, note, chart in drawn if chart is not None]

    def examples(self) -> list[Example]:
        """Of the champion's entry and the best others, each with its first seed."""
        firsts = {one.cell.model: one for one in reversed(self._results)}
        champion = [self.bulletin.champion.model] if self.bulletin.champion else []
        models = dict.fromkeys([*champion, *(row.model for row in self.board.rows)])
        return examples(self._files, [firsts[one] for one in models if one in firsts][:_COMPARED])

    def best_trials(self) -> list[tables.Column]:
        rows = (row for result in self._results for row in trial_rows(result))
        best = list({row["model"]: row for row in rows if row["best"]}.values())
        if not best:
            return []
        return [
            tables.Column("model", [row["model"] for row in best], numeric=False),
            tables.Column("trial", [str(row["trial"]) for row in best]),
            tables.Column(
                f"validation {heading(best[0]['metric'])}", [f"{r['value']:.4f}" for r in best]
            ),
            tables.Column("settings", list(map(settings_in_words, best)), numeric=False),
        ]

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
    environment.filters["svg"] = lambda chart: Markup(drawing.svg(chart))
    page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        name=name,
        description=description,
        bulletins=bulletins,
        sections=sections,
        tables=tables,
        histogram=charts.histogram,
        versions=keys.library_versions(_LIBRARIES),
    )
    (folder / FILE).write_text(page, encoding="utf-8")
    for section in sections:
        place = f"{slug(section.board.dataset)}.{slug(section.board.protocol)}"
        if (curve := charts.accuracy_and_diversity(section.board)) is not None:
            (folder / f"recall-ild.{place}.png").write_bytes(drawing.png(curve))
        if section.audit:
            content = section.audit.path("audit.json").read_bytes()
            (folder / f"audit.{place}.json").write_bytes(content)
