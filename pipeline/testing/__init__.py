"""Holds a model to the contract that the built-in ones keep."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pipeline.config import listed
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.testing.rules import RULES
from pipeline.testing.specimen import Specimen
from pipeline.training.model import Model

__all__ = ["RULES", "ContractError", "check_model"]


class ContractError(AssertionError):
    """`broken` says what is wrong, by rule."""

    def __init__(self, name: str, broken: dict[str, str]) -> None:
        lines = (f"- {rule}: {fault}" for rule, fault in broken.items())
        super().__init__("\n".join([f"{name} breaks the contract of a model:", *lines]))
        self.broken = broken


def check_model(
    kind: type[Model],
    settings: Mapping[str, Any] | None = None,
    *,
    item_ids: Sequence[str] = (),
    skip: str | Iterable[str] = (),
) -> None:
    """Trains the model on a tiny made-up log, and raises if it breaks a rule that is not skipped.

    A model that joins a file by id needs some of that file's `item_ids`.
    """
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise SeqbenchError(f"check_model takes a subclass of pipeline.models.Model, not {kind!r}")
    skipped = listed(skip)
    if unknown := [rule for rule in skipped if rule not in RULES]:
        raise SeqbenchError(unknown_name("rule", unknown[0], RULES))
    specimen = Specimen(kind, settings or {}, item_ids)
    faults = {rule: check(specimen) for rule, check in RULES.items() if rule not in skipped}
    if broken := {rule: fault for rule, fault in faults.items() if fault}:
        raise ContractError(kind.__name__, broken)
