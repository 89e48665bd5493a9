"""A loss as the sum of named terms, each of which gets a curve."""

import re
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from pipeline.errors import SeqbenchError

# Terms may be nested, so that a subclass can name whatever its base's loss is.
type Loss = Tensor | Mapping[str, Loss]
_NAME = re.compile(r"[A-Za-z0-9_-]{1,50}")


def require_name(name: object, what: str) -> None:
    """It becomes part of a curve's name in MLflow."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise SeqbenchError(f"name {what} by at most 50 letters, digits, _ and -, not {name!r}")


class Terms:
    """Adds up an epoch's terms on the device, so that no step waits for a figure."""

    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}

    def add(self, loss: Loss) -> Tensor:
        """Returns the step's whole loss."""
        terms = dict(_flat(loss, ""))
        if not terms:
            raise SeqbenchError("the loss has no term")
        for name, term in terms.items():
            if name not in self._sums:  # Never in a capture, which follows steps of its shape.
                for part in name.split(".") if name else ():
                    require_name(part, "a term of the loss")
                self._sums[name] = torch.zeros((), device=term.device)
            self._sums[name] += term.detach()
        first, *others = terms.values()
        return sum(others, first)

    def means(self, steps: int) -> dict[str, float]:
        """Since the last call. A loss that is a bare tensor has the name ""."""
        means = {name: total.item() / steps for name, total in self._sums.items()}
        for total in self._sums.values():
            total.zero_()
        return means


def _flat(loss: Loss, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(loss, Tensor) and not loss.dim():
        yield name, loss
    elif isinstance(loss, Mapping):
        for key, inner in loss.items():
            yield from _flat(inner, f"{name}.{key}" if name else str(key))
    else:
        given = f"of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
        what = f"the term '{name}' of the loss" if name else "the loss"
        raise SeqbenchError(f"{what} must be a tensor of one number, such as a mean; it is {given}")
