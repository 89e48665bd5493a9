"""Each user's last event is the test, and the one before it the validation."""

from typing import TYPE_CHECKING, Any

from pipeline.protocols import Protocol

if TYPE_CHECKING:
    import polars as pl

    from pipeline.storage.database import Database


class LeaveOneOut(Protocol):
    def cuts(self, database: "Database", instants: dict[str, Any]) -> "pl.DataFrame":
        return database.query("cut_last_two.sql")
