"""`sasrec`, and a contrast of histories that have the same target (Qiu et al., WSDM 2022).

Departures: `sasrec`'s. One random step of each row is contrasted, by its state from the main pass.
Its partner is cut to `partner_length` events, and ends before their shared target.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor

from pipeline.models import (
    Between,
    ContrastiveSettings,
    Events,
    Loss,
    Sequences,
    contrastive_loss,
    steps,
)
from pipeline.models.sasrec import Sasrec


class DuorecSettings(ContrastiveSettings):
    partner_length: PositiveInt = 8


def partners(events: Events, targets: Tensor, length: int) -> Sequences:
    """What precedes another event of each target's item; if nothing does, its own history."""
    others = events.same_target(targets)
    others = others.where(events.history(events.users[others], others).lengths > 0, targets)
    return events.history(events.users[others], others).latest(length)


class Duorec(Sasrec):
    Settings = DuorecSettings
    settings: DuorecSettings
    search_space = Sasrec.search_space | {"contrast_weight": Between(0.01, 0.5, log=True)}

    def loss(self, events: Events, batch: Tensor) -> Loss:
        settings, states = self.settings, self.states(events.at(batch))
        next_items = events.upcoming(events.users[batch[:, 0]], batch + 1, 1)[..., 0]
        draws = torch.rand(batch.shape, device=batch.device) + (next_items < self.task.items)
        chosen = steps(len(batch), batch), draws.argmax(1)
        others = partners(events, batch[chosen] + 1, min(settings.partner_length, self.max_length))
        contrast = contrastive_loss(
            states[chosen],
            self.encode_batch(others),
            settings.temperature,
            groups=next_items[chosen],
            cosine=False,
        )
        return {
            "next": self.next_item_loss(events, batch, states),
            "contrast": settings.contrast_weight * contrast,
        }
