"""A ready-made split: the dataset's `parts` are kept as they are."""

from typing import TYPE_CHECKING, Any, Literal

from pipeline.data.dataset import Dataset
from pipeline.data.protocol import Protocol

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database

# The share of the training part that validates, if no part is given for that.
VALIDATING = 0.1


class GivenProtocol(Protocol):
    """With refit = "auto", the tested model is fitted on just the part given as `train`."""

    needs_parts = True

    refit: bool | Literal["auto"] = "auto"  # type: ignore[assignment]

    def filter_for(self, dataset: Dataset) -> dict[str, Any]:
        unfiltered = {"min_user_events", "min_item_events"} - dataset.model_fields_set
        return super().filter_for(dataset) | dict.fromkeys(unfiltered, 1)

    def settings(self, database: Database) -> dict[str, Any]:
        refit = not _has_validation(database) if self.refit == "auto" else self.refit
        return super().settings(database) | {"refit": refit}

    def cuts(self, database: Database, instants: dict[str, Any]) -> pl.DataFrame:
        database.create("parts", "cut_as_given.sql")
        if _has_validation(database):
            return database.query("list_given_cuts.sql")
        if database.row("count_tested_users.sql")["mostly_new"]:
            return database.query("cut_last_sessions.sql", share=VALIDATING)
        return database.query("cut_end_of_training.sql", share=VALIDATING)


def _has_validation(database: Database) -> bool:
    return bool(database.row("count_validation.sql")["events"])
