"""Your own events: any `[[datasets]]` table that has a `path`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, StrictStr, model_validator

from pipeline import progress
from pipeline.config import Config
from pipeline.data.dataset import Dataset, Tables
from pipeline.data.reading import Column, Dialect, TimeFormat, TimeZone, suffix_of
from pipeline.data.reading.finding import Found, find
from pipeline.datasets._deliveries import gather
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.settings import Settings

Text = Annotated[str, Field(min_length=1)]
Value = StrictStr | StrictBool | StrictInt


class Columns(Config):
    """One that is left out is looked for under its usual names. `time = false`: there is none."""

    user: Column | None = None
    item: Column | None = None
    time: Column | StrictBool | None = None

    @model_validator(mode="after")
    def _are_consistent(self) -> Self:
        given = [column for column in dict(self).values() if column]
        if self.time is True:
            raise ValueError("time takes a column, or false if the rows are in order of time")
        if len(set(given)) < len(given):
            raise ValueError("user, item and time must be different columns")
        places = sum(isinstance(column, int) for column in given)
        if places not in (0, 2 if self.time is False else 3):
            raise ValueError("for a file with no header, give every column by its place")
        return self


class Range(Config):
    min: float | None = None
    max: float | None = None


def _no_fraction(rule: Any) -> Any:
    if isinstance(rule, float):
        raise ValueError(f'give a range, such as {{ min = {rule} }}, or the cell\'s text, "{rule}"')
    return rule


Rule = Value | Annotated[tuple[Value, ...], Field(min_length=1)] | Range


class Items(Dialect):
    """A table with a row for each item."""

    path: Text
    item: Column | None = None
    title: Column | None = None
    attributes: tuple[Column, ...] = ()
    split_on: str | None = None


class Files(Dataset, Dialect):
    usual_ties = "shuffled"  # An export is often sorted by item, and a model would learn that.

    path: Text
    columns: Columns = Columns()
    time_format: TimeFormat | None = None
    time_zone: TimeZone = "UTC"
    where: dict[str, Annotated[Rule, BeforeValidator(_no_fraction)]] = {}
    items: Items | None = None
    overlaps: Literal["merge", "keep"] = "merge"
    id_spaces: Literal["keep", "strip"] | None = None

    @model_validator(mode="after")
    def _lines_have_no_columns(self) -> Self:
        if self.format in ("pairs", "sequences") and (self.where or self.columns != Columns()):
            raise ValueError(f'format = "{self.format}" has no columns to name or filter on')
        return self

    def describes_items(self) -> bool:
        return bool(self.items and self.items.attributes)

    def listing(self, folder: Path) -> list[Found]:
        """The files of events, then those of items, as they are now. It reads none of them."""
        return self._event_files(folder) + (find(self.items.path, folder) if self.items else [])

    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        unfinished: set[str] = set()
        events = self._event_files(folder, unfinished)
        if unfinished:
            names = ", ".join(sorted(unfinished)[:3]) + (", ..." if len(unfinished) > 3 else "")
            progress.say(f"  not read, for their temporary names: {names}", "yellow")
        if not events:
            raise NotEnoughDataError(f"no file matches {self.path}, from {folder}")
        files = gather("events", events, self, scratch)
        if self.items:
            if not (items := find(self.items.path, folder)):
                raise SeqbenchError(f"no file matches {self.items.path}, from {folder}")
            files |= gather("items", items, self.items, scratch)
        return files

    def read(self, files: dict[str, Path], scratch: Path) -> Tables:
        return self.read_before(files, scratch, None)

    def read_before(self, files: dict[str, Path], scratch: Path, before: int | None) -> Tables:
        from pipeline.data.database import database
        from pipeline.datasets._own_events import EventReader
        from pipeline.datasets._own_items import read_items

        with database(scratch) as db:
            events = EventReader(db, self, scratch, before).read(files)
            return Tables(events, read_items(db, self, files, events, scratch))

    def _event_files(self, folder: Path, unfinished: set[str] | None = None) -> list[Found]:
        files = find(self.path, folder, self.items.path if self.items else None, unfinished)
        # The folder of a RecBole dataset also describes users, items and links.
        return [file for file in files if suffix_of(file.name) == ".inter"] or files
