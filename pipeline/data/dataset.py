"""What a dataset is: where its raw files come from and how they become events."""

from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import PositiveInt

from pipeline.config import Config
from pipeline.settings import Settings

if TYPE_CHECKING:
    import polars as pl

Repeats = Literal["keep", "first"]
Ties = Literal["source", "shuffled"]
# Why a row of the files is no event of a split.
LeftOut = Literal["copies", "where", "no_id", "overlaps", "later", "repeats", "cold", "protocol"]
TIEBREAK = "tiebreak"  # A column of events that orders those of one time.


@dataclass(frozen=True)
class Tables:
    """A dataset as read. Ids are text.

    events: user, item, time (nanosecond Datetime in UTC, or null throughout), in source order.
        Then, if the source has them: TIEBREAK, kind, session (or null), and `value:<name>` floats,
        and part.
    items: item, title, attributes (a list of text); None if the source describes no items.
        Then, if the source has them: text (or null), vector (a Float32 array, or null), available,
        since and time (nanoseconds). With `time`, an item has a row for each change.
    """

    events: "pl.LazyFrame"
    items: "pl.DataFrame | None" = None
    left_out: dict[LeftOut, int] = field(default_factory=dict)


class Dataset(Config):
    """Its fields are the keys of a `[[datasets]]` table."""

    terms: ClassVar[str] = ""
    has_attributes: ClassVar[bool] = False
    usual_ties: ClassVar[Ties] = "source"  # What a protocol's ties = "auto" means, given times.

    min_user_events: PositiveInt = 5
    min_item_events: PositiveInt = 5
    repeats: Repeats = "keep"

    def describes_items(self) -> bool:
        return self.has_attributes

    def has_vectors(self) -> bool:
        """Whether its items have text, or ready-made vectors."""
        return False

    def has_kinds(self) -> bool:
        return False

    def text_model(self, folder: Path) -> str | Path | None:
        """The name or the folder of what embeds its items' text, if they have any."""
        return None

    def has_parts(self) -> bool:
        """Whether its events come with a column `part`: train, validation or test."""
        return False

    @abstractmethod
    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        """The raw files by name, downloaded or unpacked into `scratch` if need be.

        `folder` holds the benchmark file. A name must be usable as a file's name.
        """

    @abstractmethod
    def read(self, files: dict[str, Path], scratch: Path) -> Tables: ...

    def read_before(self, files: dict[str, Path], scratch: Path, before: int) -> Tables:
        """As `read`, but a fault at or after this time, in nanoseconds, need not stop it."""
        return self.read(files, scratch)


FILTER_KEYS = set(Dataset.model_fields)
