"""What MLflow calls: histories in the source's ids in, lists out."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from pipeline.data.ranking import NO_ITEM
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.metrics import MAX_CUTOFF
from pipeline.recommender.answering import Recommender
from pipeline.recommender.cells import as_sent, plain, text
from pipeline.recommender.histories import column_names, log_of, next_of
from pipeline.training.cards import unusable_card

_DEVICES = ("auto", "cpu", "cuda")
_COLUMNS = pd.Index(["user", "items"])


def wanted_device() -> str:
    """Not through `Settings`, which needs a library that a served model does without."""
    wanted = os.environ.get("SEQBENCH_DEVICE") or "auto"
    if wanted not in _DEVICES:
        raise SeqbenchError(f"SEQBENCH_DEVICE: {unknown_name('device', wanted, _DEVICES)}")
    if wanted == "auto" and (fault := unusable_card()):
        # A service that answers slowly is better than none.
        warnings.warn(f"{fault}. The model answers on the CPU", stacklevel=2)
        return "cpu"
    return wanted


class Endpoint:
    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """One row a history: `items`, oldest first, and optionally `user` and other columns."""
        length = (params or {}).get("k", self._recommender.length)
        if not 1 <= length <= MAX_CUTOFF:
            raise SeqbenchError(f"k must be from 1 to {MAX_CUTOFF}, not {length}")
        rows = _rows(model_input, column_names(self._recommender.task))
        users = [as_sent(row.get("user")) for row in rows]
        lists = self._lists(users, rows, length) if rows else []
        index = model_input.index if isinstance(model_input, pd.DataFrame) else None
        # Object columns, or one missing user would turn the others' whole numbers into floats.
        cells = np.stack([np.fromiter(column, object) for column in (users, lists)], 1)
        return pd.DataFrame(cells, index, _COLUMNS.view(), dtype=object)

    def _lists(self, users: list[Any], rows: list[dict[str, Any]], length: int) -> list[list[str]]:
        items, log = log_of(rows, self._recommender.item_numbers, self._recommender.task)
        ranking = self._recommender.answer(list(map(text, users)), items, log, next_of(log), length)
        ids = self._recommender.items.to_numpy()
        return [ids[row[row != NO_ITEM]].tolist() for row in ranking.lists]


def _rows(model_input: Any, names: tuple[str, ...]) -> list[dict[str, Any]]:
    """From a frame, from rows, or from a row or columns as MLflow's server gives them."""
    if isinstance(model_input, pd.DataFrame):
        rows = model_input.to_dict("records")
    elif hasattr(model_input, "to_dicts"):
        rows = model_input.to_dicts()
    elif isinstance(model_input, Mapping):
        rows = _rows_of_columns({name: plain(cells) for name, cells in model_input.items()})
    else:
        rows = list(model_input)
    for row in rows:
        if not isinstance(row, Mapping):
            raise SeqbenchError('each row must name its columns, as in {"items": ["a", "b"]}')
        for column in row:
            if column not in names:
                raise SeqbenchError(unknown_name("column", str(column), names))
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
