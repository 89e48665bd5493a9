"""The protocols and the audit in plain Python, written from their description."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction

SHARES = {"caser": ("0.7", "0.8"), "idsr": ("0.8", "0.9"), "global-time": ("0.8", "0.9")}


@dataclass
class Expected:
    sequences: dict  # User to [(item, time, part)].
    catalogue: list
    rule: str

    def queries(self, part):
        """(user, history, targets), also for those that have no history and go unasked."""
        found = []
        for user, events in self.sequences.items():
            places = [place for place, event in enumerate(events) if event[2] == part]
            groups = {
                "whole-part": [places],
                "each-event": [[place] for place in places],
                "last-event": [places[-1:]],
            }[self.rule]
            for group in filter(None, groups):
                history = [item for item, *_ in events[: group[0]] if item in self.catalogue]
                found.append((user, history, sorted({events[place][0] for place in group})))
        return sorted(found)

    def rules(self, length):
        following = defaultdict(list)
        for events in self.sequences.values():
            items = [event[0] for event in events]
            for end in range(length, len(items)):
                following[tuple(items[end - length : end])].append(items[end])
        return sum(
            2 * count >= len(items) >= 5
            for items in following.values()
            for count in Counter(items).values()
        )


def expected_split(rows, protocol, rule, least, repeats):
    ordered = sorted(enumerate(rows), key=lambda pair: pair[1][2])
    if repeats == "first":
        ordered = list({row[:2]: (n, row) for n, row in reversed(ordered)}.values())
        ordered.sort(key=lambda pair: (pair[1][2], pair[0]))
    instants = (math.inf, math.inf)
    if protocol == "global-time":
        instants = [ordered[int(len(ordered) * Fraction(s))][1][2] for s in SHARES[protocol]]

    fitted = [pair for pair in ordered if pair[1][2] < instants[1]]
    later = ordered[len(fitted) :]
    while True:
        users, items = (Counter(row[side] for _, row in fitted) for side in (0, 1))
        warm = [(n, row) for n, row in fitted if min(users[row[0]], items[row[1]]) >= least]
        if warm == fitted:
            break
        fitted = warm
    source = [row for _, row in sorted(fitted)] if protocol == "global-time" else rows
    catalogue = list(dict.fromkeys(item for _, item, _ in source if item in items))

    sequences = defaultdict(list)
    for _, (user, item, time) in fitted + later:
        sequences[user].append((item, time))
    for user, events in sequences.items():
        n = len(events)
        if protocol == "global-time":
            cuts = [sum(time < instant for _, time in events) for instant in instants]
        elif protocol == "leave-one-out":
            cuts = [n - 2, n - 1] if n > 2 else [n, n]
        else:
            cuts = [math.ceil(n * Fraction(share)) for share in SHARES[protocol]]
        parts = ["train"] * cuts[0] + ["validation"] * (cuts[1] - cuts[0]) + ["test"] * n
        sequences[user] = [(*event, part) for event, part in zip(events, parts, strict=False)]
    return Expected(dict(sequences), catalogue, rule)
