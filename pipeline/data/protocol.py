"""What a protocol is: how events are cut into parts and what is asked of a model."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PositiveInt,
    StrictBool,
    StrictInt,
    StrictStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pipeline.config import Config, Share
from pipeline.data.candidates import CandidateRule, is_sampled, marked
from pipeline.data.dataset import FILTER_KEYS, Dataset
from pipeline.errors import SeqbenchError, unknown_name

if TYPE_CHECKING:
    import polars as pl

    from pipeline.data.database import Database

QueryRule = Literal["whole-part", "each-event", "last-event"]
IDLE_SEED = 'tie_seed needs ties = "shuffled" or "together"'


def at(cutoffs: tuple[int, ...], *metrics: str) -> tuple[str, ...]:
    return tuple(f"{metric}_at_{cutoff}" for metric in metrics for cutoff in cutoffs)


LIST_METRICS = at((10, 20), "recall", "mrr", "ndcg", "ild", "coverage", "novelty", "gini")


def _several(kinds: Any) -> Any:
    return kinds if isinstance(kinds, list | tuple) else [kinds]


KindNames = Annotated[tuple[StrictStr | StrictBool | StrictInt, ...], BeforeValidator(_several)]


class Protocol(Config):
    """A step is what a query can ask for: a target or, with ties together, an instant with one."""

    metrics: ClassVar[tuple[str, ...]] = LIST_METRICS
    needs_times: ClassVar[bool] = False
    needs_parts: ClassVar[bool] = False
    holds_out_users: ClassVar[bool] = False
    rolls: ClassVar[bool] = False  # Its fits end at instants, and are shared between dates.

    queries: QueryRule = "last-event"
    seen: Literal["auto", "hidden", "ranked"] = "auto"
    refit: bool = False
    max_history: PositiveInt | None = None
    select_by: str = "ndcg_at_10"
    ties: Literal["auto", "source", "shuffled", "together"] = "auto"
    tie_seed: NonNegativeInt = 0
    target_kinds: KindNames | None = None
    candidates: CandidateRule | None = None
    test_users: PositiveInt | Literal["all"] | None = None  # By default all, unless too many.

    @field_validator("target_kinds")
    @classmethod
    def _in_one_order(cls, kinds: KindNames | None) -> KindNames | None:
        if kinds == ():
            raise ValueError("name at least one kind; without target_kinds, every kind is a target")
        return kinds and tuple(sorted(set(kinds), key=repr))

    @model_validator(mode="after")
    def _seed_has_an_effect(self) -> Self:
        if self.tie_seed and self.ties == "source":
            raise ValueError(IDLE_SEED)
        return self

    @model_validator(mode="after")
    def _selects_by_its_own_figures(self) -> Self:
        if is_sampled(self.select_by) and not self.candidates:
            raise ValueError(f"select_by = '{self.select_by}' needs candidates")
        object.__setattr__(self, "select_by", self.metric(self.select_by))  # It is frozen.
        return self

    def metric(self, reference: str) -> str:
        """As this protocol reports it: among candidates, `hr_at_10` is `sampled_hr_at_10`."""
        return marked(reference, self.candidates is not None)

    def require_fit(self, dataset: Dataset, pair: str) -> None:
        """Refuses what the settings alone rule out. `pair` names the two for the message."""
        if self.target_kinds and not dataset.has_kinds():
            raise SeqbenchError(
                f"{pair}: target_kinds needs each event's kind, which your own data gets from "
                'columns = { kind = "..." }'
            )
        if self.needs_parts and not dataset.has_parts():
            raise SeqbenchError(
                f"{pair}: this protocol keeps a ready-made split, so the dataset needs "
                'parts = { train = "...", test = "..." } in place of path'
            )
        if dataset.has_parts() and not self.needs_parts:
            raise SeqbenchError(
                f'{pair}: a dataset with parts needs the protocol "given". To cut it anew, name '
                "its files in path; to keep this protocol for other data, set its datasets"
            )

    def filter_for(self, dataset: Dataset) -> dict[str, Any]:
        """The dataset's settings for the cold filter and for repeats."""
        return dataset.model_dump(mode="json", include=FILTER_KEYS)

    def settings(self, database: "Database") -> dict[str, Any]:
        """With those settled that follow from the data, but for `seen`, `ties` and `candidates`."""
        return self.model_dump(mode="json") | {"candidates": None}

    def set_aside(self, database: "Database") -> None:
        """May put events outside the fitted period, before the cold filter counts any."""

    def instants(self, database: "Database") -> dict[str, int]:
        """Times, in nanoseconds, at which all users are cut. `test_from` ends the fitted period."""
        return {}

    @abstractmethod
    def cuts(self, database: "Database", instants: dict[str, Any]) -> "pl.DataFrame":
        """For each user: validation_from, test_from and events, all counted in events.

        A cut may be counted in steps, as validation_step or test_step.
        """


class ShareProtocol(Protocol):
    """Cuts every user at the same shares of their own steps."""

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


class OwnProtocol(Protocol):
    """The base of a user's protocol. Its annotated attributes are its settings."""

    data_files: ClassVar[tuple[str, ...]] = ()  # That it reads, relative to its class's file.
    model_config = ConfigDict(validate_default=True)

    @field_validator("queries", "seen", "ties")
    @classmethod
    def _is_a_known_rule(cls, rule: str, info: ValidationInfo) -> str:
        """A subclass that gives one another default may well annotate it as any text."""
        known = get_args(Protocol.model_fields[str(info.field_name)].annotation)
        if rule not in known:
            raise ValueError(unknown_name("rule", rule, known))
        return rule

    @abstractmethod
    def parts(self, events: "pl.DataFrame") -> "pl.DataFrame | pl.LazyFrame":
        """The events to keep, in any order, with a column `part`: train, validation or test.

        `events` holds each user's in order, after the date and the cold filter: event (the row's
        number), user, item, time, is_target, and any of kind, session, `value:<name>` and basket.
        """

    def cuts(self, database: "Database", instants: dict[str, Any]) -> "pl.DataFrame":
        database.create("parts", "cut_as_given.sql")
        return database.query("list_given_cuts.sql")
