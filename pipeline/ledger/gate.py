"""The gate's verdict on each model: rounds in the order of their dates, whenever they ran."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pipeline.ledger.facts import Comparison, Gap, Guard, Promotion, Round, Version, moment
from pipeline.ledger.feed import Feed
from pipeline.store.names import occasion

LEVEL = 0.05
_WAY_OUT = "Mend it, or accept it with `seqbench promote`."


@dataclass(frozen=True)
class Question:
    """A comparison that a verdict needs."""

    subject: Version
    accepted: Version
    metric: str


@dataclass(frozen=True)
class Judgement:
    state: Literal["passed", "failed", "pending"]
    text: str = ""
    question: Question | None = None  # Set if it is open, or worth asking again.


@dataclass(frozen=True)
class Judged:
    round: Round
    fault: str | None  # In the data.
    is_alarming: bool  # That fault fails the gate.
    models: dict[str, Judgement]


@dataclass
class Hearing:
    """Goes through one split's history. `timeline` then holds it in order, with the verdicts."""

    feed: Feed
    comparisons: dict[str, list[Comparison]]  # By subject, oldest first.
    timeline: list[Judged | Promotion] = field(default_factory=list)
    # What a later date, or the same one run again, would be held to.
    accepted_after: dict[datetime | None, list[Version]] = field(default_factory=dict)
    _accepted: dict[str, Version] = field(default_factory=dict)
    _failing: dict[str, Version] = field(default_factory=dict)
    _waiting: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        rounds = self.feed.rounds
        promotions = [one for one in self.feed.promotions if not one.rollback]
        self._by_hand = {record.identity for one in promotions for record in one.version.records}
        self._last = {(one.as_of, model): one.id for one in rounds for model in one.models}
        whole = (one for one in rounds if one.whole and one.records and not one.other_data)
        self.first_whole = next(whole, None)
        events: list[Round | Promotion] = [*rounds, *promotions]
        for event in sorted(events, key=lambda one: (moment(_date_of(one), one.at), one.at)):
            if isinstance(event, Promotion):
                self._accept(event.version)
                self.timeline.append(event)
            else:
                self.timeline.append(self._hear(event))
            self.accepted_after[_date_of(event)] = list(self._accepted.values())

    def counts(self, one: Round) -> bool:
        """Narrowed runs count only until the whole file has run."""
        return one.whole or not self.first_whole or one.id < self.first_whole.id

    def _hear(self, one: Round) -> Judged:
        judged = Judged(one, self.feed.fault(one), self.feed.is_alarming(one), {})
        for model, version in ({} if one.other_data else one.versions).items():
            judgement = judged.models[model] = self._judge(one, version)
            if not self.counts(one):
                continue
            if judgement.state == "pending":
                self._waiting.add(model)
            elif judgement.state == "failed":
                self._failing[model] = version
            elif not judged.fault:
                self._accept(version)
        return judged

    def _accept(self, version: Version) -> None:
        self._accepted[version.model] = version
        self._failing.pop(version.model, None)
        self._waiting.discard(version.model)

    def _judge(self, one: Round, version: Version) -> Judgement:
        accepted, guard = self._accepted.get(version.model), one.guard
        if self._by_hand.issuperset(record.identity for record in version.records):
            return Judgement("passed", "accepted by hand.")
        if version.model in self._waiting:
            return Judgement("pending", "an earlier date has yet to be judged.")
        if not (accepted and guard) or _answer_alike(version, accepted):
            return Judgement("passed")
        # Someone who edits and reruns at a desk wants the alias to follow the file.
        if not (guard.asked or one.as_of or accepted.as_of) and accepted.is_from(one.folder):
            return Judgement("passed")
        if accepted.rules != version.rules:
            return self._unchecked(version, f"the rules have changed since {_of(accepted)}")
        question = Question(version, accepted, guard.metric)
        made = [c for c in self.comparisons.get(version.id, []) if c.wanted == guard.metric]
        if exact := [comparison for comparison in made if comparison.accepted == accepted.id]:
            # Weights that were found damaged are gone by the next try, which must clear nothing.
            told = [one for one in exact if one.weights or one.error] or exact
            return self._weigh(told[-1], question, guard, len(one.models))
        if made and self._last[one.as_of, version.model] != one.id:
            # It has been replaced, and perhaps freed, so its verdict stands.
            return self._weigh(made[-1], question, guard, len(one.models))
        return Judgement("pending", f"it has yet to be compared with {_of(accepted)}.", question)

    def _weigh(self, made: Comparison, question: Question, guard: Guard, models: int) -> Judgement:
        def is_real(gap: Gap | None) -> bool:
            # Bonferroni's correction, so that no model's verdict depends on another's.
            return bool(gap and gap.fall > guard.margin and gap.p_value * models < LEVEL)

        then = _of(question.accepted)
        if made.error:
            text = f"it could not be compared with {then} ({made.error}). {_WAY_OUT}"
            return Judgement("failed", text, question)
        if not made.weights:
            return self._unchecked(
                question.subject, f"{then} were freed, or fitted on every target"
            )
        figure = f"{made.metric} is {made.weights.figure:.4f}"
        same = f"on the same {made.weights.queries:,} queries"
        beside = f"{figure}, and {then} get {made.weights.other:.4f} {same}"
        bar = f"by more than {guard.margin * 100:g}% and more than noise"
        if is_real(made.weights):
            return Judgement("failed", f"{beside}: worse {bar}. {_WAY_OUT}")
        if made.pop and is_real(made.pop):
            return Judgement(
                "failed",
                f"{figure}, and pop gets {made.pop.other:.4f}: its lead is under half of what "
                f"{then} had, {bar}. Look at the data, or accept it with `seqbench promote`.",
            )
        return Judgement("passed", f"{beside}.")

    def _unchecked(self, version: Version, why: str) -> Judgement:
        failed = self._failing.get(version.model)
        if failed and failed.records[0].design == version.records[0].design:
            since = occasion(failed.as_of)
            return Judgement("failed", f"it is as it was when it failed on {since}. {_WAY_OUT}")
        return Judgement("passed", f"not compared, as {why}.")


def by_subject(comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    found: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        found.setdefault(comparison.subject, []).append(comparison)
    return found


def _date_of(event: Round | Promotion) -> datetime | None:
    return event.version.as_of if isinstance(event, Promotion) else event.as_of


def _answer_alike(one: Version, other: Version) -> bool:
    ours, theirs = ({record.answers for record in side.records} for side in (one, other))
    return one.id == other.id or (ours == theirs and None not in ours)


def _of(accepted: Version) -> str:
    return f"its weights of {occasion(accepted.as_of)}"
