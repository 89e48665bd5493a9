"""Random views of a batch, for contrastive losses.

Each has the batch's shape and reads no value back from the device, so a CUDA graph can replay it.
"""

from dataclasses import replace

import torch
from torch import Tensor

from pipeline.data.split import NO_GAP
from pipeline.errors import SeqbenchError
from pipeline.training.events import steps
from pipeline.training.sequences import Sequences

# These tell when a step was, and not what happened in it.
_OF_THE_STEP = ("gaps", "times", "session_starts")


def cropped(batch: Sequences, share: float = 0.6) -> Sequences:
    """Of each row, a run of this share of its events, and at least one. Padded on the right."""
    firsts, counts = _runs(batch, share, least=1)
    places = steps(batch.items.shape[1], firsts)
    sources, kept = (firsts + places).clamp(max=len(places) - 1), places < counts
    fills = {"items": batch.padding, "gaps": NO_GAP}
    columns = {
        name: _where(kept, _taken(column, sources), column.new_full((), fills.get(name, 0)))
        for name, column in batch.columns.items()
    }
    return replace(batch, columns=columns | {"gaps": columns["gaps"].where(places > 0, NO_GAP)})


def masked(batch: Sequences, share: float = 0.3, token: int | None = None) -> Sequences:
    """This share of each row's items is `token`, by default a `Table`'s spare row.

    The column `masked` says which.
    """
    draws = torch.rand(batch.items.shape, device=batch.items.device).where(batch.real, 2)
    hidden = draws.argsort(1).argsort(1) < _counts(batch, share)
    items = batch.items.masked_fill(hidden, batch.padding if token is None else token)
    marks = hidden | batch.columns.get("masked", hidden)
    return replace(batch, columns=batch.columns | {"items": items, "masked": marks})


def reordered(batch: Sequences, share: float = 0.6) -> Sequences:
    """A run of this share of each row's events is shuffled. The times stay in order."""
    firsts, counts = _runs(batch, share)
    places = steps(batch.items.shape[1], firsts)
    inside = (places >= firsts) & (places < firsts + counts)
    draws = firsts + torch.rand(inside.shape, device=inside.device) / 2
    sources = draws.where(inside, places).argsort(1)
    columns = {
        name: column if name in _OF_THE_STEP else _taken(column, sources)
        for name, column in batch.columns.items()
    }
    return replace(batch, columns=columns)


def one_of(first: Sequences, *others: Sequences) -> Sequences:
    """Each row from one of these views of a batch, chosen at random."""
    choices = torch.randint(len(others) + 1, (len(first.users), 1), device=first.items.device)
    unmasked = {"masked": torch.zeros_like(first.items, dtype=torch.bool)}
    columns = unmasked | first.columns
    for number, view in enumerate(others, 1):
        for name, column in (unmasked | view.columns).items():
            columns[name] = _where(choices == number, column, columns[name])
    return replace(first, columns=columns)


def augmented(
    batch: Sequences, crop: float = 0.6, mask: float = 0.3, reorder: float = 0.6
) -> Sequences:
    """Each row is cropped, masked or reordered, by these shares (Xie et al., ICDE 2022)."""
    return one_of(cropped(batch, crop), masked(batch, mask), reordered(batch, reorder))


def _counts(batch: Sequences, share: float) -> Tensor:
    """Rows x 1, rounded down."""
    if not 0 <= share <= 1:
        raise SeqbenchError(f"a view takes a share of each row, from 0 to 1, not {share}")
    return (batch.lengths[:, None].double() * share + 1e-9).long()


def _runs(batch: Sequences, share: float, least: int = 0) -> tuple[Tensor, Tensor]:
    """The first step and the length of a random run in each row, as rows x 1."""
    lengths = batch.lengths[:, None]
    counts = _counts(batch, share).clamp(min=least).minimum(lengths)
    shifts = (torch.rand(counts.shape, device=counts.device) * (lengths - counts + 1)).long()
    return batch.real.byte().argmax(1, keepdim=True) + shifts, counts


def _taken(column: Tensor, sources: Tensor) -> Tensor:
    return column[steps(len(column), column)[:, None], sources]


def _where(chosen: Tensor, column: Tensor, other: Tensor) -> Tensor:
    """A column of values has one more dimension."""
    return column.where(chosen[..., None] if column.dim() == 3 else chosen, other)
