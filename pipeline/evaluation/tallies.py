"""A result's values for each query, summed over fixed groups of users.

A group then stands in for a user as the unit of an interval. That is as valid, and small enough to
be kept for every date.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

GROUPS = 128


def tallies(queries: Path, metric: str) -> dict[str, dict[str, Any]]:
    """By part. Empty if the metric has no value for each query."""
    table = pl.read_parquet(queries, glob=False)
    if metric not in table.columns:
        return {}
    found = {}
    for (part,), rows in table.select("part", "user", metric).group_by("part"):
        # Not Polars' hash, which may change with its version.
        groups = np.array([zlib.crc32(user.encode()) % GROUPS for user in rows["user"]])
        found[part] = {
            "metric": metric,
            "queries": np.bincount(groups, minlength=GROUPS).tolist(),
            "sums": np.bincount(groups, rows[metric].to_numpy(), GROUPS).round(6).tolist(),
        }
    return found
