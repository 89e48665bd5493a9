"""A model's own optimisers, and torch's fused Adam for all other weights, stepped as one."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from pipeline.errors import SeqbenchError
from pipeline.training.settings import TrainingSettings
from pipeline.training.tensors import Tensors, as_tensors, from_tensors


class Optimizer:
    def __init__(
        self,
        weights: Iterable[Tensor],
        settings: TrainingSettings,
        own: Sequence[torch.optim.Optimizer] = (),
        capturable: bool = False,
    ) -> None:
        """The weights must be contiguous. A step that a CUDA graph replays is `capturable`."""
        taken = [weight for one in own for weight in weights_of(one)]
        if len(distinct := set(taken)) < len(taken):
            raise SeqbenchError("`make_optimizers` gave the same weight to two optimisers")
        rest = [weight for weight in weights if weight not in distinct]
        self._all = [*own, _adam(rest, settings)] if rest else list(own)
        dense = [one for one in self._all if not isinstance(one, torch.optim.SparseAdam)]
        self._dense_weights = [weight for one in dense for weight in weights_of(one)]
        self._dense_gradients: dict[Tensor, Tensor] = {}
        groups = [group for one in self._all for group in one.param_groups]
        self._full_rates, self._share = [float(group["lr"]) for group in groups], 1.0
        # A graph would keep the first rate of an optimiser that has no such mode.
        self.capturable = capturable and all("capturable" in group for group in groups)
        for group, rate in zip(groups, self._full_rates, strict=True):
            if self.capturable:
                group["capturable"] = True
            if self.capturable or group.get("fused"):
                # A tensor, so that a captured graph sees it change.
                group["lr"] = torch.tensor(rate, device=group["params"][0].device)

    def scale_rates(self, share: float) -> None:
        """To this share of those that the optimisers were made with."""
        if share == self._share:
            return
        self._share = share
        groups = (group for one in self._all for group in one.param_groups)
        for group, rate in zip(groups, self._full_rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate * share)
            else:
                group["lr"] = rate * share

    def step(self) -> None:
        """Uses up the gradients. A weight that has none stays as it is."""
        for weight in self._dense_weights:
            if weight.grad is not None and weight.grad.is_sparse:
                # Adam takes no sparse gradient, and a large table is costly to allocate anew.
                if weight not in self._dense_gradients:
                    self._dense_gradients[weight] = torch.empty_like(weight)
                weight.grad = self._dense_gradients[weight].zero_().add_(weight.grad)
        for one in self._all:
            one.step()
            one.zero_grad()

    def state(self) -> Tensors:
        return as_tensors([one.state_dict() for one in self._all])

    def restore(self, tensors: Tensors) -> None:
        """Only before the first step, as it replaces the tensors that a graph would point to."""
        copies = {name: tensor.clone() for name, tensor in tensors.items()}
        for one, saved in zip(self._all, from_tensors(copies), strict=True):
            # These follow the schedule and the device, which may be another by now.
            for group, now in zip(saved["param_groups"], one.param_groups, strict=True):
                group |= {key: now[key] for key in ("lr", "capturable") if key in now}
            one.load_state_dict(saved)


def weights_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _adam(weights: list[Tensor], settings: TrainingSettings) -> torch.optim.Adam:
    decoupled = settings.decay == "decoupled"
    by_decay: dict[float, list[Tensor]] = {}
    for weight in weights:
        # Decoupled decay would pull gains and biases towards zero for no gain.
        decay = 0.0 if decoupled and weight.dim() <= 1 else settings.weight_decay
        by_decay.setdefault(decay, []).append(weight)
    return torch.optim.Adam(
        [{"params": some, "weight_decay": decay} for decay, some in by_decay.items()],
        lr=settings.learning_rate,
        decoupled_weight_decay=decoupled,
        fused=True,
    )
