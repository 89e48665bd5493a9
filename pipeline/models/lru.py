"""Linear recurrent units, trained by a parallel scan: LRURec (Yue et al., WSDM 2024).

Departures: no bias for each item, and no dropout inside the feed-forward layer.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.models import AddNorm, BaselineSettings, FeedForward, Sequences
from pipeline.models.sasrec import Sasrec

_LEAST_RADIUS, _MOST_RADIUS = 0.8, 0.99  # Of the eigenvalues at the start.


def scan(inputs: Tensor, eigenvalues: Tensor) -> Tensor:
    """h[t] = eigenvalues * h[t - 1] + inputs[t]. Each pass doubles the steps that a sum covers."""
    reach = 1
    while reach < inputs.shape[1]:
        inputs = inputs + pad(inputs[:, :-reach] * eigenvalues, (0, 0, reach, 0))
        eigenvalues, reach = eigenvalues * eigenvalues, 2 * reach
    return inputs


class LruBlock(nn.Module):
    """Complex weights are kept as pairs of real ones."""

    def __init__(self, settings: BaselineSettings) -> None:
        super().__init__()
        dim, units = settings.dim, 2 * settings.dim
        squares = _LEAST_RADIUS**2 + torch.rand(units) * (_MOST_RADIUS**2 - _LEAST_RADIUS**2)
        self.log_decay = nn.Parameter((-squares.log() / 2).log())
        self.log_angle = nn.Parameter(((1 - torch.rand(units)) * math.tau).log())
        self.log_gain = nn.Parameter((1 - squares).log() / 2)
        self.into, self.out = nn.Linear(dim, 2 * units), nn.Linear(2 * units, dim)
        self.add_norm = AddNorm(dim, settings.dropout)
        self.feed_forward = FeedForward(dim, settings.dropout)

    def forward(self, states: Tensor) -> Tensor:
        eigenvalues = torch.polar((-self.log_decay.exp()).exp(), self.log_angle.exp())
        inputs = self.into(states).unflatten(2, (-1, 2)) * self.log_gain.exp()[:, None]
        hidden = torch.view_as_real(scan(torch.view_as_complex(inputs), eigenvalues))
        return self.feed_forward(self.add_norm(states, self.out(hidden.flatten(2))))


class Lru(Sasrec):
    Settings = BaselineSettings

    def make_block(self, settings: BaselineSettings) -> nn.Module:
        return LruBlock(settings)

    def states(self, batch: Sequences) -> Tensor:
        """The recurrence tells the order, so there are no positions."""
        return self.stack(self.event_inputs(self.embed_items(batch.items), batch))
