"""Which users a part asks, where ranking the catalogue for all of them would take too long."""

from collections.abc import Callable

import numpy as np
import polars as pl

from pipeline.data.protocol import Protocol
from pipeline.data.split import PARTS, Array, Part

USUAL_SAMPLE = 20_000
MOST_SCORES = 10**10  # Users times items, in one part.


def asked_column(part: Part) -> str:
    return f"asked_in_{part}"


def with_asked(
    users: pl.DataFrame, catalogue: int, protocol: Protocol, draws: Callable[[], Array]
) -> tuple[pl.DataFrame, dict[Part, dict[str, int]]]:
    """Adds a column for each part that is sampled, and counts its users.

    `draws` depend on the ids alone, so both parts and all dates ask the same users where they can.
    """
    counts: dict[Part, dict[str, int]] = {}
    ends = {"validation": "test_from", "test": "events"}
    for part in PARTS if protocol.test_users != "all" else ():
        present = np.flatnonzero((users[ends[part]] > users[f"{part}_from"]).to_numpy())
        is_costly = len(present) * catalogue > MOST_SCORES
        most = int(protocol.test_users or (USUAL_SAMPLE if is_costly else len(present)))
        if len(present) > most:
            asked = np.zeros(len(users), bool)
            asked[present[draws()[present].argsort(kind="stable")[:most]]] = True
            users = users.with_columns(pl.Series(asked_column(part), asked))
            counts[part] = {"drawn": most, "of": len(present)}
    return users, counts
