"""What a protocol is: how events are cut into parts and what is asked of a model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from pipeline.config import Config, Share

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database

QueryRule = Literal["whole-part", "each-event", "last-event"]
IDLE_SEED = 'tie_seed needs ties = "shuffled"'


def at(cutoffs: tuple[int, ...], *metrics: str) -> tuple[str, ...]:
    return tuple(f"{metric}_at_{cutoff}" for metric in metrics for cutoff in cutoffs)


LIST_METRICS = at((10, 20), "recall", "mrr", "ndcg", "ild", "coverage", "novelty", "gini")


class Protocol(Config):
    metrics: ClassVar[tuple[str, ...]] = LIST_METRICS
    needs_times: ClassVar[bool] = False

    queries: QueryRule = "last-event"
    seen: Literal["auto", "hidden", "ranked"] = "auto"
    refit: bool = False
    max_history: PositiveInt | None = None
    select_by: str = "ndcg_at_10"
    ties: Literal["auto", "source", "shuffled"] = "auto"
    tie_seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _seed_has_an_effect(self) -> Self:
        if self.tie_seed and self.ties == "source":
            raise ValueError(IDLE_SEED)
        return self

    def instants(self, database: "Database") -> dict[str, int]:
        """Times, in nanoseconds, at which all users are cut. `test_from` ends the fitted period."""
        return {}

    @abstractmethod
    def cuts(self, database: "Database", instants: dict[str, Any]) -> "pl.DataFrame":
        """For each user: validation_from, test_from and events, all counted in events."""


class ShareProtocol(Protocol):
    """Cuts every user at the same shares of their own events."""

    validation_from: Share
    test_from: Share

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.validation_from >= self.test_from:
            raise ValueError("validation_from must be less than test_from")
        return self

    def cuts(self, database: "Database", instants: dict[str, Any]) -> "pl.DataFrame":
        return database.query(
            "cut_by_share.sql", validation_from=self.validation_from, test_from=self.test_from
        )
