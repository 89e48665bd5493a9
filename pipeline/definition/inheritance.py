"""`tuned_from`: an entry starts from another's settings, those given and those searched for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.definition.entries import ModelEntry
from pipeline.errors import SeqbenchError, unknown_name

KEYED = False


@dataclass(frozen=True)
class Inheritance:
    searcher: ModelEntry  # The last in the chain of `tuned_from`; the entry itself without one.
    settings: dict[str, Any]  # That the file gives along the chain, but for the entry's own.


def inheritance(model: ModelEntry, peers: Sequence[ModelEntry], where: str) -> Inheritance:
    """`peers` are all the file's models for one dataset and protocol, which `where` names."""
    by_label, chain = {peer.label: peer for peer in peers}, [model]
    while (label := chain[-1].tuned_from) is not None:
        place = f"model '{chain[-1].label}': tuned_from"
        if label not in by_label:
            raise SeqbenchError(f"{place}: {missing(label, chain[-1], peers, where)}")
        if by_label[label].of:
            raise SeqbenchError(f"{place}: '{label}' is a blend, which has no settings to hand on")
        labels = [one.label for one in chain]
        if label in labels:
            circle = " -> ".join([*labels[labels.index(label) :], label])
            raise SeqbenchError(f"{place} goes round in a circle: {circle}")
        chain.append(by_label[label])
    settings = {key: value for one in chain[:0:-1] for key, value in one.settings.items()}
    return Inheritance(chain[-1], dict(sorted(settings.items())))


def missing(label: str, heir: ModelEntry, peers: Sequence[ModelEntry], where: str) -> str:
    others = [peer for peer in peers if peer.group != heir.group]
    if sweep := [peer.label for peer in others if peer.group == label]:
        return f"'{label}' is a sweep; name one of its entries, such as '{sweep[0]}'"
    return f"for {where}, {unknown_name('model', label, (peer.label for peer in others))}"
