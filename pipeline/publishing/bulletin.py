"""The ledger's verdicts and champions, in the words that every output shares."""

from datetime import datetime

from pydantic import BaseModel

from pipeline.ledger.champion import ALIAS
from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place
from pipeline.ledger.state import Standing, Verdict
from pipeline.store.names import occasion, slug

NO_CHAMPION = "There is no champion."


class Holder(BaseModel, frozen=True):
    """The result that has the alias."""

    name: str  # In MLflow's registry.
    model: str
    as_of: datetime | None
    seed: int
    identity: str
    metric: str
    validation: float | None  # The mean over seeds.
    reason: str

    @property
    def uri(self) -> str:
        return f"models:/{self.name}@{ALIAS}"

    @property
    def sentence(self) -> str:
        return f"The champion is {self.model} of {occasion(self.as_of)}. {self.reason}"


class Bulletin(BaseModel, frozen=True):
    """A split on one date, and the champion as it is now."""

    dataset: str
    protocol: str
    as_of: datetime | None
    verdict: Verdict
    champion: Holder | None

    @property
    def lines(self) -> list[str]:
        champion = self.champion.sentence if self.champion else NO_CHAMPION
        return [f"Verdict: {self.verdict.state}.", *self.verdict.causes, champion]


class DateFigures(BaseModel, frozen=True):
    """A date's current results, as means over seeds."""

    as_of: datetime | None
    metric: str
    test: dict[str, float]  # By model, best first.
    other_rules: str | None  # How they differ from those of the latest date.


def registry_name(benchmark: str, place: Place) -> str:
    return ".".join(map(slug, (benchmark, *place)))


def holder(benchmark: str, standing: Standing) -> Holder | None:
    if not (champion := standing.champion):
        return None
    waiting = " The gate has yet to judge a run, and the alias stays until it has."
    return Holder(
        name=registry_name(benchmark, standing.place),
        model=champion.version.model,
        as_of=champion.version.as_of,
        seed=champion.record.seed,
        identity=champion.record.identity,
        metric=champion.metric,
        validation=champion.version.mean("validation", champion.metric),
        reason=champion.reason + (waiting if standing.questions else ""),
    )


def bulletin(benchmark: str, standing: Standing, as_of: datetime | None) -> Bulletin:
    dataset, protocol = standing.place
    return Bulletin(
        dataset=dataset,
        protocol=protocol,
        as_of=as_of,
        verdict=standing.verdict(as_of),
        champion=holder(benchmark, standing),
    )


def date_figures(edition: Edition, latest: Edition) -> DateFigures:
    then, now = edition.basis or edition.last, latest.basis or latest.last
    means = {
        model: mean
        for model, seeds in edition.seeds.items()
        if seeds and (mean := then.version(seeds).mean("test", then.metric)) is not None
    }
    changed = [
        f"{name.partition('.')[2]} = {then.rules.get(name, 'none')}"
        for name in sorted(then.rules | now.rules)
        if means and now.rules and then.rules.get(name) != now.rules.get(name)
    ]
    return DateFigures(
        as_of=edition.as_of,
        metric=then.metric,
        test=dict(sorted(means.items(), key=lambda pair: -then.sign * pair[1])),
        other_rules=(", ".join(changed) if then.rules else "unknown") if changed else None,
    )
