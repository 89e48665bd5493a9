"""A few tokens for each item, from coarse to fine, by quantising its vector's residuals."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.models import NO_ITEM, Events, FittedLayer, Task, rows, steps

_ROUNDS = 20
_MOST_CLUSTERED = _ROWS_AT_ONCE = 2**16


class SemanticIds(FittedLayer):
    """`levels` tokens name centroids, and one more tells apart the items that share them."""

    def __init__(self, task: Task, levels: int, codes: int, dim: int) -> None:
        super().__init__()
        self.codes, self.length = codes, levels + 1
        self.vectors = nn.Buffer(torch.tensor(task.vectors).float(), persistent=False)
        width, dim = self.vectors.shape[1], min(dim, self.vectors.shape[1])
        # Not buffers: a warm start must keep the ids that its network was trained on.
        self.mean = nn.Parameter(torch.zeros(width), requires_grad=False)
        self.axes = nn.Parameter(torch.zeros(width, dim), requires_grad=False)
        self.centroids = nn.Parameter(torch.zeros(levels, codes, dim), requires_grad=False)
        self.ids = nn.Buffer(torch.zeros(task.items + 1, dtype=torch.int64))

    def forward(self, items: Tensor) -> Tensor:
        return self.tokens(rows(self.ids, items), self.length)

    def tokens(self, ids: Tensor, length: int) -> Tensor:
        """An id, or its start, is its tokens read as the digits of one number."""
        return ids[..., None] // self.codes ** steps(length, ids).flip(0) % self.codes

    def fit(self, events: Events) -> None:
        """From the items that these events have."""
        known = events.items[:-1].unique()
        known = self.vectors[known[torch.randperm(len(known))[:_MOST_CLUSTERED]]]
        if len(known):
            self.mean.copy_(known.mean(0))
            known = known - self.mean
            _, axes = torch.linalg.eigh((known.T @ known).double())
            residuals = known @ self.axes.copy_(axes[:, -self.axes.shape[1] :])
            for centroids in self.centroids:
                centroids.copy_(_k_means(residuals, self.codes))
                residuals = residuals - centroids[_nearest(residuals, centroids)]
        self.assign(events)

    def assign(self, events: Events) -> None:
        """Of items with the same centroids, the most frequent gets the last token 0."""
        order = events.item_counts.argsort(descending=True, stable=True)
        residuals, ids = ((self.vectors - self.mean) @ self.axes)[order], torch.zeros_like(order)
        for centroids in self.centroids:
            nearest = _nearest(residuals, centroids)
            residuals, ids = residuals - centroids[nearest], (ids + nearest) * self.codes
        ids, places = ids.sort(stable=True)
        # Each takes the next free id, so more items than the last token can count spill over.
        ranks, spare = steps(len(ids), ids), self.codes**self.length - len(ids)
        self.ids[order[places]] = (ids - ranks).cummax(0).values.clamp(max=spare) + ranks

    def search(
        self, next_tokens: Callable[[Tensor], Tensor], allowed: Tensor, beams: int
    ) -> Tensor:
        """Rows x beams of distinct items, the likeliest first, then NO_ITEM.

        `next_tokens` gives log-chances for rows x beams x tokens so far. A beam goes only where
        an allowed item lies, so none is wasted.
        """
        ids, items = self.ids[:-1].sort()
        allowed_before = pad(allowed[:, items].cumsum(1, dtype=torch.int32), (1, 0))
        starts, chances = ids.new_zeros(len(allowed), 1), allowed.new_zeros(len(allowed), 1).float()
        for level in range(self.length):
            # The ids that share a start are neighbours, between one start's bound and the next.
            longer = starts[..., None] * self.codes + steps(self.codes + 1, ids)
            bounds = torch.searchsorted(ids, longer * self.codes ** (self.length - 1 - level))
            counts = allowed_before.gather(1, bounds.flatten(1)).view_as(bounds).diff()
            options = chances[..., None] + next_tokens(self.tokens(starts, level))
            options = options.where(counts > 0, -torch.inf).flatten(1)
            chances, best = options.topk(min(beams, options.shape[1]))
            starts = longer[..., :-1].flatten(1).gather(1, best)
        found = items[torch.searchsorted(ids, starts).clamp(max=len(ids) - 1)]
        return found.where(chances > -torch.inf, NO_ITEM)


def _nearest(points: Tensor, centroids: Tensor) -> Tensor:
    halves = centroids.square().sum(1) / 2
    blocks = points.split(_ROWS_AT_ONCE)
    return torch.cat([(some @ centroids.T - halves).argmax(1) for some in blocks])


def _k_means(points: Tensor, count: int) -> Tensor:
    """A centroid that no point is nearest to stays where it is."""
    centroids = points[torch.randperm(max(len(points), count))[:count] % len(points)]
    for _ in range(_ROUNDS):
        nearest = _nearest(points, centroids)
        sizes = torch.bincount(nearest, minlength=count)[:, None]
        sums = torch.zeros_like(centroids).index_add_(0, nearest, points)
        centroids = (sums / sizes.clamp(min=1)).where(sizes > 0, centroids)
    return centroids
