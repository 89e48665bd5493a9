"""The ledger's verdicts and champions, in the words that every output shares."""

from datetime import datetime
from typing import TYPE_CHECKING

from pydantic import BaseModel

from pipeline.ledger.champion import ALIAS
from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place, Round, Version
from pipeline.ledger.recent import over, recent_windows, record_of, sample
from pipeline.ledger.state import Standing, Verdict
from pipeline.publishing.trend import change, means
from pipeline.store.names import heading, occasion, slug
from pipeline.store.result import grouped

if TYPE_CHECKING:
    from pipeline.evaluation.leaderboard import Board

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
    is_held: bool = False  # It keeps the alias, as a later run could not take it.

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

    validation: str = ""  # These three are sentences, if there is something to say.
    winner: str = ""
    change: str = ""

    @property
    def title(self) -> str:
        return f"{self.dataset} / {self.protocol}" + f", as of {occasion(self.as_of)}" * bool(
            self.as_of
        )

    @property
    def shipping(self) -> str:
        return self.champion.sentence if self.champion else NO_CHAMPION

    @property
    def evidence(self) -> list[str]:
        lines = [self.winner, self.validation, *recent_lines(self.recent), self.change]
        return list(filter(None, lines))

    @property
    def ruling(self) -> list[str]:
        verdict = f"Verdict: {self.verdict.state}. {blame(self.verdict)}".strip()
        return [verdict, *self.verdict.causes]

    @property
    def lines(self) -> list[str]:
        """What to ship, how sure that is, what has changed, and any failure."""
        return [self.shipping, *self.evidence, *self.ruling]

    @property
    def urgent_first(self) -> list[str]:
        """The same, for where only the beginning may be seen."""
        if self.verdict.state == "passed":
            return self.lines
        return [*self.ruling, self.shipping, *self.evidence]

    def beside(self, board: Board) -> Bulletin:
        champion = self.champion.model if self.champion else None
        return self.model_copy(update={"winner": _winner(board, champion)})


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
        is_held=bool(champion.held),
        reason=champion.reason + (waiting if standing.questions else ""),
    )


def bulletin(benchmark: str, standing: Standing, as_of: datetime | None) -> Bulletin:
    (dataset, protocol), edition = standing.place, standing.editions[as_of]
    return Bulletin(
        dataset=dataset,
        protocol=protocol,
        as_of=as_of,
        verdict=standing.verdict(as_of),
        champion=holder(benchmark, standing),
        recent=recent_figures(standing, edition),
        validation=_validation(edition),
        change=change(standing, edition),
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
    lines = []
    for alike in grouped(figures, lambda one: one.windows):
        if alike[0].windows > 1:
            what = f"Test {heading(alike[0].metric)} {over(alike[0].windows)}"
            lines.append(f"{what}: {in_short(list(map(str, alike)))}.")
    return lines


def in_short(names: list[str], most: int = MOST_NAMED) -> str:
    return ", ".join(names[:most]) + f", and {len(names) - most} more" * (len(names) > most)


def _validation(edition: Edition) -> str:
    if len(found := means(edition, "validation")) < 2:
        return ""
    leading = ", ".join(f"{model} {mean:.4f}" for model, mean in list(found.items())[:3])
    return f"Validation {heading(edition.last.metric)}, which chooses: {leading}."


def _winner(board: Board, champion: str | None) -> str:
    best, *others = board.ranked
    figures = {row.model: row.figures[board.metric] for row in board.ranked}
    words = f"The best test {heading(board.metric)} is that of {best.model}, {figures[best.model]}"
    if tied := [row.model for row in others if row.tied]:
        words += f", which cannot be told from {in_short(tied)}"
    elif any(row.p_value is not None for row in others):
        words += ", which beats all others" + " with these weights" * best.is_one_draw
    if champion and champion != best.model and champion in figures:
        words += f"; {champion} has {figures[champion]}"
    return f"{words}."
