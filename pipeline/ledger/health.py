"""Which windows' symptoms are a fault: those that no one has accepted. New ones raise an alarm."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import inf

from pipeline.ledger.facts import Promotion, Round, Symptom


class Health:
    """`rounds` and `promotions` are one split's, in order. A round may have had too little data."""

    def __init__(self, rounds: Sequence[Round], promotions: Sequence[Promotion]) -> None:
        # A run that crashed before it could look at the events says nothing of them.
        looked = (one for one in rounds if one.starved or one.fingerprint)
        own = [(one.window.end, one) for one in looked if one.window and not one.other_data]
        self._first_result = min((end for end, one in own if one.records), default=inf)
        self._symptoms = {end: self._symptoms_of(one) for end, one in own}
        self._ends = sorted(self._symptoms)
        promoted = {one.version.fingerprint for one in promotions if not one.rollback}
        self._accepted: dict[int, list[Symptom]] = {end: [] for end in self._ends}
        for end, one in own:
            if one.fingerprint in promoted:
                self._accepted[end] += one.symptoms
        for end, later in pairwise(self._ends):
            lasting = {symptom.name for symptom in self._symptoms[end]}
            self._accepted[later] += [one for one in self._accepted[end] if one.name in lasting]

    def fault(self, one: Round) -> str | None:
        return " ".join(symptom.text for symptom in self._faults(one)) or None

    def is_alarming(self, one: Round) -> bool:
        """Unless the date before had the same faults."""
        count = bisect_left(self._ends, one.window.end) if one.window else 0
        known = self._symptoms[self._ends[count - 1]] if count else []
        return any(_is_new(symptom, known) for symptom in self._faults(one))

    def _faults(self, one: Round) -> list[Symptom]:
        if not one.window or one.other_data or one.window.end not in self._accepted:
            return []
        accepted = self._accepted[one.window.end]
        return [symptom for symptom in self._symptoms_of(one) if _is_new(symptom, accepted)]

    def _symptoms_of(self, one: Round) -> list[Symptom]:
        """If the earlier events are gone as well, only the ledger knows that there were any."""
        is_unsplit = one.starved and not (one.fingerprint or one.symptoms)
        if is_unsplit and one.window and one.window.end > self._first_result:
            text = f"The feed has lost the events that earlier dates had: {one.fault}"
            return [Symptom(name="volume", share=0, text=text)]
        return one.symptoms


def _is_new(symptom: Symptom, known: Sequence[Symptom]) -> bool:
    """One that has halved again is new."""
    return not any(one.name == symptom.name and symptom.share >= one.share / 2 for one in known)
