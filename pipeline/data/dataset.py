"""What a dataset is: where its raw files come from and how they become events."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import PositiveInt

from pipeline.config import Config
from pipeline.settings import Settings

if TYPE_CHECKING:
    import polars as pl

Repeats = Literal["keep", "first"]


@dataclass(frozen=True)
class Tables:
    """A dataset as read. Ids are text.

    events: user, item, time (nanosecond Datetime in UTC, or null throughout), in source order.
    items: item, title, attributes (a list of text); None if the source describes no items.
    """

    events: "pl.LazyFrame"
    items: "pl.DataFrame | None" = None


class Dataset(Config):
    """Its fields are the keys of a `[[datasets]]` table."""

    terms: ClassVar[str] = ""
    has_attributes: ClassVar[bool] = False

    min_user_events: PositiveInt = 5
    min_item_events: PositiveInt = 5
    repeats: Repeats = "keep"

    def describes_items(self) -> bool:
        return self.has_attributes

    @abstractmethod
    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        """The raw files by name, downloaded or unpacked into `scratch` if need be.

        `folder` holds the benchmark file. A name must be usable as a file's name.
        """

    @abstractmethod
    def read(self, files: dict[str, Path], scratch: Path) -> Tables: ...


FILTER_KEYS = set(Dataset.model_fields)
