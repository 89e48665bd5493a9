"""The test part's targets in groups, such as new users' or repeats, and each group's figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from pipeline.data.ranking import Ranking
from pipeline.data.split import Array, Split, offsets_of
from pipeline.evaluation.statistics import Sample
from pipeline.metrics import Outcome
from pipeline.store.result import Result

FILE = "groups.parquet"
KEYS = ("by", "group", "user", "targets")  # Its other columns are metrics.


class GroupFigure(BaseModel):
    by: str
    group: str
    metric: str
    users: int
    queries: int
    targets: int
    value: float  # The mean over the group's queries and the seeds.
    margin: float | None  # Half the 95% interval; None for a single user.


def groups(split: Split) -> Iterator[tuple[str, str, Array]]:
    """What divides the targets, a group's name, and which targets are in it. None is empty."""
    queries, ends = split.queries["test"], split.fitted_lengths("test")
    is_fitted = np.zeros(split.task.items, bool)
    is_fitted[split.log.items[split.is_fitted("test")]] = True
    users = queries.users[queries.query_of_target]
    is_returning = np.isin(users, np.flatnonzero(ends))
    is_known = np.isin(queries.targets, np.flatnonzero(is_fitted))
    is_repeat = _repeats(split)
    found = [
        ("user", "returning users", is_returning),
        ("user", "new users", ~is_returning),
        ("item", "known items", is_known),
        ("item", "new items", ~is_known),
        ("repeat", "first times", ~is_repeat),
        ("repeat", "repeats", is_repeat),
    ]
    if (kinds := queries.target_kinds) is not None:
        names = enumerate([*split.task.kinds, "(new kinds)"])
        found += [("kind", name, kinds == number) for number, name in names]
    return (group for group in found if group[2].any())


def within(outcome: Outcome, chosen: Array) -> Outcome:
    """As if only the chosen targets had been asked for. The lists stay as they are."""
    queries, ranking = outcome.queries, outcome.ranking
    counts = np.bincount(queries.query_of_target[chosen], minlength=len(queries))
    rows = np.flatnonzero(counts)
    kinds = None if queries.target_kinds is None else queries.target_kinds[chosen]
    asked = replace(
        queries.take(rows),
        target_offsets=offsets_of(counts[rows]),
        targets=queries.targets[chosen],
        target_kinds=kinds,
    )
    scores = None if ranking.scores is None else ranking.scores[rows]
    answers = Ranking(ranking.lists[rows], ranking.ranks[chosen], scores)
    return replace(outcome, ranking=answers, queries=asked)


def group_figures(seeds: Sequence[Result]) -> list[GroupFigure]:
    """Of one model. Format 1 stored no groups."""
    if not all(FILE in result.sources["scored"].files for result in seeds):
        return []
    tables = [pl.read_parquet(result.path("scored", FILE), glob=False) for result in seeds]
    metrics = [name for name in tables[0].drop(KEYS).columns if all(name in t for t in tables)]
    figures = []
    for (by, group), rows in (
        tables[0].with_row_index().group_by("by", "group", maintain_order=True)
    ):
        for metric in metrics:
            values = np.stack([table[metric].gather(rows["index"]).to_numpy() for table in tables])
            sample = Sample.of(rows["user"].hash().to_numpy(), values)
            figures.append(
                GroupFigure(
                    by=by,
                    group=group,
                    metric=metric,
                    users=len(sample.users),
                    queries=len(rows),
                    targets=rows["targets"].sum(),
                    value=sample.mean,
                    margin=sample.margin,
                )
            )
    return figures


def _repeats(split: Split) -> Array:
    """Which targets their query's history holds as a target too: a view makes no repeat."""
    queries = split.queries["test"]
    log = split.log.histories(queries)
    users = queries.users[queries.query_of_target].astype(np.int64)
    wanted = pl.LazyFrame({"pair": users << 32 | queries.targets})
    owners = np.repeat(np.arange(len(log.offsets) - 1), np.diff(log.offsets))
    pairs = pl.LazyFrame({"pair": owners << 32 | log.items}).with_row_index("position")
    if log.is_target is not None:
        pairs = pairs.filter(pl.Series(log.is_target))
    firsts = pairs.join(wanted, "pair", "semi").group_by("pair").min()
    found = wanted.join(firsts, "pair", "left", maintain_order="left").collect()["position"]
    ends = log.offsets[users] + queries.lengths[queries.query_of_target]
    return found.fill_null(len(log.items)).to_numpy() < ends
