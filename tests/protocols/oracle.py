"""The protocols and the audit in plain Python, written from their description."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction

SHARES = {"caser": ("0.7", "0.8"), "idsr": ("0.8", "0.9"), "global-time": ("0.8", "0.9")}


def steps(events, targets, together):
    """(start, places of targets) for each event, or instant, that holds a target."""
    found = defaultdict(list)
    for place, (_, time, *rest) in enumerate(events):
        if targets is None or rest[-1] in targets:
            found[[event[1] for event in events].index(time) if together else place].append(place)
    return list(found.items())


@dataclass
class Expected:
    sequences: dict  # User to [(item, time, part)], and then the kind if the rows have one.
    catalogue: list
    rule: str
    targets: set | None
    together: bool

    def asked(self, part):
        """(user, events before, target events), also for those that go unasked."""
        for user, events in self.sequences.items():
            places = [place for place, event in enumerate(events) if event[2] == part]
            own = [step for step in steps(events, self.targets, self.together) if step[0] in places]
            if own and self.rule == "whole-part":
                own = [(places[0], [place for _, some in own for place in some])]
            for start, some in own[-1:] if self.rule == "last-event" else own:
                known = [event for event in events[:start] if event[0] in self.catalogue]
                yield user, known, [events[place] for place in some]

    def queries(self, part):
        """(user, history, targets), in items."""
        return sorted(
            (user, [event[0] for event in history], sorted({event[0] for event in targets}))
            for user, history, targets in self.asked(part)
        )

    def seen_targets(self, part):
        """How many targets their own history holds as a target."""
        return sum(
            len({event[0] for event in targets} & {e[0] for e in history if self.is_target(e)})
            for _, history, targets in self.asked(part)
        )

    def is_target(self, event):
        return self.targets is None or event[-1] in self.targets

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


def expected_split(rows, protocol, rule, least, repeats, targets=None, together=False):
    """Rows are (user, item, time), with or without a kind. Ties keep the rows' order."""
    ordered = sorted(enumerate(rows), key=lambda pair: pair[1][2])
    if repeats == "first":
        ordered = list({row[:2] + row[3:]: (n, row) for n, row in reversed(ordered)}.values())
        ordered.sort(key=lambda pair: (pair[1][2], pair[0]))
    instants = (math.inf, math.inf)
    if protocol == "global-time":
        times = [row[2] for _, row in ordered if targets is None or row[-1] in targets]
        instants = [times[int(len(times) * Fraction(share))] for share in SHARES[protocol]]

    fitted = [pair for pair in ordered if pair[1][2] < instants[1]]
    later = ordered[len(fitted) :]
    while True:
        users, items = (Counter(row[side] for _, row in fitted) for side in (0, 1))
        warm = [(n, row) for n, row in fitted if min(users[row[0]], items[row[1]]) >= least]
        if warm == fitted:
            break
        fitted = warm
    source = [row for _, row in sorted(fitted)] if protocol == "global-time" else rows
    catalogue = list(dict.fromkeys(item for _, item, *_ in source if item in items))

    sequences = defaultdict(list)
    for _, (user, *event) in fitted + later:
        sequences[user].append(event)
    for user, events in sequences.items():
        starts = [start for start, _ in steps(events, targets, together)] + [len(events)]
        n = len(starts) - 1
        if protocol == "global-time":
            cuts = [sum(event[1] < instant for event in events) for instant in instants]
        elif protocol == "leave-one-out":
            cuts = starts[-3:-1] if n > 2 else [len(events)] * 2
        else:
            cuts = [starts[math.ceil(n * Fraction(share))] for share in SHARES[protocol]]
        parts = ["train"] * cuts[0] + ["validation"] * (cuts[1] - cuts[0]) + ["test"] * len(events)
        sequences[user] = [
            (*event[:2], part, *event[2:]) for event, part in zip(events, parts, strict=False)
        ]
    return Expected(dict(sequences), catalogue, rule, targets, together)
