"""A paper's table for other programs: a row for each figure or gap, not rounded."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from pipeline.publishing.paper.contests import Contest, PaperTable

_COLUMNS = pl.Schema(
    dict.fromkeys(["protocol", "dataset", "model", "role", "metric"], pl.String())
    | {"seeds": pl.Int64(), "mean": pl.Float64(), "spread": pl.Float64()}
    | {"place": pl.Int64(), "published": pl.Float64(), "gain": pl.Float64(), "over": pl.String()}
    | {"p_value": pl.Float64(), "significant": pl.Boolean(), "gap": pl.String()}
)


def table_rows(tables: Sequence[PaperTable]) -> pl.DataFrame:
    rows = [row for table in tables for one in table.contests for row in _rows(table, one)]
    return pl.DataFrame(rows, _COLUMNS)


def _rows(table: PaperTable, contest: Contest) -> Iterator[dict[str, Any]]:
    findings = contest.findings
    for label, role in table.roles.items():
        row: dict[str, Any] = {
            "protocol": table.protocol,
            "dataset": findings.dataset.label,
            "model": label,
            "role": role,
            "metric": contest.criterion.name,
            "place": contest.places.get(label),
            "published": contest.published.get(label),
            "gap": findings.gaps.get(label),
        }
        if mean := contest.means.get(label):
            row |= {"seeds": len(findings.results[label]), "mean": mean.value}
            row["spread"] = mean.spread
        if role == "ours" and (gain := contest.gain):
            row |= {"gain": gain.share, "over": gain.over, "p_value": gain.p_value}
            row["significant"] = gain.is_significant
        if mean or row["gap"]:
            yield row
