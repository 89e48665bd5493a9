"""Stores another tool's lists as a ranking of the test part, under the rules that models follow."""

from typing import Any

import numpy as np
import polars as pl

from pipeline import progress
from pipeline.data.ranking import NO_ITEM, Ranking
from pipeline.data.split import Array, Split, ragged_range
from pipeline.data.split_files import SplitFiles
from pipeline.definition.components import LEAST_LIST_LENGTH, list_length, load_metrics
from pipeline.definition.entries import ProtocolEntry
from pipeline.errors import SeqbenchError
from pipeline.evaluation.lists import Lists
from pipeline.evaluation.ranking_files import write_ranking
from pipeline.metrics import Metric
from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output

_QUERIES_AT_ONCE = 4096


def adopt(job: Job, protocol: ProtocolEntry, lists: Lists, split: Output) -> Output:
    """Its `notes` say where the lists fall short, and `reach` is the last cut-off they support."""
    metrics, length = load_metrics(job.benchmark, protocol), list_length(job.benchmark, protocol)

    def build(draft: Draft) -> None:
        files = SplitFiles(split)
        files.require_queries()
        data, given = files.split, lists.entries(files)
        entries = given.drop_nulls("asked")
        if entries.is_empty():
            raise SeqbenchError(f"none of the users in {lists.table.name} has a test query")
        kept, allowed = _without_seen(entries, data)
        counts, lengths = (
            np.bincount(one["asked"], minlength=len(allowed)) for one in (entries, kept)
        )
        short = (counts > 0) & (lengths < allowed)
        reach = max(int(counts.max()), LEAST_LIST_LENGTH) if short.any() else None
        write_ranking(draft.folder, "test", _ranking(kept, data, length, complete=not short.any()))

        facts = {
            "missing": int((counts == 0).sum()),
            "unasked": given.filter(pl.col("asked").is_null())["user"].n_unique(),
            "seen": len(entries) - len(kept),
            "reach": reach,
        }
        described = data.task.attributes is not None
        wanted = {n: one for n, one in metrics.items() if described or not one.needs_attributes}
        draft.info = facts | {"notes": _notes(facts, len(counts), lengths[short], wanted)}

    recipe = {
        "split": split.digest,
        "lists": lists.recipe,
        "length": length,
        "metrics": list(metrics),
    }
    output = job.cached("adopt", recipe, build, [Lists], ["duckdb", "numpy", "polars"])
    for note in output.info["notes"]:
        progress.say(f"  {note}", "yellow")
    return output


def _without_seen(entries: pl.DataFrame, data: Split) -> tuple[pl.DataFrame, Array]:
    """The entries ranked anew, and how many items each query could list."""
    queries, log = data.queries["test"], data.log
    if queries.candidates:  # None of them is hidden.
        return entries, np.diff(queries.candidates.offsets)
    allowed = np.full(len(queries), data.task.items)
    if not data.task.hide_seen:
        return entries, allowed
    asked = entries["asked"].to_numpy()
    pairs, hidden = asked << 32 | entries["index"].to_numpy(), np.zeros(len(entries), bool)
    for first in range(0, len(queries), _QUERIES_AT_ONCE):
        batch = np.arange(first, min(first + _QUERIES_AT_ONCE, len(queries)))
        lengths = queries.lengths[batch]
        history = ragged_range(log.offsets[queries.users[batch]], lengths)
        seen = np.repeat(batch, lengths) << 32 | log.items[history]
        seen = np.unique(seen if log.is_target is None else seen[log.is_target[history]])
        allowed[batch] -= np.bincount((seen >> 32) - first, minlength=len(batch))
        rows = slice(*np.searchsorted(asked, [first, first + len(batch)]))
        hidden[rows] = np.isin(pairs[rows], seen)
    rank = pl.int_range(1, pl.len() + 1).over("asked")
    return entries.filter(~hidden).with_columns(rank=rank), allowed


def _ranking(entries: pl.DataFrame, data: Split, length: int, complete: bool) -> Ranking:
    queries, top = data.queries["test"], entries.filter(pl.col("rank") <= length)
    lists = np.full((len(queries), length), NO_ITEM, np.int32)
    lists[top["asked"].to_numpy(), top["rank"].to_numpy() - 1] = top["index"].to_numpy()
    if not complete:
        return Ranking.of_lists(lists, queries)
    # Lists of the whole catalogue give every target's rank, as a model's scores do.
    targets = pl.DataFrame({"asked": queries.query_of_target, "index": queries.targets})
    found = targets.cast(pl.Int64).join(entries, ["asked", "index"], "left", maintain_order="left")
    ranks = found["rank"].cast(pl.Float64).fill_null(np.inf).to_numpy()
    return Ranking(lists, ranks, np.where(lists == NO_ITEM, -np.inf, -np.arange(length)))


def _notes(
    facts: dict[str, Any], queries: int, short: Array, metrics: dict[str, Metric]
) -> list[str]:
    """`short` holds the lengths of the lists that stop before the catalogue does."""
    notes = []
    if missing := facts["missing"]:
        notes.append(f"{missing:,} of {queries:,} test queries have no list and count as misses.")
    if unasked := facts["unasked"]:
        notes.append(f"The lists of {unasked:,} users with no test query are not scored.")
    if seen := facts["seen"]:
        notes.append(f"{seen:,} listed items were already seen and are hidden, as for every model.")
    if reach := facts["reach"]:
        cutoffs = {one.cutoff for one in metrics.values() if one.has_cutoff and one.cutoff <= reach}
        notes.extend(
            f"{count:,} lists hold fewer than {cutoff} items; their empty places count as misses, "
            f"so longer lists could change the figures at {cutoff}."
            for cutoff in sorted(cutoffs)
            if (count := int((short < cutoff).sum()))
        )
        if left := [n for n, one in metrics.items() if not one.has_cutoff or one.cutoff > reach]:
            notes.append(f"Left out, as the lists are too short: {', '.join(left)}.")
    return notes
