"""What MLflow should show of the ledger. Imports no MLflow."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from pipeline.ledger.current import Edition
from pipeline.ledger.facts import Place, Record
from pipeline.ledger.state import Standing, State
from pipeline.publishing.bulletin import Bulletin, Holder, bulletin, holder
from pipeline.publishing.tracking.links import view_id
from pipeline.store import keys
from pipeline.store.outputs import Output
from pipeline.store.result import Result

if TYPE_CHECKING:
    from pipeline.evaluation.leaderboard import Board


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
    description: str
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
        latest = (latest_edition(standing) for standing in self.state.standings.values())
        dates = {self.as_of, *(edition.as_of for edition in latest if edition)}
        fresh = [day for day in self.days if day.as_of in dates]
        return {day.as_of: self.summary_of(day.as_of) for day in fresh}

    @cached_property
    def boards(self) -> dict[Place, Board]:
        """Each split's latest."""
        from pipeline.evaluation.leaderboard import Board  # It needs Polars, which a DAG does not.

        found: dict[Place, Board] = {}
        for place, standing in self.state.standings.items():
            if edition := latest_edition(standing):
                boards = (Board(**one) for one in self.reports[edition.as_of].info["boards"])
                by_place = {(one.dataset, one.protocol): one for one in boards}
                found |= {place: by_place[place]} if place in by_place else {}
        return found

    @cached_property
    def bulletins(self) -> list[Bulletin]:
        """On each split's latest date, which may have no result."""
        found = []
        for place, standing in self.state.standings.items():
            edition = next(reversed(standing.editions.values()))
            told, board = bulletin(self.benchmark, standing, edition.as_of), self.boards.get(place)
            if edition.sources or edition.last.fault:  # Or the split has left the file.
                found.append(told.beside(board) if board and edition.records else told)
        return found

    @cached_property
    def pages(self) -> dict[str, str]:
        """The ids of the splits' saved views, by name."""
        found = {}
        for place in self.boards:
            found[f"Leaderboard: {' / '.join(place)}"] = view_id("leaderboard", place)
            editions = self.state.standings[place].editions.values()
            if sum(bool(one.as_of and one.records) for one in editions) > 1:
                found[f"Over the dates: {' / '.join(place)}"] = view_id("dates", place)
        return found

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
                [one.model_dump_json() for one in self.bulletins],
                [str(self.as_of), self.moves_alias, self.description],
            ]
        )


def latest_edition(standing: Standing) -> Edition | None:
    """With results."""
    return next((one for one in reversed(standing.editions.values()) if one.records), None)
