"""Attention over a session, times its last item (Liu et al., KDD 2018).

Departures: dropout on the items; no sigmoid on the scores, which the authors' code lacks too.
"""

from torch import Tensor, nn

from pipeline.models import History, SessionModel, SessionSettings, Task


class Stamp(SessionModel):
    def __init__(self, settings: SessionSettings, task: Task) -> None:
        super().__init__(settings, task)
        dim = settings.dim
        self.from_each = nn.Linear(dim, dim, bias=False)
        self.from_last = nn.Linear(dim, dim, bias=False)
        self.from_mean = nn.Linear(dim, dim)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.general, self.current = nn.Linear(dim, dim), nn.Linear(dim, dim)

    def last_state(self, history: History, width: int) -> Tensor:
        session = history.latest(width)
        items = self.dropout(self.items(session.items)) * session.real[..., None]
        last, mean = session.at_end(items), items.sum(1) / session.lengths.clamp(min=1)[:, None]
        context = (self.from_last(last) + self.from_mean(mean))[:, None]
        weights = self.attention((self.from_each(items) + context).sigmoid())
        return self.general((weights * items).sum(1)).tanh() * self.current(last).tanh()
