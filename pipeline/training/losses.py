"""The losses that every embedding model can choose from."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pipeline.training.events import Events
from pipeline.training.kernels.products import row_products
from pipeline.training.kernels.softmax import BLOCK_SIZE, Seen, softmax_loss
from pipeline.training.layers import rows
from pipeline.training.settings import LossName, TrainingSettings

DEFAULT_NEGATIVES = {
    "partial-softmax": 512,
    "sampled-softmax": 1024,
    "bce": 3,
    "gbce": 256,
    "bpr": 3,
}


@dataclass(frozen=True)
class Prediction:
    """A batch of guesses. The score of item i is vectors . table[i] + bias[i]."""

    vectors: Tensor  # rows x steps x dim
    table: Tensor
    bias: Tensor | None
    users: Tensor  # rows
    targets: Tensor  # rows x steps x targets
    weights: Tensor  # Like targets; sums to 1; zero at padding.
    seen: Seen | None = None  # Only the full and the partial softmax heed it.

    def scores(self, items: Tensor) -> Tensor:
        scores = row_products(self.vectors, rows(self.table, items))
        return scores if self.bias is None else scores + rows(self.bias, items)


def full_softmax(guess: Prediction, events: Events, settings: TrainingSettings) -> Tensor:
    return softmax_loss(
        guess.vectors, guess.table, guess.bias, guess.targets, guess.weights, guess.seen
    )


def sampled_softmax(guess: Prediction, events: Events, settings: TrainingSettings) -> Tensor:
    """Each target against negatives that the batch shares, less their log expected counts."""
    count, items = negative_count(settings), events.task.items
    # Half by popularity, where the softmax has its mass; half uniform, so every item is met.
    ordinals = torch.randint(events.target_count, (count // 2,), device=events.device)
    popular = events.items[events.target_at(ordinals)]
    drawn = torch.cat([popular, torch.randint(items, (count - count // 2,), device=events.device)])
    frequencies = events.item_counts[drawn] / events.target_count
    shift = -(frequencies * len(popular) + (count - len(popular)) / items).log()
    rivalry = _over_shared(guess, drawn, shift, lambda logits: logits.logsumexp(-1))
    return (softplus(rivalry - guess.scores(guess.targets)) * guess.weights).sum()


def generalised_bce(guess: Prediction, events: Events, settings: TrainingSettings) -> Tensor:
    """gSASRec's (Petrov and Macdonald, RecSys 2023), with uniform negatives that a batch shares.

    A target weighs less, so that the scores are as sure as they would be against every item.
    """
    items = events.task.items
    count = min(negative_count(settings), rivals := max(items - 1, 1))
    drawn = torch.randint(items, (count,), device=events.device)
    power = 1 - settings.gbce_t * (1 - count / rivals)
    # It changes no order, and spares a model the epochs of learning that every item is unlikely.
    prior = -math.log(rivals)
    negative = _over_shared(guess, drawn, prior, lambda logits: softplus(logits).sum(-1))
    positive = power * softplus(-guess.scores(guess.targets) - prior)
    return ((positive + negative) * guess.weights).sum()


def _over_shared(
    guess: Prediction, drawn: Tensor, shift: Tensor | float, reduce: Callable[[Tensor], Tensor]
) -> Tensor:
    """Like the targets: the shifted scores of the drawn items, reduced block by block."""
    if guess.bias is not None:
        shift = shift + rows(guess.bias, drawn)
    rivals = rows(guess.table, drawn).T

    def reduced(vectors: Tensor, targets: Tensor) -> Tensor:
        logits = (vectors @ rivals).float() + shift
        # A draw of the target itself is no rival: the target's own term is exact.
        return reduce(logits[:, None].masked_fill(targets[..., None] == drawn, -1e4))

    at_once = max(1, BLOCK_SIZE[drawn.device.type] // (len(drawn) * guess.targets.shape[2]))
    blocks = (part.flatten(0, 1).split(at_once) for part in (guess.vectors, guess.targets))
    return torch.cat(list(map(reduced, *blocks))).view_as(guess.targets)


def binary_cross_entropy(guess: Prediction, events: Events, settings: TrainingSettings) -> Tensor:
    """The mean over targets plus `negative_weight` times the mean over negatives."""
    scores, shares = _against_negatives(guess, events, settings)
    negative_weights = shares * (guess.weights.sum(-1, keepdim=True) * settings.negative_weight)
    weights = torch.cat([guess.weights, negative_weights], -1)
    signs = scores.new_ones(scores.shape[-1])
    signs[: guess.targets.shape[-1]].neg_()
    return (softplus(scores * signs) * weights).sum()


def pairwise(guess: Prediction, events: Events, settings: TrainingSettings) -> Tensor:
    scores, shares = _against_negatives(guess, events, settings)
    positive, negative = scores.split([guess.targets.shape[-1], shares.shape[-1]], -1)
    margins = negative[:, :, None] - positive[..., None]
    return (softplus(margins) * shares[:, :, None] * guess.weights[..., None]).sum()


def _against_negatives(
    guess: Prediction, events: Events, settings: TrainingSettings
) -> tuple[Tensor, Tensor]:
    """The targets' scores, then those of new negatives; and each negative's share of its row."""
    batch, steps, _ = guess.targets.shape
    count = negative_count(settings)
    negatives = events.negatives(guess.users, steps * count).view(batch, steps, count)
    scores = guess.scores(torch.cat([guess.targets, negatives], -1))
    return scores, (negatives < events.task.items) / count


def negative_count(settings: TrainingSettings) -> int:
    return settings.negatives or DEFAULT_NEGATIVES[str(settings.loss)]


LOSSES: dict[LossName, Callable[[Prediction, Events, TrainingSettings], Tensor]] = {
    "softmax": full_softmax,
    "partial-softmax": full_softmax,  # Of a prediction that has only a part of the catalogue.
    "sampled-softmax": sampled_softmax,
    "bce": binary_cross_entropy,
    "gbce": generalised_bce,
    "bpr": pairwise,
}
