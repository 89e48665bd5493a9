"""What followed the latest items, over several steps.

After PCTM (Petrov et al., "Do Sequential Recommendation Benchmarks Really Require Higher-Order
Sequence Modelling?", RecSys 2026): the sum over the history of log(1 + count), where nearer
followers count more. Departures: popularity scales a count inside the log and is no term of its
own, so that items with no count keep the order of popularity; items that are rising count more;
each item keeps only its strongest followers; and the history fades by a query's worth of events.
"""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from pipeline.config import Weight
from pipeline.models import Between, Events
from pipeline.models._followers import follower_counts
from pipeline.models._neighbours import NeighbourModel, NeighbourSettings
from pipeline.models._recency import fading_by_query, recent_shares
from pipeline.training.events import steps


class TransitionsSettings(NeighbourSettings):
    neighbours: PositiveInt = 500
    window: PositiveInt = 200
    fade: Weight = 0.65
    reach: PositiveInt = 10
    distance_power: NonNegativeFloat = 0.7  # A follower at distance d counts d ** -this.
    smoothing: PositiveFloat = 2.0  # Counts well below this add up; larger ones level off.
    popularity_discount: Weight = 0.25
    trend: Weight = 0.3


class Transitions(NeighbourModel):
    Settings = TransitionsSettings
    settings: TransitionsSettings
    search_space = {
        "fade": Between(0.3, 0.95),
        "reach": (3, 5, 10, 20),
        "distance_power": Between(0.3, 1.5),
        "smoothing": Between(0.1, 10, log=True),
        "popularity_discount": Between(0.0, 0.8),
        "trend": Between(0.0, 1.0),
    }

    def fit(self, events: Events) -> None:
        settings, shares, counts = self.settings, recent_shares(events), events.item_counts + 1.0
        rising = (shares * events.target_count + 1) / counts
        scales = rising**settings.trend / (counts / counts.mean()) ** settings.popularity_discount
        scales /= settings.smoothing
        distances = steps(self.task.readable(settings.reach), counts) + 1.0
        evidence = (
            cells._replace(values=(cells.values * scales[cells.columns]).log1p())
            for cells in follower_counts(events, distances**-settings.distance_power)
        )
        self.keep_best(evidence, shares)

    def says(self) -> Tensor:
        return fading_by_query(self.settings.fade, self.settings.window, self.task, self.popularity)
