"""Tables that hold only their filled cells, so that memory follows the events."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pipeline.training.events import spans, steps

_WORK_AT_ONCE = 2**21  # Cells. Few enough for their memory to be reused from block to block.


class Cells(NamedTuple):
    rows: Tensor
    columns: Tensor
    values: Tensor

    def take(self, chosen: Tensor | slice) -> "Cells":
        """By a slice or by places."""
        if isinstance(chosen, slice):
            return Cells(*(part[chosen] for part in self))
        return Cells(*(part.index_select(0, chosen) for part in self))

    def where(self, kept: Tensor) -> "Cells":
        return self.take(kept.nonzero()[:, 0])

    def merged(self) -> tuple["Cells", Tensor]:
        """Each cell once and in order, with the sum of its values; and where each one went."""
        keys, places = torch.unique(self.rows << 32 | self.columns, return_inverse=True)
        sums = add_at(self.values.new_zeros(len(keys), *self.values.shape[1:]), places, self.values)
        return Cells(keys >> 32, keys & 0xFFFFFFFF, sums), places

    def summed(self) -> "Cells":
        return self.merged()[0]

    def strongest(self, count: int) -> Tensor:
        """The places of each row's `count` highest values, by row; of equal ones, the first.

        No value may be negative, as floats are then in the order of their bits.
        """
        order = ((self.rows + 1 << 32) - self.values.view(torch.int32)).argsort(stable=True)
        rows = self.rows.index_select(0, order)
        kept = torch.ones_like(rows, dtype=torch.bool)
        kept[count:] = rows[count:] != rows[:-count]
        return order[kept]

    def add_to(self, scores: Tensor) -> Tensor:
        add_at(scores.view(-1), self.rows * scores.shape[1] + self.columns, self.values)
        return scores


class SparseTable(nn.Module):
    """Row r is the cells from offsets[r] up to offsets[r + 1]. `fill` sizes the buffers."""

    def __init__(self) -> None:
        super().__init__()
        self.offsets: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.int64))
        self.columns: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.int32))
        self.values: Tensor = nn.Buffer(torch.zeros(0))

    def fill(self, height: int, blocks: Iterable[Cells]) -> "SparseTable":
        """The cells must come in the order of their rows."""
        counts, columns, values = self.offsets.new_zeros(height + 1), [], []
        for block in blocks:
            counts.index_add_(0, block.rows + 1, torch.ones_like(block.rows))
            columns.append(block.columns.int())
            values.append(block.values)
        self.offsets, self.columns = counts.cumsum(0), torch.cat([self.columns[:0], *columns])
        columns.clear()
        self.values = torch.cat([self.values[:0], *values])
        return self

    def sizes(self, rows: Tensor) -> Tensor:
        return self.offsets[rows + 1] - self.offsets[rows]

    def spread(self, cells: Cells) -> Cells:
        """Each cell gives way to the row that its column names, times its value."""
        owners, places = spans(self.offsets[cells.columns], self.offsets[cells.columns + 1])
        return Cells(
            cells.rows.index_select(0, owners),
            self.columns.index_select(0, places).long(),
            self.values.index_select(0, places) * cells.values.index_select(0, owners),
        )

    def add_rows(self, cells: Cells, scores: Tensor) -> Tensor:
        """Adds cells x table to the scores."""
        for block in blocks_of(self.sizes(cells.columns)):
            self.spread(cells.take(block)).add_to(scores)
        return scores

    def products(self, cells: Cells, width: int) -> Iterator[Cells]:
        """Cells x table, some whole rows at a time. The cells are as `summed` gives them."""
        rows, counts = cells.rows.unique_consecutive(return_counts=True)
        owners, bounds = torch.repeat_interleave(counts), offsets_of(counts)
        work = add_at(torch.zeros_like(rows), owners, self.sizes(cells.columns))
        for block in blocks_of(work.clamp(max=width)):
            own = slice(int(bounds[block.start]), int(bounds[block.stop]))
            # Only the rows that are needed: torch goes through the whole of both factors.
            needed, places = cells.columns[own].unique(return_inverse=True)
            left = Cells(owners[own] - block.start, places, cells.values[own])
            ones = torch.ones_like(needed, dtype=torch.float32)
            right = self.spread(Cells(steps(len(needed), needed), needed, ones))
            with warnings.catch_warnings(action="ignore"):  # torch calls its product "beta".
                found = torch.sparse.mm(
                    _matrix(left, block.stop - block.start, len(needed)),
                    _matrix(right, len(needed), width),
                ).coalesce()
            yield Cells(rows[block][found.indices()[0]], found.indices()[1], found.values())


def _matrix(cells: Cells, *shape: int) -> Tensor:
    places = torch.stack([cells.rows, cells.columns])
    return torch.sparse_coo_tensor(
        places, cells.values, shape, is_coalesced=True, check_invariants=False
    )


def joined(blocks: list[Cells]) -> Cells:
    """Empties the list, which frees its memory."""
    cells = Cells(*(torch.cat(parts) for parts in zip(*blocks, strict=True)))
    blocks.clear()
    return cells


def offsets_of(counts: Tensor) -> Tensor:
    return nn.functional.pad(counts.cumsum(0), (1, 0))


def blocks_of(work: Tensor) -> list[slice]:
    """Runs of neighbouring places, each with a bounded sum of `work` before its last place."""
    _, counts = ((work.cumsum(0) - work) // _WORK_AT_ONCE).unique_consecutive(return_counts=True)
    return [slice(*ends) for ends in pairwise(offsets_of(counts).tolist())]


def add_at(sums: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """In place. Each call is the one that adds in a fixed order on its device."""
    if sums.is_cuda:
        return sums.index_put_((places,), values, accumulate=True)
    return sums.index_add_(0, places, values)
