"""One model with its optimiser and running average, trained an epoch at a time."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.training.device import has_bfloat16
from pipeline.training.events import Events
from pipeline.training.graphs import Graphed
from pipeline.training.kernels.heap import reuse_freed_memory
from pipeline.training.model import DivergedError, TrainedModel, lay_out_weights
from pipeline.training.optimizer import Optimizer
from pipeline.training.randomness import seed_all
from pipeline.training.tensors import Tensors, load_weights, prefixed, set_buffer, under

_STEPS_BETWEEN_AVERAGES = 8
_WARM_UP_SHARE = 0.03


class Trainer:
    def __init__(
        self, model: TrainedModel, events: Events, seed: int, start: Tensors | None = None
    ) -> None:
        settings, device = model.settings, events.device
        reuse_freed_memory()
        if start is not None:
            _load_parameters(model, start)
        self.model, self.events, self.seed = model, events, seed
        # The model to evaluate and keep: the running average, if there is one.
        self.result = _with_own_parameters(model) if settings.average_epochs else model
        # Again, as `fit` may have replaced a weight, and a copied GRU's are not in one block.
        lay_out_weights(model)
        lay_out_weights(self.result)
        narrow = settings.precision == "auto" and has_bfloat16(device)
        self._loss_sum = torch.zeros((), device=device)
        graphed = device.type == "cuda" and settings.cuda_graphs
        self._optimizer = Optimizer(model.parameters(), settings, capturable=graphed)
        # Not a method: a trainer that held itself would outlive its fit, graphs and all.
        step = partial(_step, model, events, self._optimizer, self._loss_sum, narrow)
        self._run: Callable[[Tensor], None] = Graphed(step) if graphed else step

    def train_epoch(self, number: int) -> float:
        """Runs epoch `number`, from 1, and returns its mean loss."""
        settings = self.model.settings
        # Seeded by epoch, so a resumed run draws what an unbroken one would.
        seed = np.random.SeedSequence([self.seed, number]).generate_state(1)[0]
        seed_all(int(seed), self.events.device)
        self.model.train()
        self._loss_sum.zero_()
        epoch = self.model.epoch(self.events, settings.batch_size_for(self.events.nowhere))
        if not epoch.steps:
            raise NotEnoughDataError("no user has two training events to learn an order from")
        averaged_at = 0
        for step, batch in enumerate(epoch.batches, 1):
            elapsed = number - 1 + step / epoch.steps
            if settings.schedule == "linear":
                done = (elapsed - 0.5 / epoch.steps) / settings.epochs
                share = min(done / _WARM_UP_SHARE, 1 - done)
                self._optimizer.set_rate(settings.learning_rate * share)
            self._run(batch)
            if settings.average_epochs and (
                step % _STEPS_BETWEEN_AVERAGES == 0 or step == epoch.steps
            ):
                # Early on the memory is shorter, or the random start would linger.
                memory = min(settings.average_epochs, elapsed / 4)
                self._average(min(1.0, (step - averaged_at) / epoch.steps / memory))
                averaged_at = step
        for name, buffer in self.model.named_buffers(remove_duplicate=False):
            set_buffer(self.result, name, buffer)  # The epoch may have replaced it.
        loss = self._loss_sum.item() / epoch.steps
        if not math.isfinite(loss):
            raise DivergedError(f"the loss became NaN in epoch {number}; lower the learning_rate")
        return loss

    @torch.no_grad()
    def _average(self, share: float) -> None:
        average = get_ema_multi_avg_fn(decay=1 - share)
        average(list(self.result.parameters()), list(self.model.parameters()), None)

    def state(self) -> Tensors:
        return (
            prefixed("model", self.model.state_dict())
            | prefixed("result", self.result.state_dict())
            | prefixed("optimizer", self._optimizer.state())
        )

    def restore(self, tensors: Tensors) -> None:
        load_weights(self.model, under("model", tensors))
        load_weights(self.result, under("result", tensors))
        self._optimizer.restore(under("optimizer", tensors))


def _with_own_parameters(model: TrainedModel) -> TrainedModel:
    """A copy that shares the buffers and the task, which are not averaged and may be large."""
    return copy.deepcopy(model, {id(one): one for one in (model.task, *model.buffers())})


@torch.no_grad()
def _load_parameters(model: TrainedModel, weights: Tensors) -> None:
    """Not the buffers: those hold what `fit` has just found in the model's own events."""
    for name, weight in model.named_parameters():
        if name not in weights or weights[name].shape != weight.shape:
            raise SeqbenchError(
                f"the starting weights have no '{name}' of shape {tuple(weight.shape)}, "
                f"which {type(model).__name__} needs"
            )
        weight.copy_(weights[name])


def _step(
    model: TrainedModel,
    events: Events,
    optimizer: Optimizer,
    loss_sum: Tensor,
    narrow: bool,
    batch: Tensor,
) -> None:
    with torch.autocast(batch.device.type, torch.bfloat16, narrow, cache_enabled=False):
        loss = model.loss(events, batch)
    loss.backward()
    optimizer.step()
    loss_sum += loss.detach()
