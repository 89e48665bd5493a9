"""The gate's view of the data: which rounds count, and on which the data is at fault."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime

from pipeline.config import moment_of, nanoseconds
from pipeline.ledger.facts import Promotion, Round
from pipeline.ledger.health import Health
from pipeline.store.names import occasion


class Feed:
    """`rounds` and `promotions` are one split's, in order."""

    def __init__(self, rounds: Sequence[Round], promotions: Sequence[Promotion]) -> None:
        adoption = next((one for one in reversed(promotions) if one.adopts), None)
        if adoption:  # All that came before it was about other data.
            promotions = [one for one in promotions if one.at >= adoption.at]
            rounds = [
                one.model_copy(update={"other_data": None}) if one.id == adoption.adopts else one
                for one in rounds
                if one.at > adoption.at or one.id == adoption.adopts
            ]
        withdrawn = {one.as_of: one.at for one in rounds if one.withdraws}

        def stands(as_of: datetime | None, at: datetime) -> bool:
            return as_of not in withdrawn or at > withdrawn[as_of]

        self.promotions = [one for one in promotions if stands(one.version.as_of, one.at)]
        self.health = Health(rounds, self.promotions)
        rounds = [one for one in rounds if not one.fault and stands(one.as_of, one.at)]
        self._last = {
            one.as_of: one
            for one in rounds
            if one.as_of and one.whole and one.records and not one.other_data
        }
        self._dates = sorted(self._last)
        self.rounds = [one for one in rounds if not self._lost_its_events(one)]

    def fault(self, one: Round) -> str | None:
        """What keeps all of the round's models from the alias."""
        if one.other_data:
            return (
                f"This is other data: {one.other_data}. Only `seqbench promote` gives it the alias."
            )
        if before := self._stalled_since(one):
            assert one.newest is not None
            last = moment_of(one.newest)
            return (
                f"No event is new since {occasion(before.as_of)}: "
                f"the last is of {last:%Y-%m-%d %H:%M:%S} UTC."
            )
        return self.health.fault(one)

    def is_alarming(self, one: Round) -> bool:
        """A fault that lasts fails the gate once."""
        if before := self._stalled_since(one):
            return bool(one.other_data or not self._stalled_since(before))
        return bool(one.other_data) or self.health.is_alarming(one)

    def _stalled_since(self, one: Round) -> Round | None:
        """The date before, if this one has no later event."""
        if not one.as_of or one.newest is None:
            return None
        if not (count := bisect_left(self._dates, one.as_of)):
            return None
        date = self._dates[count - 1]
        before = self._last[date]
        known = nanoseconds(date) - 1 if before.newest is None else before.newest
        return before if one.newest <= known else None

    def _lost_its_events(self, one: Round) -> bool:
        """Whether all that was new on its date has been taken out of the files since."""
        last = self._last.get(one.as_of) if one.as_of else None
        if not last or last.id < one.id or last.fingerprint == one.fingerprint:
            return False
        return self._stalled_since(last) is not None
