"""What MLflow calls: histories in the source's ids in, lists out."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from pipeline.data.ranking import NO_ITEM
from pipeline.data.split import NO_GAP, Array, Log, Queries, offsets_of
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.metrics import MAX_CUTOFF
from pipeline.recommender.answering import Recommender

_COLUMNS = ("user", "items", "times")
_DEVICES = ("auto", "cpu", "cuda")
_EXACT_FLOATS = 2**53


def wanted_device() -> str:
    """Not through `Settings`, which needs a library that a served model does without."""
    wanted = os.environ.get("SEQBENCH_DEVICE") or "auto"
    if wanted not in _DEVICES:
        raise SeqbenchError(f"SEQBENCH_DEVICE: {unknown_name('device', wanted, _DEVICES)}")
    return wanted


class Endpoint:
    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """One row a history: `items`, oldest first, and optionally `user` and `times`."""
        length = (params or {}).get("k", self._recommender.length)
        if not 1 <= length <= MAX_CUTOFF:
            raise SeqbenchError(f"k must be from 1 to {MAX_CUTOFF}, not {length}")
        rows = _rows(model_input)
        users = [_as_sent(row.get("user")) for row in rows]
        lists = self._lists(users, rows, length) if rows else []
        index = model_input.index if isinstance(model_input, pd.DataFrame) else None
        # Object columns, or one missing user would turn the others' whole numbers into floats.
        return pd.DataFrame({"user": users, "items": lists}, index, dtype=object)

    def _lists(self, users: list[Any], rows: list[dict[str, Any]], length: int) -> list[list[str]]:
        known = self._recommender.items
        histories = [_history(row["items"], row.get("times"), known) for row in rows]
        items = [item for ids, _ in histories for item in ids]
        lengths = np.array([len(ids) for ids, _ in histories])
        gaps = np.concatenate([gaps for _, gaps in histories])
        log = Log(np.arange(len(items)), gaps, offsets_of(lengths))
        no_targets = offsets_of(np.zeros_like(lengths)), np.zeros(0, np.int32)
        queries = Queries(np.arange(len(lengths)), lengths, *no_targets)
        ranking = self._recommender.answer(list(map(_text, users)), items, log, queries, length)
        ids = known.to_numpy()
        return [ids[row[row != NO_ITEM]].tolist() for row in ranking.lists]


def _rows(model_input: Any) -> list[dict[str, Any]]:
    """From a frame, from rows, or from a row or columns as MLflow's server gives them."""
    if isinstance(model_input, pd.DataFrame):
        rows = model_input.to_dict("records")
    elif hasattr(model_input, "to_dicts"):
        rows = model_input.to_dicts()
    elif isinstance(model_input, Mapping):
        rows = _rows_of_columns({name: _plain(cells) for name, cells in model_input.items()})
    else:
        rows = list(model_input)
    for row in rows:
        if not isinstance(row, Mapping):
            raise SeqbenchError('each row must name its columns, as in {"items": ["a", "b"]}')
        for column in row:
            if column not in _COLUMNS:
                raise SeqbenchError(unknown_name("column", str(column), _COLUMNS))
        if "items" not in row:
            raise SeqbenchError("each row needs `items`: its history's ids, oldest first")
    return rows


def _rows_of_columns(columns: dict[str, Any]) -> list[dict[str, Any]]:
    histories = columns.get("items", ())
    if not is_list_like(histories) or not any(map(is_list_like, histories)):
        return [columns]  # A single row.
    count = len(histories)
    columns = {
        name: cells if is_list_like(cells) else [cells] * count for name, cells in columns.items()
    }
    if any(len(cells) != count for cells in columns.values()):
        raise SeqbenchError("the input's columns differ in length; give null for a missing value")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _history(ids: Any, times: Any, known: pd.Index) -> tuple[list[str | None], Array]:
    """The known items' ids, and the seconds before each."""
    if not is_list_like(ids):
        raise SeqbenchError(f"each row's `items` must be a list of ids, not {_plain(ids)!r}")
    items = [_text(_as_sent(id_)) for id_ in ids]
    kept = [place for place, item in enumerate(items) if item in known]
    gaps = np.full(len(kept), NO_GAP, np.float32)
    if is_list_like(times):
        if len(times) != len(items):
            raise SeqbenchError(f"a row has {len(items)} `items` and {len(times)} `times`")
        seconds = np.diff(_instants(times)[kept]) / np.timedelta64(1, "s")
        if (seconds < 0).any():
            raise SeqbenchError("a row's `times` go backwards; put its oldest event first")
        gaps[1:] = np.nan_to_num(seconds, nan=NO_GAP)
    return [items[place] for place in kept], gaps


def _plain(value: Any) -> Any:
    """MLflow's server wraps each value in an array."""
    wrapped = isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "M"
    return value.tolist() if wrapped else value


def _as_sent(id_: Any) -> Any:
    """Beside a missing value, pandas has turned 7 into 7.0 and null into NaN."""
    id_ = _plain(id_)
    if is_list_like(id_):
        raise SeqbenchError(f"an id must be text or a number, not {id_!r}")
    if isinstance(id_, float) and id_.is_integer():
        if abs(id_) >= _EXACT_FLOATS:
            raise SeqbenchError(f"the id {id_:.0f} has lost digits as a float; send ids as text")
        return int(id_)
    return None if pd.isna(id_) else id_


def _text(id_: Any) -> str | None:
    return None if id_ is None else str(id_)


def _instants(times: Any) -> Array:
    """From Unix seconds, ISO text or datetimes."""
    values = pd.Index([np.nan if time is None else _plain(time) for time in times])
    how = {"unit": "s"} if is_numeric_dtype(values) else {"format": "ISO8601"}
    return pd.to_datetime(values, utc=True, **how).tz_localize(None).to_numpy()
