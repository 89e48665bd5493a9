"""Figures over a rolling protocol's recent windows, and who wins the alias by them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from pipeline.data.sample import LEVEL, Sample
from pipeline.ledger.facts import Round, Version

WINDOWS = 8

Field = Mapping[str, Version]  # One window's versions, by label.


def recent_windows[Member](
    today: Round, members: Sequence[Member], round_of: Callable[[Member], Round]
) -> list[Member]:
    """Of those under today's rules, the latest whose windows share no event, nor any with today's.

    `members` are oldest first, and the result is newest first.
    """
    assert today.window
    found: list[Member] = []
    begin = today.window.begin
    for member in reversed(members):
        one = round_of(member)
        if one.window and one.window.end <= begin and one.rules == today.rules:
            found.append(member)
            begin = one.window.begin
            if len(found) == WINDOWS - 1:
                break
    return found


def record_of(version: Version, fields: Sequence[Field], part: str) -> dict[int, Version]:
    """By place in `fields`, the entry's results with this version's code, settings and seeds."""

    def build(one: Version) -> list[tuple[int, str | None, str | None]]:
        return [
            (seed.seed, seed.design, seed.tallies[part].metric if part in seed.tallies else None)
            for seed in one.records
        ]

    if any(part not in seed.tallies for seed in version.records):
        return {}
    own = {n: field[version.model] for n, field in enumerate(fields) if version.model in field}
    return {n: one for n, one in own.items() if build(one) == build(version)}


def sample(versions: Sequence[Version], part: str) -> Sample:
    """Of one entry's results on several windows."""
    tallies = [[seed.tallies[part] for seed in one.records] for one in versions]
    queries = np.array([seeds[0].queries for seeds in tallies])
    sums = np.array([[one.sums for one in seeds] for seeds in tallies])
    return Sample.of_windows(queries, sums.swapaxes(0, 1))


def over(windows: int) -> str:
    return f"over the last {windows} windows" if windows > 1 else "in the last window"


@dataclass(frozen=True)
class _Challenge:
    rival: Version
    lead: float  # Over the holder.
    noise: float
    windows: int

    def __str__(self) -> str:
        return f"{self.lead:.4f} ±{self.noise:.4f} on validation {over(self.windows)}"


def contest(
    holder: Version, rivals: Sequence[Version], earlier: Sequence[Field], metric: str
) -> tuple[Version, str] | None:
    """The winner, and why. None if noise cannot be measured, as for coverage."""
    rivals = [one for one in rivals if _is_tallied(one, metric)]
    if not (rivals and _is_tallied(holder, metric)):
        return None
    fields = [{one.model: one for one in (holder, *rivals)}, *earlier]
    own, ahead = record_of(holder, fields, "validation"), []
    # Sorted, so that a tie does not go by the order of the file.
    for rival in sorted(rivals, key=lambda one: one.model):
        theirs = record_of(rival, fields, "validation")
        shared = [n for n in theirs if n in own]
        ours, others = (sample([side[n] for n in shared], "validation") for side in (own, theirs))
        difference = others.minus(ours)
        if (lead := rival.sign * difference.mean) > 0:
            # Bonferroni's correction: of many equal rivals, one is always ahead.
            noise = difference.margin_at(LEVEL / len(rivals))
            ahead.append(_Challenge(rival, lead, inf if noise is None else noise, len(shared)))
    if ahead:
        first = max(ahead, key=lambda one: (one.lead > one.noise, one.lead))
        if first.lead > first.noise:
            why = f"It took the alias from {holder.model}, which it leads by {first}"
            return first.rival, f"{why}: more than noise."
        return holder, f"It stays, as {first.rival.model} leads it by {first}: within noise."
    return holder, f"No model that passed is ahead of it on validation {over(len(own))}."


def _is_tallied(version: Version, metric: str) -> bool:
    tallies = (seed.tallies.get("validation") for seed in version.records)
    return all(one and one.metric == metric for one in tallies)
