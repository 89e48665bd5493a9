"""All users are cut at the same two instants, so no model trains on anyone's future."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from pipeline.config import Instant, Share, nanoseconds
from pipeline.data.protocol import Protocol
from pipeline.errors import NotEnoughDataError

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database


class GlobalTimeProtocol(Protocol):
    """A cut is an instant, or the share of all targets that lie before it."""

    needs_times = True

    validation_from: Share | Instant = 0.8
    test_from: Share | Instant = 0.9
    refit: bool = True

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        first, second = self.validation_from, self.test_from
        if type(first) is type(second) and first >= second:  # type: ignore[operator]
            raise ValueError("validation_from must come before test_from")
        return self

    def instants(self, database: Database) -> dict[str, int]:
        first, second = (
            nanoseconds(cut)
            if isinstance(cut, datetime)
            else database.row("time_quantile.sql", share=cut)["nanoseconds"]
            for cut in (self.validation_from, self.test_from)
        )
        if first >= second:
            raise NotEnoughDataError("no time lies between validation_from and test_from")
        return {"validation_from": first, "test_from": second}

    def cuts(self, database: Database, instants: dict[str, Any]) -> pl.DataFrame:
        return database.query("cut_by_time.sql", **instants)
