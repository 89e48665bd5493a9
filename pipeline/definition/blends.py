"""A blend's `of`: which of the file's entries it is made of."""

from collections.abc import Iterator, Sequence

from pipeline.definition.entries import ModelEntry
from pipeline.definition.inheritance import missing
from pipeline.errors import SeqbenchError

KEYED = False


def members(blend: ModelEntry, peers: Sequence[ModelEntry], where: str) -> list[ModelEntry]:
    """A blend among them stands for its own members. An entry that is no blend has none.

    `peers` are all the file's models for one dataset and protocol, which `where` names.
    """
    return list({one.label: one for one in _members([blend], peers, where)}.values())


def _members(
    chain: list[ModelEntry], peers: Sequence[ModelEntry], where: str
) -> Iterator[ModelEntry]:
    by_label, labels = {peer.label: peer for peer in peers}, [one.label for one in chain]
    place = f"model '{labels[-1]}': of"
    for label in chain[-1].of or ():
        if label in labels:
            circle = " -> ".join([*labels[labels.index(label) :], label])
            raise SeqbenchError(f"{place} goes round in a circle: {circle}")
        if not (member := by_label.get(label)):
            raise SeqbenchError(f"{place}: {missing(label, chain[-1], peers, where)}")
        if member.rerank:
            raise SeqbenchError(
                f"{place}: '{label}' is re-ranked, which leaves lists and no scores; name an "
                "entry without rerank, and give the blend the re-ranker"
            )
        yield from _members([*chain, member], peers, where) if member.of else [member]
