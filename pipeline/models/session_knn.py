"""The items of the past sessions that are most like the latest events.

STAN (Garg et al., SIGIR 2019), as the session-rec framework has it: a cosine in which later events
weigh more, and a neighbour's items count by their distance from the last one that it shares.
Departures: the query is the latest `window` events, also of earlier sessions; each of its items
leads to its `sample` latest sessions; only items within `reach` count; and a session weighs
1 / (1 + age / half-life), with its age counted from the latest fitted event. Without sessions, a
user's history is one.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from pipeline.config import Weight
from pipeline.models import Between, Config, Events, History, Model, Task
from pipeline.models._neighbours import TIE_BREAK
from pipeline.models._recency import (
    days_before_end,
    fading_by_query,
    popularity_half_life,
    recent_shares,
    weighted_items,
)
from pipeline.models._sparse import Cells, SparseTable, blocks_of
from pipeline.training.events import spans, steps

_LONGER_LIFE = 4  # What goes together changes more slowly than what is popular.


class SessionKnnSettings(Config):
    neighbours: PositiveInt = 300
    sample: PositiveInt = 1000
    window: PositiveInt = 50
    fade: Weight = 0.55
    reach: PositiveInt = 10
    distance_fade: Weight = 0.65
    half_life_days: PositiveFloat | None = None


class SessionKnn(Model):
    Settings = SessionKnnSettings
    settings: SessionKnnSettings
    search_space = {
        "neighbours": (50, 100, 300, 1000),
        "sample": (100, 300, 1000, 3000),
        "fade": Between(0.2, 1.0),
        "distance_fade": Between(0.4, 1.0),
        "half_life_days": Between(1, 1000, log=True),
    }

    def __init__(self, settings: SessionKnnSettings, task: Task) -> None:
        super().__init__(settings, task)
        # Each value is the session's freshness over the root of its number of items.
        self.positions_of_item = SparseTable()
        # The sessions' first positions; each position's session; and its target, once a session.
        self.bounds: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.int64))
        self.sessions: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.int32))
        self.targets: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.int32))
        self.popularity = nn.Buffer(torch.zeros(task.items))

    def fit(self, events: Events) -> None:
        starts = torch.zeros_like(events.items, dtype=torch.bool)
        starts |= events.columns.get("session_starts", False)
        starts[events.offsets] = True
        sessions, self.bounds = starts.cumsum(0) - 1, starts.nonzero()[:, 0]
        self.sessions = sessions.int()
        last = _last_in_session(events.targets, sessions)
        self.targets = torch.full_like(self.sessions, self.task.items)
        self.targets[last] = events.targets[last].int()

        last = _last_in_session(events.items[:-1], sessions[:-1]).flip(0)  # Of equals, the later.
        half_life = popularity_half_life(events)
        ages = days_before_end(events)[self.bounds[sessions[last] + 1] - 1]
        freshness = 1 / (1 + ages / (self.settings.half_life_days or half_life * _LONGER_LIFE))
        sizes = torch.bincount(sessions[last])[sessions[last]]
        cells = Cells(events.items[last], last, freshness / sizes.sqrt())
        latest = cells._replace(values=1 / (1 + ages)).strongest(self.settings.sample)
        self.positions_of_item.fill(self.task.items, [cells.take(latest)])
        self.popularity.copy_(recent_shares(events, half_life) * TIE_BREAK)

    def score(self, history: History) -> Tensor:
        settings, scores = self.settings, self.popularity.repeat(len(history), 1)
        says = fading_by_query(settings.fade, settings.window, self.task, scores)
        latest = history.last(len(says)).flip(1)
        each = len(says) * settings.sample + settings.neighbours * 2 * settings.reach
        for block in blocks_of(torch.full((len(history),), each)):
            events = weighted_items(latest[block], says, self.task.items)
            query, places = events.merged()
            # An item weighs as its latest event does.
            query.values.scatter_reduce_(0, places, events.values, "amax", include_self=False)
            self._around(self._nearest(query)).add_to(scores[block])
        return scores

    def _nearest(self, query: Cells) -> Cells:
        """(row, the position of a neighbour's last shared item, its similarity)."""
        shared = self.positions_of_item.spread(query)
        similar, places = shared._replace(columns=self.sessions[shared.columns].long()).merged()
        anchors = torch.zeros_like(similar.rows).scatter_reduce_(0, places, shared.columns, "amax")
        return similar._replace(columns=anchors).take(similar.strongest(self.settings.neighbours))

    def _around(self, nearest: Cells) -> Cells:
        reach, sessions = self.settings.reach, self.sessions[nearest.columns]
        begins = self.bounds[sessions].maximum(nearest.columns - reach)
        ends = self.bounds[sessions + 1].minimum(nearest.columns + reach + 1)
        owners, positions = spans(begins, ends)
        around = nearest.take(owners)
        fades = self.settings.distance_fade ** steps(reach + 1, begins).float()
        weights = around.values * fades.index_select(0, (positions - around.columns).abs())
        cells = Cells(around.rows, self.targets.index_select(0, positions).long(), weights)
        return cells.where(cells.columns < self.task.items)


def _last_in_session(items: Tensor, sessions: Tensor) -> Tensor:
    """The positions after which the session does not have the item again, by session."""
    pairs, positions = (sessions << 32 | items).sort(stable=True)
    return positions[pairs.diff(append=pairs.new_tensor([-1])) != 0]
