"""Each user's last event is the test, and the one before it the validation."""

from typing import TYPE_CHECKING, Any

from pipeline.data.protocol import Protocol

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database


class LeaveOneOutProtocol(Protocol):
    def cuts(self, database: Database, instants: dict[str, Any]) -> pl.DataFrame:
        return database.query("cut_last_two.sql")
