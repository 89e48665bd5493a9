"""`sasrec` with LiGR's gated blocks and a sampled softmax (Tikhonovich et al., RecSys 2025).

Departures: a batch shares its negatives, which are drawn and corrected as for every model here; no
dropout on the attention weights or inside the feed-forward layer.
"""

from torch import Tensor, nn
from torch.nn.functional import silu

from pipeline.models import Attention, BaselineSettings, Dropout, LossName, Norm
from pipeline.models.sasrec import Sasrec

_EXPANSION = 4


class EsasrecSettings(BaselineSettings):
    loss: LossName = "sampled-softmax"


class LigrBlock(nn.Module):
    """Pre-norm attention and SwiGLU. The state itself gates what each adds to it."""

    def __init__(self, settings: BaselineSettings) -> None:
        super().__init__()
        dim = settings.dim
        self.attention_norm, self.forward_norm = Norm(dim), Norm(dim)
        self.attention_gate, self.forward_gate = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.attention = Attention(dim, settings.heads)
        self.expand = nn.Linear(dim, 2 * _EXPANSION * dim, bias=False)
        self.contract = nn.Linear(_EXPANSION * dim, dim, bias=False)
        self.dropout = Dropout(settings.dropout or 0)

    def forward(self, states: Tensor) -> Tensor:
        attended = self.attention(self.attention_norm(states))
        states = states + self.attention_gate(states).sigmoid() * self.dropout(attended)
        switches, values = self.expand(self.forward_norm(states)).chunk(2, -1)
        change = self.contract(silu(switches) * values)
        return states + self.forward_gate(states).sigmoid() * self.dropout(change)


class Esasrec(Sasrec):
    Settings = EsasrecSettings

    def make_block(self, settings: BaselineSettings) -> nn.Module:
        return LigrBlock(settings)
