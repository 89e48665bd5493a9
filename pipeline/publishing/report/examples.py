"""What a few users had done, did next, and were recommended by the leading models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.data.split import Array
from pipeline.data.split_files import SplitFiles
from pipeline.store.result import Result

USERS, ITEMS = 3, 5


@dataclass(frozen=True)
class Example:
    user: str
    events: int
    history: list[str]  # Its end, oldest first. Items have their title, or else their id.
    target_count: int
    targets: list[str]
    lists: dict[str, list[tuple[str, bool]]]  # By model: each item, and whether it is a target.


def examples(files: SplitFiles, results: Sequence[Result]) -> list[Example]:
    """A short, a usual and a long history, chosen with no look at any list."""
    split, items = files.split, files.items
    queries, ids = split.queries["test"], files.query_ids("test")
    by_length = np.argsort(queries.lengths, kind="stable")
    places = (np.arange(USERS) + 0.5) / USERS * len(by_length)
    names = items.select(pl.coalesce("title", "id")).to_series()

    def named(numbers: Array) -> list[str]:
        return names.gather(numbers).to_list()

    def listed(result: Result, user: str, number: int, targets: Array) -> list[tuple[str, bool]]:
        lists = pl.scan_parquet(result.path("scored", "lists.parquet"), glob=False)
        top = lists.filter(pl.col("rank") <= ITEMS, user=user, query=number).sort("rank").collect()
        numbers = np.array([items["id"].index_of(item) for item in top["item"]], int)
        return list(zip(named(numbers), np.isin(numbers, targets).tolist(), strict=True))

    found = []
    for query in dict.fromkeys(by_length[places.astype(int)].tolist()):
        (user, number), length = ids.row(query), int(queries.lengths[query])
        end = split.log.offsets[queries.users[query]] + length
        targets = queries.take(np.array([query])).targets
        history = named(split.log.items[end - min(length, ITEMS) : end])
        lists = {one.cell.model: listed(one, user, number, targets) for one in results}
        found.append(Example(user, length, history, len(targets), named(targets[:ITEMS]), lists))
    return found
