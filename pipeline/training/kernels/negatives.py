"""Draws items uniformly from those that a user lacks."""

import torch
from torch import Tensor

from pipeline.training.layers import rows

_BLOCK = 32


class Negatives:
    """Finds a user's r-th unseen item directly, so there is no rejection loop that might not end.

    That item is r plus the number of seen items which have at most r unseen ones before them.
    """

    def __init__(self, users: Tensor, items: Tensor, user_count: int, item_count: int) -> None:
        """`users` and `items` are the distinct pairs, sorted."""
        everyone = torch.arange(user_count + 1, device=users.device)
        offsets = torch.searchsorted(users, everyone)
        unseen_before = items - (torch.arange(len(items), device=items.device) - offsets[users])
        keys = users * (item_count + 1) + unseen_before
        # In blocks, as one search of all the keys would miss the cache at most of its steps.
        filling = keys.new_full((_BLOCK - len(keys) % _BLOCK,), torch.iinfo(keys.dtype).max)
        self._blocks = torch.cat([keys, filling]).view(-1, _BLOCK)
        self._later_blocks = self._blocks[1:, 0].contiguous()
        unseen = (item_count - offsets.diff()).clamp(min=1)
        by_user = offsets[:-1], unseen, everyone[:-1] * (item_count + 1)
        self._by_user = torch.stack(by_user, 1)[..., None]

    def __call__(self, users: Tensor, count: int) -> Tensor:
        """Users x count; the padding item for a user who lacks none."""
        first_pair, unseen, first_key = self._by_user.index_select(0, users).unbind(1)
        draws = torch.randint(2**31 - 1, (len(users), count), device=users.device) % unseen
        wanted = first_key + draws
        blocks = torch.searchsorted(self._later_blocks, wanted, right=True)
        within = torch.searchsorted(rows(self._blocks, blocks), wanted[..., None], right=True)
        return draws.add_(blocks, alpha=_BLOCK).add_(within[..., 0]).sub_(first_pair)
