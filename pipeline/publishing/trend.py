"""A split's figures from date to date, from the ledger alone."""

from datetime import datetime

from pydantic import BaseModel

from pipeline.ledger.current import Edition
from pipeline.ledger.state import Standing
from pipeline.store.names import heading, occasion


class DateFigures(BaseModel, frozen=True):
    """A date's current results, as means over seeds."""

    as_of: datetime | None
    metric: str
    test: dict[str, float]  # By model, best first.
    margins: dict[str, float]  # Half the 95% interval, if one run made all of a model's seeds.
    other_rules: str | None  # How they differ from those of the latest date.


def means(edition: Edition, part: str) -> dict[str, float]:
    """Of the deciding metric, best first."""
    then = edition.basis or edition.last
    found = {
        model: mean
        for model, seeds in edition.seeds.items()
        if seeds and (mean := then.version(seeds).mean(part, then.metric)) is not None
    }
    return dict(sorted(found.items(), key=lambda pair: -then.sign * pair[1]))


def date_figures(edition: Edition, latest: Edition) -> DateFigures:
    then, now, test = (
        edition.basis or edition.last,
        latest.basis or latest.last,
        means(edition, "test"),
    )
    changed = [
        f"{name.partition('.')[2]} = {then.rules.get(name, 'none')}"
        for name in sorted(then.rules | now.rules)
        if test and now.rules and then.rules.get(name) != now.rules.get(name)
    ]
    return DateFigures(
        as_of=edition.as_of,
        metric=then.metric,
        test=test,
        margins=edition.margins,
        other_rules=(", ".join(changed) if then.rules else "unknown") if changed else None,
    )


def dates_up_to(standing: Standing, own: Edition) -> list[Edition]:
    """The dated results on the same data. Not later ones, so an old report stays as it is."""
    return [
        edition
        for edition in standing.editions.values()
        if edition.as_of and edition.records and edition.moment <= own.moment
        if standing.is_own_data(edition) == standing.is_own_data(own)
    ]


def change(standing: Standing, own: Edition) -> str:
    """A sentence on what has become of the alias and its entry since the date before, if any."""
    earlier = [one for one in dates_up_to(standing, own) if one is not own]
    if not (earlier and (holder := standing.holders.get(own.as_of))):
        return ""
    model, before = holder.version.model, standing.holders.get(earlier[-1].as_of)
    then, now = date_figures(earlier[-1], own), date_figures(own, own)
    news = f"the alias has stayed with {model}"
    if not before or before.version.model != model:
        news = f"the alias has gone {f'from {before.version.model} ' if before else ''}to {model}"
    if then.other_rules:
        news += f", and the rules have changed (they were {then.other_rules})"
    elif model in then.test and model in now.test:
        figures = f"from {then.test[model]:.4f} to {now.test[model]:.4f}"
        news += f", whose test {heading(now.metric)} went {figures}"
    return f"Since {occasion(then.as_of)}, {news}."
