"""Other entries of the file together, with weights chosen on validation.

A weighted sum of standard scores: for each query, a member's scores are divided by their standard
deviation over its catalogue.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pipeline.models import Config, Model, Task
from pipeline.training.model import create
from pipeline.training.randomness import seeded
from pipeline.training.scoring import Composite
from pipeline.training.tensors import Tensors

_MASK = -1e9  # This or less stands for minus infinity, and would be all of the deviation.
_TINY = 1e-30


class BlendSettings(Config):
    members: tuple[dict[str, Any], ...]  # Each one's own.


class Blend(Composite):
    Settings = BlendSettings
    member_classes: ClassVar[tuple[type[Model], ...]] = ()

    def __init__(self, settings: BlendSettings, task: Task) -> None:
        super().__init__(settings, task)
        self.members = nn.ModuleList()
        for kind, own in self._described(settings):
            with seeded(0):  # As when it is built alone.
                self.members.append(create(kind, own, task))
        # A row for each fold of the users, but only where validation is cross-fitted.
        self.weights = nn.Buffer(torch.zeros(1, len(self.members)))

    @classmethod
    def of(cls, kinds: Iterable[type[Model]]) -> type["Blend"]:
        own = {"member_classes": tuple(kinds), "__module__": cls.__module__}
        return type(cls.__name__, (cls,), own)

    @staticmethod
    def state_of(members: Sequence[Tensors], weights: Sequence[Sequence[float]]) -> Tensors:
        return {"weights": torch.tensor(weights, dtype=torch.float32)} | {
            f"members.{number}.{name}": tensor
            for number, member in enumerate(members)
            for name, tensor in member.items()
        }

    @classmethod
    def _described(cls, settings: BlendSettings) -> list[tuple[type[Model], Config]]:
        pairs = zip(cls.member_classes, settings.members, strict=True)
        return [(kind, kind.Settings(**own)) for kind, own in pairs]

    @classmethod
    def reads_attributes(cls, settings: BlendSettings) -> bool:
        return any(kind.reads_attributes(own) for kind, own in cls._described(settings))

    @classmethod
    def reads_vectors(cls, settings: BlendSettings) -> bool:
        return any(kind.reads_vectors(own) for kind, own in cls._described(settings))

    @property
    def models(self) -> list[Model]:
        return [member for member in self.members if isinstance(member, Model)]

    def combine(self, scores_of: Callable[[Model], Tensor], users: Tensor) -> Tensor:
        weights = self.weights[users % len(self.weights)]
        total = weights.new_zeros(len(users), self.task.items)
        for member, weight in zip(self.models, weights.T, strict=True):
            if not weight.any():
                continue
            scores = scores_of(member)
            standard, deviations = standardised(scores, member.task.items)
            total.addcmul_(standard, weight[:, None])
            if (alone := weight == 1).any():
                # A power of two rounds nothing, so the order is the member's own to the last tie.
                total[alone] = scores[alone] / deviations[alone].log2().round().exp2()
        return total


def standardised(scores: Tensor, known: int) -> tuple[Tensor, Tensor]:
    """In deviations above each row's worst, and those deviations, over the `known` first items.

    Not above the mean: tie-breaks that are added to a count of 0 survive only near 0.
    """
    own = scores[:, :known]
    worst, best = own.amin(1, keepdim=True), own.amax(1, keepdim=True)
    if ((worst <= _MASK) | best.isinf()).any():
        is_real = (own > _MASK) & own.isfinite()
        best = own.where(is_real, _MASK).amax(1, keepdim=True)
        worst = own.where(is_real, best).amin(1, keepdim=True)
    spans = (best - worst).where(best - worst > _TINY, 1)
    # From 0 to 1 first, so that no square overflows or vanishes.
    shares = (scores - worst).div_(spans).clamp_(0, 1)
    centred = shares[:, :known] - shares[:, :known].mean(1, keepdim=True)
    deviations = centred.norm(dim=1, keepdim=True) / known**0.5
    deviations = deviations.where(deviations > 0, 1)
    return shares.div_(deviations), spans * deviations
