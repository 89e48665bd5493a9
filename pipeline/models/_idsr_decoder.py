"""IDSR's list decoder: step by step, it favours the intents that the list has not served yet."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pipeline.models import Gru, Norm, steps

TINY = 1e-20


@dataclass(frozen=True)
class Shortlist:
    """Each row's candidates, the most relevant first. Lists are places in it."""

    items: Tensor  # rows x candidates
    relevance: Tensor  # rows x candidates
    by_intent: Tensor  # rows x intents x candidates: the paper's q
    intents: Tensor  # rows x intents x dim
    weights: Tensor  # rows x intents
    embeddings: Tensor  # rows x candidates x dim

    def embed(self, places: Tensor) -> Tensor:
        return self.embeddings.gather(1, places[..., None].expand(-1, -1, self.embeddings.shape[2]))


class ListDecoder(nn.Module):
    def __init__(self, dim: int, relevance_weight: float, tracks_list: bool) -> None:
        super().__init__()
        self.relevance_weight, self.tracks_list = relevance_weight, tracks_list
        self.gru = Gru(dim)
        self.norm = Norm(dim)
        self.from_intent = nn.Linear(dim, dim, bias=False)
        self.from_list = nn.Linear(dim, dim, bias=False)
        self.service = nn.Linear(dim, 1, bias=False)

    def _scores(self, pool: Shortlist, states: Tensor, is_open: Tensor) -> Tensor:
        """Rows x steps x candidates, summing to 1 over those that are still open."""
        served = pool.weights[:, None]
        if self.tracks_list:
            joint = (
                self.from_intent(pool.intents)[:, None]
                + self.from_list(self.norm(states))[:, :, None]
            )
            service = self.service(joint.sigmoid())[..., 0].float()
            served = (service + served.clamp(min=TINY).log()).softmax(-1)
        # The margin keeps a lone intent, which is always wholly served, from vanishing.
        diversity = ((1 + 1e-6 - served)[..., None] * pool.by_intent[:, None]).sum(2)
        relevance, diversity = (
            normalised(s * is_open) for s in (pool.relevance[:, None], diversity)
        )
        return self.relevance_weight * relevance + (1 - self.relevance_weight) * diversity

    @torch.no_grad()
    def decode(self, pool: Shortlist, length: int) -> Tensor:
        """The greedy list. Candidates of zero relevance come last."""
        is_open = pool.relevance > 0
        chosen, state = [torch.zeros_like(pool.items[:, :1])], None
        for _ in range(length - 1):
            is_open = is_open.scatter(1, chosen[-1], False)
            state = self.gru.states(pool.embed(chosen[-1]), state)[:, 0]
            scores = self._scores(pool, state[:, None], is_open[:, None])[:, 0]
            chosen.append(scores.where(is_open, -1).argmax(1, keepdim=True))
        return torch.cat(chosen, 1)

    def replay(self, pool: Shortlist, places: Tensor) -> tuple[Tensor, Tensor]:
        """The scores for a list's second, third, ... item, all at once, and what was open."""
        before = places[:, :-1]
        is_open = (before[..., None] == steps(pool.items.shape[1], places)).cumsum(1) == 0
        return self._scores(pool, self.gru.states(pool.embed(before)), is_open), is_open


def normalised(values: Tensor) -> Tensor:
    return values / values.sum(-1, keepdim=True).clamp(min=1e-12)
