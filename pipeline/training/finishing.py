"""The end of a trained model's fit: what it counts after its epochs, and its calibration."""

from collections.abc import Iterator

import numpy as np
import torch

from pipeline.data.split import Queries
from pipeline.training.calibration import Answered, take_over_calibration
from pipeline.training.events import Events
from pipeline.training.fit import Fit
from pipeline.training.model import TrainedModel
from pipeline.training.ranker import queries_at_once
from pipeline.training.scoring import Scorer

_MOST_QUERIES = 20_000


@torch.no_grad()
def finish(model: TrainedModel, fit: Fit, device: torch.device) -> None:
    model.eval()
    if type(model).after_training is not TrainedModel.after_training:  # A large log is costly.
        model.after_training(Events(fit.events(), model.task, device))
    if fit.calibration is not None:
        take_over_calibration(model, fit.calibration)
    elif fit.queries is not None and model.calibrates(model.settings):
        queries = fit.some_queries(_MOST_QUERIES)
        events = Events.given_to(queries, fit.log, fit.task, device)
        model.calibrate(_answered(model, events, queries))


def _answered(model: TrainedModel, events: Events, queries: Queries) -> Iterator[Answered]:
    """A query with no history teaches nothing."""
    scorer, asked, count = Scorer(events), np.flatnonzero(queries.lengths > 0), model.task.items
    size = queries_at_once(count, events.device)
    for first in range(0, len(asked), size):
        some = queries.take(asked[first : first + size])
        parts = some.users, some.lengths, some.query_of_target, some.targets, some.target_counts
        users, lengths, owners, targets, counts = (
            torch.tensor(part, device=events.device).long() for part in parts
        )
        wanted = users.new_zeros((len(users), count + 1), dtype=torch.bool)
        wanted[owners, targets.clamp(max=count)] = True
        history = scorer.history(model, users, events.offsets[users] + lengths)
        yield Answered(history, wanted[:, :-1], counts)
