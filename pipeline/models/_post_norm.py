"""The parts of blocks that normalise after each residual sum."""

from torch import Tensor, nn
from torch.nn.functional import gelu

from pipeline.training.layers import Dropout, Norm


class AddNorm(nn.Module):
    def __init__(self, dim: int, dropout: float | None) -> None:
        super().__init__()
        self.dropout, self.norm = Dropout(dropout or 0), Norm(dim)

    def forward(self, states: Tensor, change: Tensor) -> Tensor:
        return self.norm(states + self.dropout(change))


class FeedForward(nn.Module):
    """With its own residual sum and norm."""

    def __init__(self, dim: int, dropout: float | None, expansion: int = 4) -> None:
        super().__init__()
        self.expand = nn.Linear(dim, expansion * dim)
        self.contract = nn.Linear(expansion * dim, dim)
        self.add_norm = AddNorm(dim, dropout)

    def forward(self, states: Tensor) -> Tensor:
        return self.add_norm(states, self.contract(gelu(self.expand(states))))
