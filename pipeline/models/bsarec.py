"""Attention beside a filter that rescales the high frequencies (Shin et al., AAAI 2024).

Departures: the paper's low-pass filter is circular, so a step reads later ones. Ours has the same
spectrum and reads only earlier steps, so every step can be a target.
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from pipeline.models import (
    AddNorm,
    Attention,
    BaselineSettings,
    Between,
    FeedForward,
    Weight,
    causal_filter,
)
from pipeline.models.sasrec import Sasrec


class BsarecSettings(BaselineSettings):
    weight_decay: NonNegativeFloat = 0.4
    filter_weight: Weight = 0.7  # The paper's alpha.
    low_frequencies: PositiveInt = 3  # With the constant one. The authors' c is twice this less 1.


class BsarecBlock(nn.Module):
    def __init__(self, settings: BsarecSettings, length: int) -> None:
        super().__init__()
        dim, dropout, self.filter_weight = settings.dim, settings.dropout, settings.filter_weight
        passed = torch.arange(length // 2 + 1) < settings.low_frequencies
        kernel = torch.fft.irfft(passed.float(), length) if length > 1 else passed.float()
        self.low_pass = nn.Buffer(kernel[:, None], persistent=False)
        self.root_of_gain = nn.Parameter(torch.randn(dim))
        self.attention = Attention(dim, settings.heads)
        self.after_filter, self.after_attention = AddNorm(dim, dropout), AddNorm(dim, dropout)
        self.feed_forward = FeedForward(dim, dropout)

    def filtered(self, states: Tensor) -> Tensor:
        low = causal_filter(states, self.low_pass)
        return low + self.root_of_gain.square() * (states - low)

    def forward(self, states: Tensor) -> Tensor:
        filtered = self.after_filter(states, self.filtered(states))
        attended = self.after_attention(states, self.attention(states))
        return self.feed_forward(attended.lerp(filtered, self.filter_weight))


class Bsarec(Sasrec):
    Settings = BsarecSettings
    search_space = Sasrec.search_space | {
        "filter_weight": Between(0.1, 0.9),
        "low_frequencies": (1, 2, 3, 5),
    }

    def make_block(self, settings: BsarecSettings) -> nn.Module:
        return BsarecBlock(settings, self.max_length)
