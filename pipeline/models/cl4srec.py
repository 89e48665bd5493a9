"""`sasrec`, and a contrast of cropped, masked or reordered views (Xie et al., ICDE 2022).

Departures: `sasrec`'s. The views are of a row's inputs, and never hold its last target.
"""

from torch import Tensor

from pipeline.models import (
    Between,
    ContrastiveSettings,
    Events,
    Loss,
    Weight,
    augmented,
    contrastive_loss,
)
from pipeline.models.sasrec import Sasrec


class Cl4srecSettings(ContrastiveSettings):
    crop: Weight = 0.6
    mask: Weight = 0.3
    reorder: Weight = 0.6


class Cl4srec(Sasrec):
    Settings = Cl4srecSettings
    settings: Cl4srecSettings
    search_space = Sasrec.search_space | {
        "contrast_weight": Between(0.01, 0.5, log=True),
        "crop": Between(0.2, 0.9),
        "mask": Between(0.1, 0.7),
    }

    def loss(self, events: Events, batch: Tensor) -> Loss:
        settings, inputs = self.settings, events.at(batch)
        one, other = (
            self.encode_batch(augmented(inputs, settings.crop, settings.mask, settings.reorder))
            for _ in range(2)
        )
        contrast = contrastive_loss(one, other, settings.temperature, inputs.users, cosine=False)
        return {
            "next": super().loss(events, batch),
            "contrast": settings.contrast_weight * contrast,
        }
