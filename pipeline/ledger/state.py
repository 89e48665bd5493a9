"""The one function from facts to all that follows from them."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Literal

from pydantic import BaseModel

from pipeline.ledger.champion import Champion, holders
from pipeline.ledger.current import Edition, editions, is_removed, latest_listing
from pipeline.ledger.facts import (
    Comparison,
    Fact,
    Place,
    Promotion,
    Record,
    Release,
    Round,
    Sighting,
)
from pipeline.ledger.feed import Feed
from pipeline.ledger.gate import Hearing, Judged, by_subject
from pipeline.ledger.judgement import Culprit, Judgement, Question

Ruling = Literal["passed", "failed", "held", "pending", "skipped", "withdrawn"]


class Verdict(BaseModel, frozen=True):
    """What there is to say of a split on one date."""

    state: Ruling
    causes: list[str] = []  # Of any state but `passed`.
    notes: list[str] = []  # What the gate compared for the models that passed.
    at_fault: list[Culprit] = []


@dataclass(frozen=True)
class Standing:
    """One split over all its dates."""

    place: Place
    rounds: list[Round]
    editions: dict[datetime | None, Edition]  # Oldest first.
    hearing: Hearing
    holders: dict[datetime | None, Champion]  # After each date.
    champion: Champion | None

    @cached_property
    def judged(self) -> dict[tuple[datetime, datetime], Judged]:
        return {one.round.id: one for one in self.hearing.timeline if isinstance(one, Judged)}

    @property
    def questions(self) -> list[Question]:
        """The comparisons that are missing. Until they are made, the alias must not move."""
        judgements = (one for judged in self.judged.values() for one in judged.models.values())
        return [one.question for one in judgements if one.question and one.state == "pending"]

    @property
    def stock_round(self) -> Round | None:
        """The last to read the champion's data, whatever its date: it knows what is on sale."""
        folder = self.champion.version.folder if self.champion else None
        own = (one for one in reversed(self.hearing.feed.rounds) if not one.other_data)
        return next((one for one in own if one.data and (one.whole or one.is_from(folder))), None)

    def is_own_data(self, edition: Edition) -> bool:
        judged = self.judged.get(edition.basis.id) if edition.basis else None
        return bool(judged and not judged.round.other_data)

    def is_sound(self, edition: Edition) -> bool:
        judged = self.judged.get(edition.basis.id) if edition.basis else None
        return bool(judged and not judged.fault)

    def has_failed(self, edition: Edition, model: str) -> bool:
        return any(one.state == "failed" for _, one in self._judgements(edition, [model]))

    def alarms(self, as_of: datetime | None, models: Container[str]) -> list[str]:
        """Why a run of these models fails the gate. A model that crashed has failed it already."""
        findings = self._findings(self.editions[as_of], models)
        return findings["failed"] + findings["pending"]

    def verdict(self, as_of: datetime | None) -> Verdict:
        edition = self.editions[as_of]
        findings, last = self._findings(edition, edition.sources), edition.last
        if last.starved and not edition.records:
            if not self.hearing.feed.health.fault(last):
                cause = f"Too little data: {last.fault}"
                state: Ruling = "withdrawn" if edition.had_results else "skipped"
                return Verdict(state=state, causes=[cause])
        else:
            crashes = [f"No model could run: {last.fault}"] if last.fault else []
            crashes += [f"{model} failed: {why}" for model, why in edition.failures.items()]
            findings["failed"] = crashes + findings["failed"]
        notes = findings.pop("passed")
        return Verdict(
            state=next((state for state, lines in findings.items() if lines), "passed"),
            causes=[line for lines in findings.values() for line in lines],
            notes=notes,
            at_fault=self._culprits(edition),
        )

    def _culprits(self, edition: Edition) -> list[Culprit]:
        found = {one.culprit for _, one in self._judgements(edition, edition.sources)}
        data = self.judged.get(edition.basis.id) if edition.basis else None
        if self.hearing.feed.health.fault(edition.last) or (data and data.fault):
            found.add("data")
        if edition.failures:
            found.add("model")
        return sorted(filter(None, found))

    def _judgements(
        self, edition: Edition, models: Container[str]
    ) -> Iterator[tuple[str, Judgement]]:
        for model, source in edition.sources.items():
            judged = self.judged.get(source.id) if model in models else None
            if judged and model in judged.models:
                yield model, judged.models[model]

    def _findings(self, edition: Edition, models: Container[str]) -> dict[Ruling, list[str]]:
        """The gravest first."""
        findings: dict[Ruling, list[str]] = {"failed": [], "pending": [], "held": [], "passed": []}
        health, last = self.hearing.feed.health, edition.last
        if last.starved and (fault := health.fault(last)):
            findings["failed" if health.is_alarming(last) else "held"].append(fault)
        elif edition.basis and (data := self.judged.get(edition.basis.id)):
            if data.fault:
                findings["failed" if data.is_alarming else "held"].append(data.fault)
        elif edition.basis:
            findings["held"].append("Other data has been promoted since.")
        for model, one in self._judgements(edition, models):
            if one.text:
                findings[one.state].append(f"{model}: {one.text}")
        return findings


@dataclass(frozen=True)
class State:
    standings: dict[Place, Standing]
    sightings: list[Sighting]  # Those that `clean` has not released, oldest first.
    kept: set[str]  # The outputs that `clean` must leave, with all that they name.

    @cached_property
    def dates(self) -> dict[datetime | None, dict[Place, Edition]]:
        """Oldest first."""
        found: dict[datetime | None, dict[Place, Edition]] = {}
        for standing in self.standings.values():
            for date, edition in standing.editions.items():
                found.setdefault(date, {})[standing.place] = edition
        return dict(sorted(found.items(), key=lambda pair: max(e.moment for e in pair[1].values())))

    @cached_property
    def current(self) -> dict[str, Record]:
        """By identity."""
        everything = (edition for here in self.dates.values() for edition in here.values())
        return {record.identity: record for edition in everything for record in edition.records}

    @cached_property
    def known(self) -> set[str]:
        """The identities of all results, replaced ones too."""
        rounds = (one for standing in self.standings.values() for one in standing.rounds)
        return {record.identity for one in rounds for record in one.records}


def derive(facts: Iterable[Fact]) -> State:
    """The order of `facts` does not matter."""
    facts = list(facts)

    def all_of[Kind: (Round, Sighting, Comparison, Promotion, Release)](
        kind: type[Kind],
    ) -> list[Kind]:
        return sorted((one for one in facts if isinstance(one, kind)), key=lambda one: one.at)

    rounds = sorted(all_of(Round), key=lambda one: one.id)
    comparisons, releases = by_subject(all_of(Comparison)), all_of(Release)
    standings = {}
    for place in dict.fromkeys(one.place for one in rounds):
        own = [one for one in rounds if one.place == place]
        promotions = [one for one in all_of(Promotion) if one.version.place == place]
        hearing, listing = Hearing(Feed(own, promotions), comparisons), latest_listing(own, rounds)
        # A removed entry keeps the alias rather than leave those who load it with nothing.
        line = list(holders(hearing, partial(is_removed, listing=listing))) or list(
            holders(hearing, lambda *_: False)
        )
        champion = line[-1][1] if line else None
        standings[place] = Standing(
            place, own, editions(own, listing), hearing, dict(line), champion
        )
    sightings = [one for one in all_of(Sighting) if not _is_released(one, releases)]
    kept = {ref for standing in standings.values() for ref in _kept(standing, releases)}
    return State(standings, sightings, kept)


def _is_released(fact: Round | Sighting, releases: Sequence[Release]) -> bool:
    return any(release.covers(fact.at, fact.as_of) for release in releases)


def _kept(standing: Standing, releases: Sequence[Release]) -> set[str]:
    """Current results, and for each date what the alias and the gate would fall back on."""
    if _is_released(standing.rounds[-1], [one for one in releases if not one.before]):
        return set()
    refs = {*next((one.data for one in reversed(standing.rounds) if one.data), [])}
    refs.update(standing.stock_round.data[-1:] if standing.stock_round else [])
    accepted = standing.hearing.accepted_after
    versions = [*next(reversed(accepted.values()), [])]
    versions += [standing.champion.version] if standing.champion else []
    versions += [side for one in standing.questions for side in (one.subject, one.accepted)]
    # With the entries that have left the file, as they are current again if they come back.
    for date, edition in editions(standing.rounds, None).items():
        if not _is_released(edition.last, releases):
            refs.update(record.ref for record in edition.records)
            rounds = {one.id: one for one in (edition.last, *edition.sources.values())}
            refs.update(ref for one in rounds.values() for ref in one.outputs)
            versions += accepted.get(date, [])
            versions += [standing.holders[date].version] if date in standing.holders else []
    return refs | {record.ref for version in versions for record in version.records}
