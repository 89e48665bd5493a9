"""One epoch's batches, as positions in the log. Few distinct shapes, so CUDA graphs replay."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.training.events import Events, steps


@dataclass(frozen=True)
class Epoch:
    steps: int
    batches: Iterator[Tensor]


def shuffled(examples: Tensor, batch_size: int) -> Epoch:
    """Each row once, such as positions or items, in a random order."""
    mixed = examples[torch.randperm(len(examples), device=examples.device)]
    batches = mixed.split(batch_size) if len(mixed) else ()
    return Epoch(len(batches), iter(batches))


def windows(events: Events, batch_size: int, inputs: int, targets: int) -> Epoch:
    """Shuffled positions of targets, with `inputs` events before and `targets` from them on.

    A user too short for that gives one window, which ends with their last target.
    """
    begins, ends = events.host_offsets[:-1], events.targets_before(events.host_offsets[1:])
    earliest = events.targets_before(begins + min(inputs, 1))
    lasts = (ends - targets).maximum(earliest)
    firsts = events.targets_before(begins + inputs).minimum(lasts)
    counts = (lasts - firsts + 1) * (ends > earliest)
    users, ordinals = _enumerate(counts)
    return shuffled(events.target_at((firsts[users] + ordinals).to(events.device)), batch_size)


def pieces(events: Events, batch_size: int, length: int, held_back: int = 1) -> Epoch:
    """Each user's events but the last `held_back`, in rows of at most `length`.

    Long histories are cut at a random offset. Rows of like length share a batch of about
    `batch_size` positions, padded on the right. A row with no target to predict is left out.
    """
    begins = events.host_offsets[:-1]
    sizes = (events.host_offsets.diff() - held_back).clamp(min=0)
    shifts = torch.randint(length, sizes.shape) * (sizes > length)
    users, ordinals = _enumerate((sizes + shifts + length - 1) // length)
    cuts = ordinals * length - shifts[users]
    firsts = begins[users] + cuts.clamp(min=0)
    ends = begins[users] + (cuts + length).minimum(sizes[users])
    teaches = events.targets_before(ends + held_back) > events.targets_before(firsts + held_back)
    firsts, ends = firsts[teaches], ends[teaches]

    widths = padded_width(ends - firsts).clamp(max=length)
    order = torch.randperm(len(widths))
    order = order[widths[order].argsort(descending=True, stable=True)]
    sorted_widths = widths[order].numpy()
    spans, row = [], 0
    while row < len(order):
        width = int(sorted_widths[row])
        rows = max(1, batch_size // width)
        spans.append((slice(row, row + rows), width))
        row += rows
    firsts, ends = firsts[order, None].to(events.device), ends[order, None].to(events.device)
    mixed = [spans[index] for index in torch.randperm(len(spans)).tolist()]
    batches = (
        events.between(firsts[rows] + steps(width, firsts), firsts[rows], ends[rows])
        for rows, width in mixed
    )
    return Epoch(len(spans), batches)


def padded_width(lengths: Tensor) -> Tensor:
    """Rounds up to 1, 2, 3, 4, 6, 8, 12, 16, 24, ...: little padding and few shapes."""
    powers = 2 ** steps(24, lengths)
    widths = torch.cat([powers, powers * 3]).sort().values
    return widths[torch.searchsorted(widths, lengths)]


def _enumerate(counts: Tensor) -> tuple[Tensor, Tensor]:
    owners = torch.repeat_interleave(counts)
    return owners, torch.arange(len(owners)) - (counts.cumsum(0) - counts)[owners]
