"""What MLflow should show of the ledger. Imports no MLflow."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from pipeline.ledger.facts import Place, Record
from pipeline.ledger.state import Standing, State
from pipeline.publishing.bulletin import Holder, holder
from pipeline.store import keys
from pipeline.store.outputs import Output
from pipeline.store.result import Result


@dataclass(frozen=True)
class Day:
    """A date with current results."""

    as_of: datetime | None
    records: list[Record]
    verdicts: list[str]
    is_converted: bool  # Format 1 stored all of it, its report too.

    @cached_property
    def key(self) -> str:
        return keys.digest(sorted(record.identity for record in self.records))

    @property
    def content(self) -> str:
        return keys.digest([self.key, self.verdicts])


@dataclass(frozen=True)
class View:
    benchmark: str
    state: State
    as_of: datetime | None  # The date in hand, whose report is brought up to date.
    moves_alias: bool
    # From the store. Each gives None for what `clean` has freed.
    result_of: Callable[[Record], Result | None]
    package_of: Callable[[Result], Output | None]
    summary_of: Callable[[datetime | None], Output]
    restocked: Callable[[Standing], Output | None]

    @cached_property
    def days(self) -> list[Day]:
        """Oldest first."""
        standings = self.state.standings
        days = (
            Day(
                date,
                [record for edition in here.values() for record in edition.records],
                [standings[place].verdict(date).model_dump_json() for place in sorted(here)],
                all(edition.last.guard is None for edition in here.values()),
            )
            for date, here in self.state.dates.items()
        )
        return [day for day in days if day.records]

    @cached_property
    def reports(self) -> dict[datetime | None, Output]:
        """Those that name today's champion. Another date's is remade only if its verdict moves."""
        fresh = [day for day in self.days if day.as_of == self.as_of or day is self.days[-1]]
        return {day.as_of: self.summary_of(day.as_of) for day in fresh}

    @cached_property
    def champions(self) -> list[tuple[Holder, Record]]:
        return [
            (held, standing.champion.record)
            for standing in self.state.standings.values()
            if standing.champion and (held := holder(self.benchmark, standing))
        ]

    @cached_property
    def restocks(self) -> dict[Place, Output]:
        """The packages that stand in for champions' own, whose stock is out of date."""
        standings = self.state.standings.values() if self.moves_alias else []
        return {one.place: package for one in standings if (package := self.restocked(one))}

    @property
    def digest(self) -> str:
        return keys.digest(
            [
                [day.content for day in self.days],
                {str(date): summary.key for date, summary in self.reports.items()},
                [held.model_dump_json() for held, _ in self.champions],
                [package.key for package in self.restocks.values()],
                [str(self.as_of), self.moves_alias],
            ]
        )
