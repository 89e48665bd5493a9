"""Computes a ranking's metrics, per query first, and writes its lists in the source's ids."""

import numpy as np
import polars as pl

from pipeline.data.candidates import marked
from pipeline.data.ranking import NO_ITEM
from pipeline.data.split import PARTS, Array
from pipeline.data.split_files import SplitFiles
from pipeline.errors import SeqbenchError
from pipeline.evaluation import groups
from pipeline.evaluation.ranking_files import read_ranking
from pipeline.metrics import Metric, Outcome
from pipeline.store.outputs import Draft, Output

_BY_GROUP = ("ndcg_at_10", "recall_at_10")


def write_scores(
    files: SplitFiles, answers: Output, metrics: dict[str, Metric], length: int, draft: Draft
) -> None:
    split, tables = files.split, []
    draft.info["metrics"] = {}
    for part in PARTS:
        ranking = read_ranking(answers, part)
        if ranking is None:
            continue
        queries = split.queries[part]
        outcome = Outcome(ranking, queries, split.item_counts(part), split.task.attributes)
        values = {
            name: _measure(name, metric, outcome)
            for name, metric in metrics.items()
            if _applies(metric, outcome)
        }
        draft.info["metrics"][part] = {name: float(value.mean()) for name, value in values.items()}
        ids = files.query_ids(part)
        per_query = {name: value for name, value in values.items() if value.ndim}
        tables.append(
            ids.select(pl.lit(part).alias("part"), pl.all()).hstack(pl.DataFrame(per_query))
        )
        if part == "test":
            _lists(ids, files.items["id"], ranking.lists[:, :length]).write_parquet(
                draft.folder / "lists.parquet"
            )
            # The first metric is the deciding one.
            sampled = queries.candidates is not None
            wanted = dict.fromkeys([next(iter(metrics)), *(marked(n, sampled) for n in _BY_GROUP)])
            shown = {name: metrics[name] for name in wanted if name in per_query}
            _by_group(files, outcome, shown).write_parquet(draft.folder / groups.FILE)
    pl.concat(tables).write_parquet(draft.folder / "queries.parquet")


def _by_group(files: SplitFiles, outcome: Outcome, metrics: dict[str, Metric]) -> pl.DataFrame:
    """A row for each query of each group, scored on that group's targets alone."""
    tables = []
    for by, group, chosen in groups.groups(files.split):
        part = groups.within(outcome, chosen)
        values = {name: _measure(name, metric, part) for name, metric in metrics.items()}
        keys = by, group, files.users["id"].gather(part.queries.users), part.queries.target_counts
        tables.append(pl.DataFrame(dict(zip(groups.KEYS, keys, strict=True)) | values))
    return pl.concat(tables)


def _applies(metric: Metric, outcome: Outcome) -> bool:
    """A metric that cannot be computed exactly is left out, never approximated."""
    if metric.needs_attributes and outcome.attributes is None:
        return False
    return metric.has_cutoff or outcome.ranking.complete


def _measure(name: str, metric: Metric, outcome: Outcome) -> Array:
    values = np.asarray(metric(outcome), np.float64)
    if values.shape not in {(), (len(outcome.queries),)} or not np.isfinite(values).all():
        raise SeqbenchError(
            f"the metric '{name}' must give one finite number, or one for each query"
        )
    return values


def _lists(ids: pl.DataFrame, item_ids: pl.Series, lists: Array) -> pl.DataFrame:
    queries, places = np.nonzero(lists != NO_ITEM)
    return ids[queries].with_columns(rank=places + 1, item=item_ids.gather(lists[queries, places]))
