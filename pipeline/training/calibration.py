"""What a trained model learns last, from the validation queries that its network never met."""

from dataclasses import dataclass

from torch import Tensor, nn

from pipeline.training.events import History
from pipeline.training.tensors import Tensors


@dataclass(frozen=True)
class Answered:
    """A batch of queries, with what was wanted."""

    history: History
    wanted: Tensor  # Rows x catalogue, boolean.
    counts: Tensor  # Of each row's targets, in the catalogue or not.


class CalibratedLayer(nn.Module):
    """Holds what `TrainedModel.calibrate` learns, as parameters. A refit takes them over.

    While it `cross_fits`, it must answer each user with what it learnt from other users alone.
    """

    cross_fits = False


def calibrated_layers(model: nn.Module) -> dict[str, CalibratedLayer]:
    return {name: one for name, one in model.named_modules() if isinstance(one, CalibratedLayer)}


def cross_fitted[AnyModule: nn.Module](model: AnyModule, is_validation: bool = True) -> AnyModule:
    """For answering the validation queries, on which it would otherwise have an edge."""
    for layer in calibrated_layers(model).values():
        layer.cross_fits = is_validation
    return model


def take_over_calibration(model: nn.Module, weights: Tensors) -> None:
    for path, layer in calibrated_layers(model).items():
        for name, weight in layer.named_parameters(path):
            weight.data.copy_(weights[name])
