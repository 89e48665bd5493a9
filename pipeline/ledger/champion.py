"""Who holds the `champion` alias. The gate may veto; only validation chooses."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from pipeline.data.candidates import marked_like
from pipeline.ledger.facts import Promotion, Record, Round, Version
from pipeline.ledger.gate import Hearing, Judged
from pipeline.ledger.recent import contest, recent_windows
from pipeline.store.names import occasion
from pipeline.store.result import FOR_LISTS

ALIAS = "champion"

IsRemoved = Callable[[str, Round], bool]


@dataclass(frozen=True)
class Champion:
    version: Version
    won: str  # How it got the alias.
    held: str = ""  # Why the latest run did not take it.
    by_hand: bool = False

    @property
    def metric(self) -> str:
        return _deciding([self.version])

    @property
    def record(self) -> Record:
        """The best seed."""
        sign, metric = self.version.sign, self.metric
        return max(self.version.records, key=lambda one: sign * one.figures["validation"][metric])

    @property
    def title(self) -> str:
        return f"{self.version.model} of {occasion(self.version.as_of)}"

    @property
    def reason(self) -> str:
        return f"{self.won} {self.held}".strip()


def holders(hearing: Hearing, is_removed: IsRemoved) -> Iterator[tuple[datetime | None, Champion]]:
    """The holder after each event of the timeline, with its date. The last is the champion."""
    rounds = hearing.feed.rounds
    first = next((one for one in rounds if one.versions and not one.other_data), None)
    # A promotion stands and falls with the entry, as a round's results do.
    sources = {record.identity: one for one in rounds for record in one.records}
    holder: Champion | None = None
    # The entry to beat: a date that runs again meets the one that it met the first time.
    incumbent: str | None = None
    past: list[Round] = []  # The whole rounds so far that had a sound window.
    window = None

    def promoted(promotion: Promotion, won: str) -> Champion | None:
        version = promotion.version
        source = sources.get(version.records[0].identity)
        if source and not promotion.rollback and is_removed(version.model, source):
            return holder
        return Champion(version, won.format(f"{promotion.at:%Y-%m-%d %H:%M} UTC"), by_hand=True)

    for event in hearing.timeline:
        if isinstance(event, Promotion):
            holder, date = promoted(event, "It was promoted by hand at {}."), event.version.as_of
            incumbent = holder.version.model if holder else None
        else:
            one, date = event.round, event.round.as_of
            if one.whole and not event.fault and one.window:
                if one.window != window:
                    window, incumbent = one.window, holder.version.model if holder else None
                past.append(one)
            choose = partial(_chosen, one, incumbent, past)
            holder = _after(holder, event, is_removed, one is first, choose)
        if holder:
            yield date, holder
    if (promotions := hearing.feed.promotions) and promotions[-1].rollback:
        won = "It was rolled back to by hand at {}, which holds until the next `seqbench promote`."
        if holder := promoted(promotions[-1], won):
            yield holder.version.as_of, holder


def _after(
    holder: Champion | None,
    judged: Judged,
    is_removed: IsRemoved,
    is_first: bool,
    choose: Callable[[list[Version]], Champion | None],
) -> Champion | None:
    one, date = judged.round, occasion(judged.round.as_of)
    listed = [model for model in one.models if not is_removed(model, one)]
    if not one.whole:
        if holder or not is_first:
            return holder
        won = "It is the best on validation of a narrowed run, and stands in until a whole one."
        return _best((one.versions[model] for model in listed if model in one.versions), won)
    passed = {
        model: one.versions[model]
        for model, judgement in judged.models.items()
        if judgement.state == "passed" and model in listed
    }
    field = list(passed.values())
    if holder and _is_back(holder.version, one, is_removed):
        field.append(holder.version)
    if not holder:
        return None if judged.fault else choose(field)
    model = holder.version.model
    if judged.fault:
        why = "had a fault in its data" if one.symptoms else "brought no new event"
        why = "was on other data" if one.other_data else why
        return replace(holder, held=f"It keeps the alias, as {date} {why}.")
    if model in listed and model not in passed:
        what = "did not pass the gate" if model in judged.models else "has no result"
        return replace(holder, held=f"It keeps the alias, as the {model} of {date} {what}.")
    if holder.by_hand and model in passed and passed[model].id == holder.version.id:
        return replace(holder, held="")
    held = f"It keeps the alias, as no model of {date} passed."
    return choose(field) or replace(holder, held=held)


def _chosen(
    one: Round, incumbent: str | None, past: list[Round], field: list[Version]
) -> Champion | None:
    """Among the versions that passed in `one`. Only windows give a holder a claim to stay."""
    defender = next((version for version in field if version.model == incumbent), None)
    if defender and one.window and not one.is_at_a_desk:
        rivals = [version for version in field if version is not defender]
        earlier = [other.versions for other in recent_windows(one, past, lambda other: other)]
        if outcome := contest(defender, rivals, earlier, _deciding(field)):
            return Champion(*outcome)
    return _best(field, "It is the best on validation of the models that passed.")


def _is_back(version: Version, one: Round, is_removed: IsRemoved) -> bool:
    """Whether it is a result on the round's data, of an entry that was out of the file for it."""
    is_same = (version.as_of, version.fingerprint) == (one.as_of, one.fingerprint)
    return is_same and version.model not in one.models and not is_removed(version.model, one)


def _best(versions: Iterable[Version], won: str) -> Champion | None:
    # Sorted, so that a tie does not go by the order of the file.
    field = sorted(versions, key=lambda version: version.model)
    if not field:
        return None
    metric = _deciding(field)
    means = [(version.mean("validation", metric), version) for version in field]
    ranked = [(version.sign * mean, version) for mean, version in means if mean is not None]
    return Champion(max(ranked, key=lambda pair: pair[0])[1], won)


def _deciding(field: list[Version]) -> str:
    """Entries that lack the deciding metric compete only if all do."""
    metric = field[0].metric
    has_it = any(one.mean("validation", metric) is not None for one in field)
    return metric if has_it else marked_like(FOR_LISTS, metric)
