"""The contrastive loss between two views of a batch."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from pipeline.errors import SeqbenchError
from pipeline.training.events import steps
from pipeline.training.precision import as_given

# Rows meet only this many others, as memory would otherwise follow the square of the batch.
_ROWS_AT_ONCE = 512


def contrastive_loss(
    one: Tensor,
    other: Tensor,
    temperature: float = 0.2,
    groups: Tensor | None = None,
    cosine: bool = True,
) -> Tensor:
    """InfoNCE: each row of rows x dim must pick out its other view among both views of all rows.

    Rows that are equal in `groups`, such as those of one user, are not each other's negatives.
    """
    if one.dim() != 2 or one.shape != other.shape:
        raise SeqbenchError(
            f"contrastive_loss takes two tensors of rows x dim, not {tuple(one.shape)} and "
            f"{tuple(other.shape)}; batch.at_end(states) gives each row's last state"
        )
    labels = steps(len(one), one) if groups is None else groups
    parts = -(-len(one) // _ROWS_AT_ONCE)
    with as_given(one):
        views = [normalize(view.float()) if cosine else view.float() for view in (one, other)]
        blocks = zip(*(whole.chunk(parts) for whole in (*views, labels)), strict=True)
        sums = [_summed(first, second, own, temperature) for first, second, own in blocks]
    return torch.stack(sums).sum() / (2 * len(one))


def _summed(one: Tensor, other: Tensor, labels: Tensor, temperature: float) -> Tensor:
    both, labels = torch.cat([one, other]), labels.repeat(2)
    places = steps(len(both), both)
    partners = places.roll(len(one))
    left_out = (labels[:, None] == labels) & (partners[:, None] != places)
    logits = (both / temperature @ both.T).masked_fill(left_out, -torch.inf)
    return cross_entropy(logits, partners, reduction="sum")
