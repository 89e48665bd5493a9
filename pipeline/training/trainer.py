"""One stage of a model, with its optimiser and running average, trained an epoch at a time."""

import copy
import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.training import pulse
from pipeline.training.device import has_bfloat16
from pipeline.training.events import Events
from pipeline.training.graphs import Graphed
from pipeline.training.kernels.heap import reuse_freed_memory
from pipeline.training.model import DivergedError, TrainedModel, lay_out_weights
from pipeline.training.muon import Muon, hidden_matrices
from pipeline.training.optimizer import Optimizer, weights_of
from pipeline.training.randomness import seed_all
from pipeline.training.stages import Stage
from pipeline.training.tensors import Tensors, load_weights, prefixed, set_buffer, under
from pipeline.training.terms import Loss, Terms

_STEPS_BETWEEN_AVERAGES = 8
_MUON_GAIN = 1.5  # Its rate, over Adam's.


class Trainer:
    def __init__(
        self,
        model: TrainedModel,
        events: Events,
        seed: int,
        stage: Stage | None = None,
        rate_share: float = 1.0,
    ) -> None:
        """Begins the stage, by default the model's last. `finish` thaws what it froze."""
        settings, device = model.settings, events.device
        reuse_freed_memory()
        self.model, self.events, self.seed = model, events, seed
        self.stage = stage = stage or model.training_stages()[-1]
        self._rate_share = rate_share
        self.terms: dict[str, float] = {}  # The latest epoch's means, if the loss names any.
        if stage.begin:
            self._reseed(0)
            with torch.no_grad():
                stage.begin(events)
        averages = settings.average_epochs and stage.epochs is None
        # The model to evaluate and keep: the running average, if there is one.
        self.result = _with_own_parameters(model) if averages else model
        # Again, as `fit` may have replaced a weight, and a copied GRU's are not in one block.
        lay_out_weights(model)
        lay_out_weights(self.result)
        self._frozen = [weight for weight in stage.frozen_weights() if weight.requires_grad]
        for weight in self._frozen:
            weight.requires_grad_(False)
        self._optimizer = _optimizer(model, stage, device.type == "cuda" and settings.cuda_graphs)
        self._sums = Terms()
        narrow = settings.precision == "auto" and has_bfloat16(device)
        # Not a method: a trainer that held itself would outlive its fit, graphs and all.
        step = partial(_step, stage.loss or model.loss, events, self._optimizer, self._sums, narrow)
        self._run: Callable[[Tensor], None] = Graphed(step) if self._optimizer.capturable else step

    def train_epoch(self, number: int, last: int | None = None) -> float:
        """Runs the stage's epoch `number`, from 1, and returns its mean loss. Bars show `last`."""
        model, stage, settings = self.model, self.stage, self.model.settings
        self._reseed(number)
        model.train()
        model.epoch_number = number
        batch_size = settings.batch_size_for(self.events.nowhere)
        epoch = (stage.epoch or model.epoch)(self.events, batch_size)
        if not epoch.steps:
            raise NotEnoughDataError("no user has two training events to learn an order from")
        schedule, epochs = stage.schedule or model.rate_schedule, stage.epochs or settings.epochs
        averaged_at = 0
        for step, batch in enumerate(epoch.batches, 1):
            elapsed = number - 1 + step / epoch.steps
            done = (elapsed - 0.5 / epoch.steps) / epochs
            self._optimizer.scale_rates(self._rate_share * schedule(done))
            self._run(batch)
            pulse.beat("epoch", elapsed, last or epochs)
            if self.result is not model and (
                step % _STEPS_BETWEEN_AVERAGES == 0 or step == epoch.steps
            ):
                # Early on the memory is shorter, or the random start would linger.
                memory = min(settings.average_epochs, elapsed / 4)
                self._average(min(1.0, (step - averaged_at) / epoch.steps / memory))
                averaged_at = step
        for name, buffer in model.named_buffers(remove_duplicate=False):
            set_buffer(self.result, name, buffer)  # The epoch may have replaced it.
        means = self._sums.means(epoch.steps)
        self.terms = {name: mean for name, mean in means.items() if name}
        if not math.isfinite(loss := sum(means.values())):
            broken = ", ".join(name for name, mean in self.terms.items() if not math.isfinite(mean))
            what = f"the loss ({broken})" if broken else "the loss"
            when = f"epoch {number}" + (f" of '{stage.name}'" if stage.epochs else "")
            raise DivergedError(f"{what} became NaN in {when}; lower the learning_rate")
        return loss

    def finish(self) -> None:
        for weight in self._frozen:
            weight.requires_grad_(True)

    def _reseed(self, epoch: int) -> None:
        """By epoch, so a resumed run draws what an unbroken one would."""
        earlier = self.stage.name.encode() if self.stage.epochs else b""
        seed = np.random.SeedSequence([self.seed, epoch, *earlier]).generate_state(1)[0]
        seed_all(int(seed), self.events.device)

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


def _optimizer(model: TrainedModel, stage: Stage, capturable: bool) -> Optimizer:
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if not weights:
        raise SeqbenchError(f"{type(model).__name__} has no weight to train in '{stage.name}'")
    rate = stage.learning_rate or model.settings.learning_rate
    own = (stage.optimizers or model.make_optimizers)(weights, rate)
    settings = model.settings.model_copy(update={"learning_rate": rate})
    listed = [own] if isinstance(own, torch.optim.Optimizer) else list(own)
    if settings.muon:
        free = set(weights.values()).difference(*map(weights_of, listed))
        if matrices := [one for one in hidden_matrices(model) if one in free]:
            listed.append(Muon(matrices, rate * _MUON_GAIN, settings.weight_decay))
    # Adam gets the frozen ones too, as a model may thaw them in its own time.
    return Optimizer(model.parameters(), settings, listed, capturable)


def _step(
    loss_of: Callable[[Events, Tensor], Loss],
    events: Events,
    optimizer: Optimizer,
    sums: Terms,
    narrow: bool,
    batch: Tensor,
) -> None:
    with torch.autocast(batch.device.type, torch.bfloat16, narrow, cache_enabled=False):
        loss = loss_of(events, batch)
    sums.add(loss).backward()
    optimizer.step()
