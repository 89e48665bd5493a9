"""Keeps a training's latest state in the store, so that a retry on any worker resumes it."""

import time
from collections.abc import Callable

import safetensors.torch

from pipeline.progress import say
from pipeline.store.outputs import CHECKPOINT, Store
from pipeline.training.loop import Observer, Progress
from pipeline.training.tensors import Tensors, text_tensor

KEYED = False  # A resumed training ends in the same weights as an unbroken one.

# Is given the progress so far, and the most epochs that its phase and stage will run.
OnEpoch = Callable[[Progress, int], None]


class Checkpoints(Observer):
    def __init__(
        self, store: Store, ref: str, interval: float, on_epoch: OnEpoch = lambda *_: None
    ) -> None:
        self._store, self._interval, self._on_epoch = store, interval, on_epoch
        self._name = f"{ref}/{CHECKPOINT}"
        self._saved_at = time.monotonic()

    def began(self, progress: Progress) -> None:
        """Only where the size has changed what is learnt. MLflow's run always has them."""
        chosen = progress.from_data
        if chosen.get("loss", "softmax") != "softmax" and not progress.curve:
            told = (f"{key} = {chosen[key]}" for key in ("loss", "batch_size") if key in chosen)
            say(f"  for the data's size: {', '.join(told)}")

    def epoch_done(self, progress: Progress, epochs: int, tensors: Callable[[], Tensors]) -> None:
        # First, so that a trial is never resumed past the epoch at which it is to be pruned.
        self._on_epoch(progress, epochs)
        self.save_if_due(progress, tensors)

    def save_if_due(self, progress: Progress, tensors: Callable[[], Tensors]) -> None:
        if time.monotonic() - self._saved_at < self._interval:
            return
        # One object, so the weights and the progress can never disagree.
        encoded = text_tensor(progress.model_dump_json())
        self._store.write_sealed(
            self._name, safetensors.torch.save(tensors() | {"progress": encoded})
        )
        self._saved_at = time.monotonic()

    def checkpoint(self) -> tuple[Progress, Tensors] | None:
        content = self._store.read_sealed(self._name)
        if content is None:
            return None
        tensors = safetensors.torch.load(content)
        progress = Progress.model_validate_json(tensors.pop("progress").numpy().tobytes())
        say(f"  resuming after {len(progress.curve)} epochs")
        return progress, tensors

    def discard(self) -> None:
        self._store.delete(self._name)
