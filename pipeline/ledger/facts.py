"""What the ledger holds. A fact says what happened, and is never changed."""

from datetime import datetime
from functools import cached_property
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pipeline.data.candidates import marked
from pipeline.store import keys
from pipeline.store.result import FOR_LISTS, Result

Place = tuple[str, str]  # The labels of a dataset and a protocol.


class Window(BaseModel, frozen=True):
    """The test part of a rolling protocol, in nanoseconds. The end is not in it."""

    begin: int
    end: int


class Tally(BaseModel, frozen=True):
    """A metric's values, summed over each of some fixed groups of users.

    A user's id decides the group, so tallies pair up between models and add up over windows.
    """

    metric: str
    queries: list[int]
    sums: list[float]


class Symptom(BaseModel, frozen=True):
    """A measure of a window's events that is far below its usual range."""

    name: str
    share: float  # Of its usual value.
    text: str


class Record(BaseModel, frozen=True):
    """One seed's result."""

    model: str
    seed: int
    ref: str
    identity: str
    variant: str  # Equal for seeds with the same data, code and settings.
    design: str | None = None  # Equal for the same code and settings, on any data.
    answers: str | None = None  # Equal for the same answers to the same queries.
    figures: dict[str, dict[str, float]]  # By part: the deciding metric, and that for lists.
    tallies: dict[str, Tally] = {}  # By part, under a rolling protocol.

    @classmethod
    def of(cls, result: Result, metric: str, tallies: dict[str, Tally] | None = None) -> Record:
        return cls(
            model=result.cell.model,
            seed=result.cell.seed,
            ref=result.output.ref,
            identity=result.identity,
            variant=result.variant,
            design=result.design,
            answers=result.sources["scored"].key,
            figures=deciding_figures(result.metrics, metric),
            tallies=tallies or {},
        )

    @property
    def is_trained(self) -> bool:
        """Another tool's lists have a test part only."""
        return "validation" in self.figures


def deciding_figures(
    metrics: dict[str, dict[str, float]], metric: str
) -> dict[str, dict[str, float]]:
    names = metric, FOR_LISTS, marked(FOR_LISTS, True)
    return {
        part: {name: values[name] for name in names if name in values}
        for part, values in metrics.items()
    }


class Guard(BaseModel, frozen=True):
    """The gate's settings at the time of a run."""

    metric: str  # As the file names it.
    margin: float
    asked: bool  # The file has a gate or a schedule.


class Conditions(BaseModel, frozen=True):
    """Where, when and under which rules results were made."""

    dataset: str
    protocol: str
    as_of: datetime | None
    folder: str | None  # Of the benchmark file. Unknown for what format 1 stored.
    metric: str
    sign: int  # 1 if higher is better, else -1.
    fingerprint: str | None = None
    rules: dict[str, Any] = {}  # The filter's and the protocol's settings.
    window: Window | None = None

    @property
    def place(self) -> Place:
        return self.dataset, self.protocol

    def is_from(self, folder: str | None) -> bool:
        return None in (folder, self.folder) or folder == self.folder

    def version(self, records: list[Record]) -> Version:
        return Version(
            **{name: getattr(self, name) for name in Conditions.model_fields}, records=records
        )


class Version(Conditions, frozen=True):
    """One model's seeds on one split."""

    records: list[Record]

    @property
    def model(self) -> str:
        return self.records[0].model

    @property
    def design(self) -> str | None:
        return self.records[0].design

    @cached_property
    def id(self) -> str:
        return keys.digest(sorted(record.identity for record in self.records))

    def mean(self, part: str, metric: str) -> float | None:
        values = [record.figures.get(part, {}).get(metric) for record in self.records]
        return None if None in values else fmean(value or 0.0 for value in values)


class Round(Conditions, frozen=True):
    """What one run did on one split."""

    kind: Literal["round"] = "round"
    at: datetime  # When the run read its data. A step that is done again does not move it.
    recorded: datetime
    whole: bool
    places: list[Place] = []  # All that the run covered.
    models: list[str] = []  # All that it was to run here.
    records: list[Record] = []
    margins: dict[str, float] = {}  # Half the 95% interval of each model's test figure.
    failures: dict[str, str] = {}  # A model's label to the reason.
    fault: str | None = None  # Why no model could run.
    starved: bool = False  # The fault is that a date has too little data.
    withdraws: bool = False  # That is certain enough to take the date's results back.
    other_data: str | None = None  # Why this is not the champion's data.
    newest: int | None = None  # The last event before the date, in nanoseconds.
    symptoms: list[Symptom] = []  # Of its window.
    guard: Guard | None = None  # None for what format 1 stored.
    audit: str | None = None
    outputs: list[str] = []  # Of its steps, from the split on.
    data: list[str] = []  # The copies of the dataset that it read.

    @property
    def id(self) -> tuple[datetime, datetime]:
        """It also orders rounds, oldest first."""
        return self.at, self.recorded

    @property
    def is_at_a_desk(self) -> bool:
        """Someone who edits and reruns, with no date and no gate, wants the alias to follow."""
        return not (self.as_of or (self.guard and self.guard.asked))

    @cached_property
    def versions(self) -> dict[str, Version]:
        """Those of the trained models that did not fail, by label."""
        seeds: dict[str, list[Record]] = {}
        for record in self.records:
            if record.is_trained and record.model not in self.failures:
                seeds.setdefault(record.model, []).append(record)
        return {model: self.version(records) for model, records in seeds.items()}


class Sighting(BaseModel, frozen=True):
    """The state of a dataset's files as a dated run found it."""

    kind: Literal["sighting"] = "sighting"
    at: datetime
    as_of: datetime
    dataset: str  # As a slug.
    whole: bool
    digests: dict[str, str]  # By aspect. Empty if the files could not be read.


class Gap(BaseModel, frozen=True):
    """A figure beside the one that it should not fall behind, on the same queries."""

    queries: int
    figure: float
    other: float
    fall: float  # Positive if the figure is worse, as a share.
    p_value: float  # One-sided: of so large a fall if there were none.


class Comparison(BaseModel, frozen=True):
    """Today's queries, put to a version, to the accepted one and to `pop`.

    A version that is compared with itself has its served fit held to its tested one.
    """

    kind: Literal["comparison"] = "comparison"
    at: datetime
    subject: str  # The versions' ids.
    accepted: str
    wanted: str  # The guard's metric.
    metric: str = ""
    weights: Gap | None = None  # None if they were not to be had.
    pop: Gap | None = None  # None if the accepted version had no clear lead.
    error: str | None = None


class Promotion(BaseModel, frozen=True):
    """The alias, moved by hand."""

    kind: Literal["promotion"] = "promotion"
    at: datetime
    version: Version
    rollback: bool
    adopts: tuple[datetime, datetime] | None = None  # The round whose other data now counts.


class Release(BaseModel, frozen=True):
    """`clean` was told that the runs so far need not be kept."""

    kind: Literal["release"] = "release"
    at: datetime
    before: datetime | None  # Only those of earlier dates; None for all.

    def covers(self, at: datetime, as_of: datetime | None) -> bool:
        return at < self.at and (not self.before or bool(as_of and as_of < self.before))


Fact = Annotated[Round | Sighting | Comparison | Promotion | Release, Field(discriminator="kind")]


def moment(as_of: datetime | None, at: datetime) -> datetime:
    """A run without a date, or with one still to come, knows the events up to when it ran."""
    return min(as_of or at, at)
