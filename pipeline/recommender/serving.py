"""A result's model outside the pipeline: histories in the source's ids in, lists out.

MLflow loads it through `_load_pyfunc`, from the folder that `tracking.models` packs.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from pipeline.data.ranking import NO_ITEM
from pipeline.data.split import NO_GAP, Array, Log, Queries, Task, offsets_of
from pipeline.definition import plugins
from pipeline.definition.components import load_model
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.metrics import MAX_CUTOFF
from pipeline.training import loop, ranker
from pipeline.training.device import choose_device
from pipeline.training.events import Events, History

_COLUMNS = ("user", "items", "times")


class _Requests(Events):
    """A log with one history a row, where several rows may be the same user's."""

    def __init__(self, log: Log, task: Task, device: torch.device, owners: Array) -> None:
        super().__init__(log, task, device)
        self._row_owners = torch.tensor(owners, device=device)

    def history(self, users: Tensor, ends: Tensor) -> History:
        return replace(super().history(users, ends), users=self._row_owners[users])


class Recommender:
    def __init__(self, folder: Path) -> None:
        self._card = card = json.loads((folder / "recommender.json").read_bytes())
        arrays: dict[str, Any] = safetensors.numpy.load_file(folder / "catalogue.safetensors")
        self._popular = np.argsort(-arrays.pop("item_counts"), kind="stable")
        self._task = Task(**card["task"], **arrays)
        self._users, self._items = pd.Index(card["users"]), pd.Index(card["items"])
        kind, settings = load_model(card["model"], card["settings"], folder / "code")
        weights = safetensors.torch.load_file(folder / "weights.safetensors")
        self._device = choose_device()
        self._model = loop.build(kind, settings, self._task, weights, self._device)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """One row a history: `items`, oldest first, and optionally `user` and `times`.

        Unknown items are left out of a history, and one with none left gets the popular items.
        """
        requests = _as_frame(model_input)
        length = (params or {}).get("k", self._card["length"])
        if not 1 <= length <= MAX_CUTOFF:
            raise SeqbenchError(f"k must be from 1 to {MAX_CUTOFF}, not {length}")
        lists = [self._popular[:length]] * len(requests)
        histories = [
            self._history(*row) for row in zip(requests["items"], requests["times"], strict=True)
        ]
        if rows := [row for row, (items, _) in enumerate(histories) if len(items)]:
            owners = _indexes(self._users, requests["user"].iloc[rows].tolist())
            owners[owners < 0] = self._task.users
            found = self._lists([histories[row] for row in rows], owners, length)
            for row, items in zip(rows, found, strict=True):
                lists[row] = items[items != NO_ITEM]
        ids = self._items.to_numpy()
        return requests[["user"]].assign(items=[ids[items].tolist() for items in lists])

    def _history(self, ids: Any, times: Any) -> tuple[Array, Array]:
        """The known items' indexes, and the seconds before each."""
        if not pd.api.types.is_list_like(ids):
            raise SeqbenchError(f"each row's `items` must be a list of ids, not {ids!r}")
        items = _indexes(self._items, ids)
        known = items >= 0
        gaps = np.full(known.sum(), NO_GAP, np.float32)
        if pd.api.types.is_list_like(times):
            if len(times) != len(items):
                raise SeqbenchError(f"a row has {len(items)} `items` and {len(times)} `times`")
            seconds = np.diff(_instants(times)[known]) / np.timedelta64(1, "s")
            if (seconds < 0).any():
                raise SeqbenchError("a row's `times` go backwards; put its oldest event first")
            gaps[1:] = np.nan_to_num(seconds, nan=NO_GAP)
        return items[known].astype(np.int32), gaps

    def _lists(self, histories: list[tuple[Array, Array]], owners: Array, length: int) -> Array:
        items, gaps = zip(*histories, strict=True)
        lengths = np.array([len(row) for row in items])
        log = Log(np.concatenate(items), np.concatenate(gaps), offsets_of(lengths))
        events = _Requests(log, self._task, self._device, owners)
        no_targets = offsets_of(np.zeros_like(lengths)), np.zeros(0, np.int32)
        queries = Queries(np.arange(len(lengths)), lengths, *no_targets)
        if not (entry := self._card["rerank"]):
            return ranker.rank(self._model, events, queries, length).lists
        reranker = plugins.load("reranker", entry["name"])(**entry["settings"])
        if length > reranker.candidates:
            raise SeqbenchError(f"k is {length}, but {reranker.candidates} items are re-ranked")
        candidates = ranker.rank(self._model, events, queries, reranker.candidates, by_score=True)
        relevance = reranker.relevance(entry["calibration"])
        return reranker.rerank(
            candidates, relevance, self._task.attributes, reranker.relevance_weight, length
        )


def _as_frame(model_input: Any) -> pd.DataFrame:
    """Object columns, or one missing user would turn the others' whole-number ids into floats."""
    records = model_input.to_dicts() if hasattr(model_input, "to_dicts") else model_input
    frame = pd.DataFrame(records, dtype=object)
    for column in frame.columns:
        if column not in _COLUMNS:
            raise SeqbenchError(unknown_name("column", str(column), _COLUMNS))
    if len(frame) and "items" not in frame:
        raise SeqbenchError("the input needs a column `items`: each history's ids, oldest first")
    return frame.assign(**{column: None for column in _COLUMNS if column not in frame})


def _indexes(known: pd.Index, ids: Sequence[Any]) -> Array:
    """-1 for an unknown id. Ids are text, but 7 and 7.0, as pandas may hand it over, mean "7"."""
    return known.get_indexer(
        [
            None if pd.isna(id_) else f"{id_:.17g}" if isinstance(id_, float) else str(id_)
            for id_ in ids
        ]
    )


def _instants(times: Sequence[Any]) -> Array:
    """From Unix seconds, ISO text or datetimes."""
    values = pd.Index(list(times))
    how = {"unit": "s"} if pd.api.types.is_numeric_dtype(values) else {"format": "ISO8601"}
    return pd.to_datetime(values, utc=True, **how).tz_localize(None).to_numpy()
