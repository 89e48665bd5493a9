"""Keeps a training's latest state in the store, so that a retry on any worker resumes it."""

import time
from collections.abc import Callable

import safetensors.torch
import torch

from pipeline.store import CHECKPOINT, Store
from pipeline.training.loop import Progress
from pipeline.training.trainer import Tensors


class Checkpoints:
    def __init__(self, store: Store, ref: str, interval: float) -> None:
        self._store, self._interval = store, interval
        self._name = f"{ref}/{CHECKPOINT}"
        self._saved_at = time.monotonic()

    def save_if_due(self, progress: Progress, tensors: Callable[[], Tensors]) -> None:
        if time.monotonic() - self._saved_at < self._interval:
            return
        # One object, so the weights and the progress can never disagree.
        encoded = torch.frombuffer(
            bytearray(progress.model_dump_json().encode()), dtype=torch.uint8
        )
        self._store.write(self._name, safetensors.torch.save(tensors() | {"progress": encoded}))
        self._saved_at = time.monotonic()

    def load(self) -> tuple[Progress, Tensors] | None:
        content = self._store.read(self._name)
        if content is None:
            return None
        tensors = safetensors.torch.load(content)
        return Progress.model_validate_json(tensors.pop("progress").numpy().tobytes()), tensors

    def discard(self) -> None:
        self._store.delete(self._name)
