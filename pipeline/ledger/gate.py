"""The gate's verdict on each model: rounds in the order of their dates, whenever they ran."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from pipeline.ledger.facts import Comparison, Promotion, Round, Version, moment
from pipeline.ledger.feed import Feed
from pipeline.ledger.judgement import WAY_OUT, Judgement, Question, weigh
from pipeline.store.names import occasion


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
    _accepted: dict[str, list[Version]] = field(default_factory=dict)  # Oldest first.
    _failing: dict[str, Version] = field(default_factory=dict)
    _waiting: set[str] = field(default_factory=set)
    _exposed: set[str] = field(default_factory=set)  # To faulty data, since they were accepted.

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
                self._accepted.pop(event.version.model, None)
                self._accept(event.version)
                self.timeline.append(event)
            else:
                self.timeline.append(self._hear(event))
            self.accepted_after[_date_of(event)] = list(chain(*self._accepted.values()))

    def counts(self, one: Round) -> bool:
        """Narrowed runs count only until the whole file has run."""
        return one.whole or not self.first_whole or one.id < self.first_whole.id

    def _hear(self, one: Round) -> Judged:
        judged = Judged(one, self.feed.fault(one), self.feed.is_alarming(one), {})
        if self.feed.health.fault(one):  # Such a window says nothing of a model.
            self._exposed.update(one.models)
            return judged
        for model, version in ({} if one.other_data else one.versions).items():
            judgement = judged.models[model] = self._judge(one, version)
            if not self.counts(one):
                continue
            if judgement.state == "pending":
                self._waiting.add(model)
            elif judgement.state == "failed":
                if judgement.culprit == "model" or not one.window:
                    self._failing[model] = version
            elif not judged.fault:
                self._accept(version)
        return judged

    def _accept(self, version: Version) -> None:
        earlier = self._accepted.get(version.model, [])
        if (window := version.window) and earlier and earlier[-1].rules == version.rules:
            # Those that a run of this window, or of a later one, may still be held to.
            earlier = [one for one in earlier if one.window != window]
            earlier = earlier[max(_ending_by(window.begin, earlier), default=0) :]
        else:
            earlier = []
        self._accepted[version.model] = [*earlier, version]
        self._failing.pop(version.model, None)
        self._waiting.discard(version.model)
        self._exposed.discard(version.model)

    def _bar(self, version: Version) -> Version | None:
        """The last accepted. Where windows overlap, the last that has not seen this one."""
        if not (accepted := self._accepted.get(version.model)):
            return None
        if not version.window or accepted[-1].fingerprint == version.fingerprint:
            return accepted[-1]
        return accepted[max(_ending_by(version.window.begin, accepted), default=-1)]

    def _judge(self, one: Round, version: Version) -> Judgement:
        accepted, guard = self._bar(version), one.guard
        if self._by_hand.issuperset(record.identity for record in version.records):
            return Judgement("passed", "accepted by hand.")
        if version.model in self._waiting:
            return Judgement("pending", "an earlier date has yet to be judged.")
        if guard and one.window:
            served = self._ask(one, Question(version, version, guard.metric))
            if served and served.state != "passed":
                return served
        if not (accepted and guard) or _answer_alike(version, accepted):
            return Judgement("passed")
        if one.is_at_a_desk and not accepted.as_of and accepted.is_from(one.folder):
            return Judgement("passed")
        question = Question(version, accepted, guard.metric)
        if accepted.rules != version.rules:
            return self._unchecked(version, f"the rules have changed since {question.bar}")
        why = f"{question.bar} were freed, or fitted on every target"
        return self._ask(one, question) or self._unchecked(version, why)

    def _ask(self, one: Round, question: Question) -> Judgement | None:
        """None if the comparison could not be made."""
        subject = question.subject
        made = [
            comparison
            for comparison in self.comparisons.get(subject.id, [])
            if comparison.wanted == question.metric
            and (comparison.accepted == subject.id) == question.is_of_served_fit
        ]
        if exact := [c for c in made if c.accepted == question.accepted.id]:
            # Weights that were found damaged are gone by the next try, which must clear nothing.
            made = [c for c in exact if c.weights or c.error] or exact
        elif not made or self._last[one.as_of, subject.model] == one.id:
            return Judgement("pending", f"it has yet to be compared with {question.bar}.", question)
        # Otherwise it has been replaced, and perhaps freed, so its verdict stands.
        judgement = weigh(made[-1], question, one, subject.model in self._exposed)
        if judgement and judgement.is_doubtful and one.window and not question.is_of_served_fit:
            # Accepted weights go stale, and noise must not clear what has been shown to be worse.
            return self._as_it_failed(subject) or judgement
        return judgement

    def _unchecked(self, version: Version, why: str) -> Judgement:
        return self._as_it_failed(version) or Judgement("passed", f"not compared, as {why}.")

    def _as_it_failed(self, version: Version) -> Judgement | None:
        failed = self._failing.get(version.model)
        if failed and failed.design == version.design:
            text = f"it is as it was when it failed on {occasion(failed.as_of)}. {WAY_OUT}"
            return Judgement("failed", text, culprit="model")
        return None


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


def _ending_by(instant: int, versions: list[Version]) -> list[int]:
    """The places of those whose served fit has seen nothing from then on."""
    return [n for n, one in enumerate(versions) if one.window and one.window.end <= instant]
