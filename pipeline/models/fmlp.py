"""Learnt filters in the frequency domain, in place of attention (Zhou et al., WWW 2022).

Departures: the paper's filter is circular, so a step reads later ones. Ours has the same spectrum
and reads only earlier steps, so every step can be a target. The loss is a softmax, not pairwise.
"""

import torch
from torch import Tensor, nn

from pipeline.models import AddNorm, BaselineSettings, FeedForward, causal_filter
from pipeline.models.sasrec import Sasrec


class FilterBlock(nn.Module):
    def __init__(self, settings: BaselineSettings, length: int) -> None:
        super().__init__()
        self.length = length
        self.spectrum = nn.Parameter(torch.randn(length // 2 + 1, settings.dim, 2) * 0.02)
        self.add_norm = AddNorm(settings.dim, settings.dropout)
        self.feed_forward = FeedForward(settings.dim, settings.dropout)

    def filtered(self, states: Tensor) -> Tensor:
        kernel = torch.fft.irfft(torch.view_as_complex(self.spectrum), self.length, dim=0)
        return causal_filter(states, kernel)

    def forward(self, states: Tensor) -> Tensor:
        return self.feed_forward(self.add_norm(states, self.filtered(states)))


class Fmlp(Sasrec):
    Settings = BaselineSettings

    def make_block(self, settings: BaselineSettings) -> nn.Module:
        return FilterBlock(settings, self.max_length)
