"""Windows of time that end at a run's date, and the points at which their fits end."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from pipeline.data.protocol import Protocol

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database

FitRole = Literal["validation", "test", "served"]
_SECONDS_A_DAY = 86_400
Days = Annotated[float, Field(ge=1 / _SECONDS_A_DAY, le=36_500)]


class WindowProtocol(Protocol):
    """All times are nanoseconds since 1970."""

    needs_times = True
    rolls = True

    queries: Literal["whole-part"] = "whole-part"
    refit: Literal[True] = True
    test_days: Days = 7
    train_days: Days | None = None
    afresh_every: Annotated[int, Field(ge=1, le=100)] = 8  # In windows.

    @property
    def window(self) -> int:
        return span_of(self.test_days)

    def fit_ends(self, end: int) -> dict[FitRole, int]:
        return {"validation": end - 2 * self.window, "test": end - self.window, "served": end}

    def fitted_from(self, end: int) -> int | None:
        return end - span_of(self.train_days) if self.train_days else None

    def since_afresh(self, end: int) -> list[int]:
        """The ends of the fits that lead up to this one. The calendar alone fixes the first."""
        earlier = end // self.window % self.afresh_every
        return list(range(end - earlier * self.window, end + 1, self.window))

    def cuts(self, database: "Database", instants: dict[str, Any]) -> "pl.DataFrame":
        cuts = {name: instants[name] for name in ("validation_from", "test_from")}
        return database.query("cut_by_time.sql", **cuts)


def span_of(days: float) -> int:
    """In whole seconds, so that a twenty-fourth of a day is an hour."""
    return round(days * _SECONDS_A_DAY) * 10**9
