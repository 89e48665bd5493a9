"""Reads the ids, times and numbers of a request, however they were sent."""

from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from pipeline.data.split import Array
from pipeline.errors import SeqbenchError

_EXACT_FLOATS = 2**53
_MOST_SECONDS = 2**63 // 10**9


def plain(value: Any) -> Any:
    """MLflow's server wraps each value in an array."""
    wrapped = isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "M"
    return value.tolist() if wrapped else value


def as_sent(id_: Any) -> Any:
    """Beside a missing value, pandas has turned 7 into 7.0 and null into NaN."""
    id_ = plain(id_)
    if is_list_like(id_):
        raise SeqbenchError(f"an id must be text or a number, not {id_!r}")
    if isinstance(id_, float) and id_.is_integer():
        if abs(id_) >= _EXACT_FLOATS:
            raise SeqbenchError(f"the id {id_:.0f} has lost digits as a float; send ids as text")
        return int(id_)
    return None if pd.isna(id_) else id_


def text(id_: Any) -> str | None:
    return None if id_ is None else str(id_)


def _all_are(cells: Any, *kinds: type) -> bool:
    """The usual cells are read all at once, as a look at each takes longer than the model."""
    return set(map(type, cells)).issubset(kinds)


def names(cells: Any) -> Array:
    is_plain = _all_are(cells, str, int)
    return np.array([*map(str, cells)] if is_plain else [text(as_sent(c)) for c in cells], object)


def instants(times: Any) -> Array:
    """From Unix seconds, ISO text or datetimes."""
    if _all_are(times, int) and max(map(abs, times), default=0) < _MOST_SECONDS:
        return np.array(times, "datetime64[s]").astype("datetime64[ns]")
    values = pd.Index([np.nan if time is None else plain(time) for time in times])
    how = {"unit": "s"} if is_numeric_dtype(values) else {"format": "ISO8601"}
    return pd.to_datetime(values, utc=True, **how).tz_localize(None).as_unit("ns").to_numpy()


def numbers(cells: Any, column: str) -> Array:
    """NaN for a null."""
    try:
        if _all_are(cells, int, float, NoneType):
            return np.array(cells, float)
        return np.array([np.nan if pd.isna(one) else float(one) for one in map(plain, cells)])
    except (TypeError, ValueError) as error:
        raise SeqbenchError(f"a row's `{column}` must be numbers: {error}") from None
