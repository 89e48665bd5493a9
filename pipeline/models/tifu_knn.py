"""A user's decayed item frequencies, mixed with those of the nearest users.

TIFU-KNN (Hu et al., SIGIR 2020). Departures, which keep it sparse: a neighbour must share an item,
and each item leads only to the `sample` users in whom it weighs most. Also, a user may be their own
neighbour, an item that is twice in a basket counts twice, and groups differ by at most one basket.
Every event helps to find the neighbours, and only targets are recommended.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.config import Weight
from pipeline.data.split import NO_GAP
from pipeline.models import Between, Config, Events, History, Model, Sequences, Task
from pipeline.models._neighbours import TIE_BREAK
from pipeline.models._recency import newest_first, recent_shares, weighted_items
from pipeline.models._sparse import Cells, SparseTable, add_at, joined

_USERS_AT_ONCE = 1024


class TifuKnnSettings(Config):
    neighbours: PositiveInt = 200
    sample: PositiveInt = 1000
    window: PositiveInt = 1000
    groups: PositiveInt = 7
    fade: Weight = 0.9  # For each basket back.
    group_fade: Weight = 0.7
    own_weight: Weight = 0.7


class TifuKnn(Model):
    Settings = TifuKnnSettings
    settings: TifuKnnSettings
    search_space = {
        "neighbours": (20, 50, 100, 200, 500),
        "groups": (2, 3, 7),
        "fade": Between(0.5, 1.0),
        "group_fade": Between(0.3, 1.0),
        "own_weight": Between(0.05, 0.95),
    }

    def __init__(self, settings: TifuKnnSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.users_of_item, self.targets_of_user = SparseTable(), SparseTable()
        self.squared_norms: Tensor = nn.Buffer(torch.zeros(0))
        self.popularity = nn.Buffer(torch.zeros(task.items))

    def fit(self, events: Events) -> None:
        # Numbered by the length of their histories, so that a batch has little padding.
        users = events.offsets.diff().argsort(stable=True)
        inputs: list[Cells] = []
        targets: list[Cells] = []
        for first in range(0, len(users), _USERS_AT_ONCE):
            some = users[first : first + _USERS_AT_ONCE]
            both = self._frequencies(events.history(some, events.offsets[some + 1]))
            for blocks, cells in zip((inputs, targets), both, strict=True):
                blocks.append(cells._replace(rows=cells.rows + first))
        self.targets_of_user.fill(len(users), targets)
        targets.clear()
        vectors = joined(inputs)
        self.squared_norms = _squared_norms(vectors, len(users))
        by_item = Cells(vectors.columns, vectors.rows, vectors.values)
        kept = by_item.strongest(self.settings.sample)
        self.users_of_item.fill(self.task.items, [by_item.take(kept)])
        self.popularity.copy_(recent_shares(events) * TIE_BREAK)

    def score(self, history: History) -> Tensor:
        vectors, own = self._frequencies(history)
        norms, weight = _squared_norms(vectors, len(history)), self.settings.own_weight
        scores = self.popularity.repeat(len(history), 1)
        for dots in self.users_of_item.products(vectors, len(self.squared_norms)):
            distances = norms[dots.rows] + self.squared_norms[dots.columns] - 2 * dots.values
            nearness = dots._replace(values=1 / distances.clamp(min=1e-12))
            nearest = dots.take(nearness.strongest(self.settings.neighbours))
            shares = (1 - weight) / torch.bincount(nearest.rows)[nearest.rows]
            self.targets_of_user.add_rows(nearest._replace(values=shares), scores)
        return own._replace(values=own.values * weight).add_to(scores)

    def _frequencies(self, history: History) -> tuple[Cells, Cells]:
        """Each row's vector: of all its events, and of its targets."""
        latest, padding = newest_first(history, self.settings.window), self.task.items
        back = pad(_starts_basket(latest).cumsum(1)[:, :-1], (1, 0))
        baskets = back.where(latest.items < padding, 0).amax(1, keepdim=True) + 1
        groups = baskets.clamp(max=self.settings.groups)
        group = back * groups // baskets
        size = (-group * baskets) // groups - (-(group + 1) * baskets) // groups
        weights = self.settings.fade**back * self.settings.group_fade**group / (size * groups)
        vectors = weighted_items(latest.items, weights, padding).summed()
        if "is_target" not in latest.columns:
            return vectors, vectors
        targets = latest.items.where(latest.columns["is_target"], padding)
        return vectors, weighted_items(targets, weights, padding).summed()


def _starts_basket(latest: Sequences) -> Tensor:
    """A basket is the events of one instant; without times, of one session, or else one event."""
    starts = latest.columns.get("session_starts", torch.ones_like(latest.gaps, dtype=torch.bool))
    return starts.where(latest.gaps == NO_GAP, latest.gaps > 0)


def _squared_norms(vectors: Cells, count: int) -> Tensor:
    return add_at(vectors.values.new_zeros(count), vectors.rows, vectors.values**2)
