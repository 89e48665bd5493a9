"""The ledger's verdicts and champions, in the words that every output shares."""

from datetime import datetime

from pydantic import BaseModel

from pipeline.ledger.champion import ALIAS
from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place, Round, Version
from pipeline.ledger.recent import over, recent_windows, record_of, sample
from pipeline.ledger.state import Standing, Verdict
from pipeline.store.names import occasion, slug
from pipeline.store.result import grouped

NO_CHAMPION = "There is no champion."
MOST_NAMED = 5  # Models in a sentence.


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


class RecentFigure(BaseModel, frozen=True):
    """A model's mean over recent test windows: those in which it had today's code and settings."""

    model: str
    metric: str
    mean: float
    margin: float | None  # Half the 95% interval.
    windows: int

    def __str__(self) -> str:
        return f"{self.model} {self.mean:.4f}" + (f" ±{self.margin:.4f}" if self.margin else "")


class Bulletin(BaseModel, frozen=True):
    """A split on one date, and the champion as it is now."""

    dataset: str
    protocol: str
    as_of: datetime | None
    verdict: Verdict
    champion: Holder | None
    recent: list[RecentFigure] = []  # Those with the most windows first, then the best.

    @property
    def lines(self) -> list[str]:
        champion = self.champion.sentence if self.champion else NO_CHAMPION
        verdict = f"Verdict: {self.verdict.state}. {blame(self.verdict)}".strip()
        return [verdict, *self.verdict.causes, *recent_lines(self.recent), champion]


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
        recent=recent_figures(standing, standing.editions[as_of]),
    )


def blame(verdict: Verdict) -> str:
    words = {"data": "The data is at fault.", "model": "A model is at fault."}
    return " ".join(words[culprit] for culprit in verdict.at_fault)


def recent_figures(standing: Standing, edition: Edition) -> list[RecentFigure]:
    """Empty unless the protocol rolls. Earlier windows with a fault in their data are left out."""
    if not ((today := edition.basis) and today.window):
        return []

    def basis(one: Edition) -> Round:
        return one.basis or one.last

    def versions(one: Edition) -> dict[str, Version]:
        return {model: version for model in one.seeds if (version := one.version(model))}

    sound = [one for one in standing.editions.values() if standing.is_sound(one)]
    earlier = recent_windows(today, sound, basis) if standing.is_own_data(edition) else []
    fields, figures = list(map(versions, [edition, *earlier])), []
    for model, version in fields[0].items():
        if record := list(record_of(version, fields, "test").values()):
            pooled, metric = sample(record, "test"), version.records[0].tallies["test"].metric
            if metric == today.metric:
                figures.append(
                    RecentFigure(
                        model=model,
                        metric=metric,
                        mean=pooled.mean,
                        margin=pooled.margin,
                        windows=len(record),
                    )
                )
    return sorted(figures, key=lambda one: (-one.windows, -today.sign * one.mean, one.model))


def recent_lines(figures: list[RecentFigure]) -> list[str]:
    """Means over different windows do not compare, so each number of them has a line."""
    from pipeline.publishing.tables import heading  # It needs Polars, which a DAG file does not.

    lines = []
    for alike in grouped(figures, lambda one: one.windows):
        if alike[0].windows > 1:
            more = f", and {len(alike) - MOST_NAMED} more" * (len(alike) > MOST_NAMED)
            what = f"Test {heading(alike[0].metric)} {over(alike[0].windows)}"
            lines.append(f"{what}: {', '.join(map(str, alike[:MOST_NAMED]))}{more}.")
    return lines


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
