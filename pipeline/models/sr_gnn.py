"""A gated network over the graph of a session's items (Wu et al., AAAI 2019).

Departures: dropout on the items and on the session's vector. An edge that repeats weighs more, as
in the paper; the authors' code counts it once.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.models import History, Sequences, SessionModel, SessionSettings, Task


class SrGnnSettings(SessionSettings):
    layers: PositiveInt = 1  # Rounds of messages, which share their weights.


def session_graph(session: Sequences) -> tuple[Tensor, Tensor]:
    """Rows x steps x steps, twice: each step's shares of its item's edges in, and of those out.

    The steps of one item have equal rows, so they stay one node and no shape depends on the data.
    """
    same = (session.items[:, :, None] == session.items[:, None]) & session.real[:, None]
    before, after = pad(same[..., 1:], (0, 1)), pad(same[..., :-1], (1, 0)) & session.real[:, None]
    into, out = (edges / edges.sum(2, keepdim=True).clamp(min=1) for edges in (before, after))
    return into, out


class SrGnn(SessionModel):
    Settings = SrGnnSettings
    settings: SrGnnSettings

    def __init__(self, settings: SrGnnSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim = settings.dim
        self.messages = nn.Linear(dim, 2 * dim)
        self.from_messages, self.from_node = nn.Linear(2 * dim, 3 * dim), nn.Linear(dim, 3 * dim)
        self.from_last, self.from_each = nn.Linear(dim, dim), nn.Linear(dim, dim, bias=False)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.hybrid = nn.Linear(2 * dim, dim, bias=False)

    def nodes(self, session: Sequences) -> Tensor:
        graph, nodes = session_graph(session), self.dropout(self.items(session.items))
        for _ in range(self.settings.layers):
            sent = zip(graph, self.messages(nodes).chunk(2, -1), strict=True)
            heard = self.from_messages(torch.cat([edges @ one for edges, one in sent], -1))
            (reset, keep, new), own = heard.chunk(3, -1), self.from_node(nodes).chunk(3, -1)
            new = (new + (reset + own[0]).sigmoid() * own[2]).tanh()
            nodes = new + (keep + own[1]).sigmoid() * (nodes - new)
        return nodes

    def last_state(self, history: History, width: int) -> Tensor:
        session = history.latest(width)
        nodes = self.nodes(session) * session.real[..., None]
        last = session.at_end(nodes)
        weights = self.attention((self.from_last(last)[:, None] + self.from_each(nodes)).sigmoid())
        return self.hybrid(self.dropout(torch.cat([last, (weights * nodes).sum(1)], 1)))
