"""Whole users are held out for validation and the test, and asked for their last event."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import NonNegativeInt, model_validator

from pipeline.config import Share
from pipeline.data.protocol import Protocol

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database


class UserHoldoutProtocol(Protocol):
    holds_out_users = True

    validation_share: Share = 0.1
    test_share: Share = 0.1
    holdout_seed: NonNegativeInt = 0
    # A held-out user has no event before their part, and none that a model may be fitted on.
    queries: Literal["last-event", "each-event"] = "last-event"
    refit: Literal[False] = False

    @model_validator(mode="after")
    def _leaves_users_to_train_on(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share must add up to less than 1")
        return self

    def set_aside(self, database: Database) -> None:
        shares = self.model_dump(include={"validation_share", "test_share"})
        database.create("sides", "draw_sides.sql", seed=self.holdout_seed, **shares)
        database.create("events", "hold_out_users.sql")

    def cuts(self, database: Database, instants: dict[str, Any]) -> pl.DataFrame:
        return database.query("cut_by_user.sql")
