"""Which results are current: each date's latest, on its latest data, of the file's entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pipeline.ledger.facts import Record, Round, Version, moment


@dataclass
class Edition:
    """A split on one date."""

    last: Round  # It may have found no data.
    basis: Round | None = None  # The last that had data.
    had_results: bool = False
    seeds: dict[str, list[Record]] = field(default_factory=dict)  # By model.
    sources: dict[str, Round] = field(default_factory=dict)  # The round that last ran each model.

    @property
    def as_of(self) -> datetime | None:
        return self.last.as_of

    @property
    def moment(self) -> datetime:
        return moment(self.as_of, (self.basis or self.last).at)

    @property
    def records(self) -> list[Record]:
        return [record for seeds in self.seeds.values() for record in seeds]

    @property
    def failures(self) -> dict[str, str]:
        rounds = self.sources.items()
        return {model: one.failures[model] for model, one in rounds if model in one.failures}

    @property
    def margins(self) -> dict[str, float]:
        """Of the models whose seeds all come from one run."""
        return {
            model: one.margins[model]
            for model, one in self.sources.items()
            if model in one.margins
            if len(self.seeds[model]) == sum(record.model == model for record in one.records)
        }

    def version(self, model: str) -> Version | None:
        """Unless the model failed, has not run, or is another tool's."""
        source = self.sources.get(model)
        return source.version(self.seeds[model]) if source and model in source.versions else None

    def take(self, new: Round) -> None:
        if new.fault and new.other_data:
            return  # Another file of the same name found nothing.
        self.last, self.had_results = new, self.had_results or bool(new.records)
        if new.fault and not new.withdraws:
            return  # The files may only be out of reach.
        if new.withdraws or not self.basis or self.basis.fingerprint != new.fingerprint:
            self.seeds, self.sources = {}, {}
        self.basis = None if new.withdraws else new
        for model in [] if new.withdraws else new.models:
            fresh = {record.seed: record for record in new.records if record.model == model}
            variants = {record.variant for record in fresh.values()}
            adds_up = not new.whole and model not in new.failures
            earlier = self.seeds.get(model, []) if adds_up else []
            kept = {record.seed: record for record in earlier if record.variant in variants}
            self.seeds[model] = [record for _, record in sorted((kept | fresh).items())]
            self.sources[model] = new

    def drop(self, model: str) -> None:
        del self.seeds[model], self.sources[model]


def editions(rounds: Sequence[Round], listing: Round | None) -> dict[datetime | None, Edition]:
    """By date, oldest first. `rounds` are one split's, in order."""
    found: dict[datetime | None, Edition] = {}
    for one in rounds:
        found.setdefault(one.as_of, Edition(one)).take(one)
    for edition in found.values():
        for model, source in list(edition.sources.items()):
            is_lists = any(not record.is_trained for record in edition.seeds[model])
            if not is_lists and is_removed(model, source, listing):
                edition.drop(model)
    return dict(sorted(found.items(), key=lambda pair: pair[1].moment))


def latest_listing(rounds: Sequence[Round], everywhere: Sequence[Round]) -> Round | None:
    """The last whole run that tells which entries the file has for the split of `rounds`."""
    place = rounds[0].place
    own = [one for one in rounds if not one.other_data and one.fingerprint]
    folder = own[-1].folder if own else None

    def tells(one: Round) -> bool:
        if not (one.whole and one.guard) or one.other_data:
            return False
        if one.place == place and not one.fault:
            return True
        # With no data to go by, a file elsewhere may be another of the same name.
        return (one.place == place or place not in one.places) and one.is_from(folder)

    return next(filter(tells, reversed(everywhere)), None)


def is_removed(model: str, source: Round, listing: Round | None) -> bool:
    """Whether the entry has left the file since it ran in `source`."""
    if not listing or listing.id < source.id:
        return False
    return listing.place != source.place or model not in listing.models
