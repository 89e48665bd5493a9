"""A small network that weighs the signals of each shortlisted item against each other."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu, softplus

from pipeline.training.calibration import CalibratedLayer
from pipeline.training.events import steps

_FOLDS, _HIDDEN = 4, 31
_BATCH, _RATE = 96, 0.02
_LEAST_STEPS, _MOST_STEPS, _PASSES = 100, 1200, 12
# Against the sum of the queries' losses, so that a few queries move the weights only a little.
_PENALTY, _PENALTY_OF_ONE_HIT = 2.0, 3000.0
_LEAST_SAY = 1 / 6  # Of a new window, so that it follows a change.
_LEAST_DEVIATION = 0.05
_QUERIES_MEASURED = 2000


class Lessons(NamedTuple):
    """Queries that each have a target on their shortlist."""

    signals: Tensor  # Rows x places x signals. NaN is a missing one.
    scores: Tensor  # Rows x places.
    gains: Tensor  # Rows x places.
    users: Tensor


class Mixer(CalibratedLayer):
    """Corrects a score from its signals. Until it has learnt, the correction is 0.

    It has a head for each fold of the users, taught by the other folds, and uses their mean.
    """

    def __init__(self, signals: int) -> None:
        super().__init__()
        # Parameters, so that a warm start goes on from them, but no epoch trains them.
        self.mean = nn.Parameter(torch.zeros(signals), False)
        self.deviation = nn.Parameter(torch.ones(signals), False)
        # Each head's first column adds to the score directly.
        self.inner = nn.Parameter(torch.zeros(signals, _FOLDS, 1 + _HIDDEN), False)
        self.offsets = nn.Parameter(torch.zeros(_FOLDS, _HIDDEN), False)
        self.outer = nn.Parameter(torch.zeros(_FOLDS, _HIDDEN), False)
        self.taught_by = nn.Parameter(torch.zeros(()), False)  # So many queries.

    def forward(self, signals: Tensor, users: Tensor) -> Tensor:
        """Rows x places."""
        heads = self._heads(signals, self.inner, self.offsets, self.outer)
        if not self.cross_fits:
            return heads.mean(2)
        return heads.take_along_dim(users[:, None, None] % _FOLDS, 2)[..., 0]

    def learn(self, lessons: Lessons) -> None:
        """What it learnt before, from an earlier window, counts as far as its queries were many."""
        generator, count = torch.Generator().manual_seed(0), len(lessons.users)
        held = self.inner, self.offsets, self.outer
        weights = [one.clone() for one in held]
        if not self.taught_by:
            self._measure(lessons.signals[:: 1 + count // _QUERIES_MEASURED])
            hidden = weights[0][..., 1:]
            hidden.copy_(torch.randn(hidden.shape, generator=generator) / (4 * len(hidden)) ** 0.5)
        say = max(count / float(self.taught_by + count), _LEAST_SAY)
        pull = (_PENALTY + _PENALTY_OF_ONE_HIT / lessons.gains.count_nonzero()) * say / count
        lessons = lessons._replace(gains=lessons.gains / lessons.gains.sum(1).mean())
        rounds = min(max(count * _PASSES // _BATCH, _LEAST_STEPS), _MOST_STEPS)
        batches = torch.randint(count, (rounds, min(_BATCH, count)), generator=generator)
        optimizer = torch.optim.Adam([one.requires_grad_() for one in weights], fused=True)
        for step, rows in enumerate(batches.to(self.mean.device)):
            optimizer.param_groups[0]["lr"] = _RATE * say * (1 - step / rounds)
            with torch.enable_grad():
                loss = self._loss(Lessons(*(part[rows] for part in lessons)), weights)
                (loss + pull * sum(one.square().sum() for one in weights)).backward()
            optimizer.step()
            optimizer.zero_grad()
        for weight, learnt in zip(held, weights, strict=True):
            weight.lerp_(learnt, say)
        self.taught_by.add_(count)

    def _loss(self, lessons: Lessons, weights: list[Tensor]) -> Tensor:
        """A softmax of each target against the items that are none: targets are no rivals."""
        scores = lessons.scores[:, None] + self._heads(lessons.signals, *weights).mT
        gains = lessons.gains[:, None]
        rivals = scores.masked_fill(gains > 0, -1e4).logsumexp(2, keepdim=True)
        teaches = lessons.users[:, None] % _FOLDS != steps(_FOLDS, scores)
        return ((softplus(rivals - scores) * gains).sum(2) * teaches).mean(0).sum()

    def _measure(self, signals: Tensor) -> None:
        signals = signals.float().flatten(0, 1)
        self.mean.copy_(signals.nanmean(0).nan_to_num(0.0))
        variances = (signals - self.mean).square().nanmean(0).nan_to_num(0.0)
        self.deviation.copy_(variances.sqrt().clamp(min=_LEAST_DEVIATION))

    def _heads(self, signals: Tensor, inner: Tensor, offsets: Tensor, outer: Tensor) -> Tensor:
        standard = (signals - self.mean).div_(self.deviation).nan_to_num_(0.0)
        hidden = silu(linear(standard, inner[..., 1:].flatten(1).T, offsets.flatten()))
        return standard @ inner[..., 0] + hidden @ torch.block_diag(*outer).T
