"""Your own events: any `[[datasets]]` table that has a `path`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from pipeline import progress
from pipeline.data.dataset import Dataset, Tables
from pipeline.data.reading import Dialect, TimeFormat, TimeZone, suffix_of
from pipeline.data.reading.finding import Found, find
from pipeline.datasets._own_settings import Columns, Items, Rule, Text
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.settings import Settings


class Files(Dataset, Dialect):
    usual_ties = "shuffled"  # An export is often sorted by item, and a model would learn that.

    path: Text
    columns: Columns = Columns()
    time_format: TimeFormat | None = None
    time_zone: TimeZone = "UTC"
    where: dict[str, Rule] = {}
    missing: tuple[str, ...] | None = None  # An empty cell is always missing.
    without_id: Literal["drop", "session"] | None = None
    items: Items | None = None
    overlaps: Literal["merge", "keep"] = "merge"
    id_spaces: Literal["keep", "strip"] | None = None

    @model_validator(mode="after")
    def _has_the_columns_that_it_uses(self) -> Self:
        if self.format in ("pairs", "sequences") and (self.where or self.columns != Columns()):
            raise ValueError(f'format = "{self.format}" has no columns to name or filter on')
        if self.without_id == "session" and not self.columns.session:
            raise ValueError('without_id = "session" needs columns = { session = "..." }')
        return self

    def describes_items(self) -> bool:
        return bool(self.items and self.items.attributes)

    def has_kinds(self) -> bool:
        return self.columns.kind is not None

    def listing(self, folder: Path) -> list[Found]:
        """The files of events, then those of items, as they are now. It reads none of them."""
        events, items = self._files(folder)
        return events + items

    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        from pipeline.datasets._deliveries import gather
        from pipeline.datasets._own_events import event_columns
        from pipeline.datasets._own_items import item_columns

        unfinished: set[str] = set()
        events, items = self._files(folder, unfinished)
        if unfinished:
            names = ", ".join(sorted(unfinished)[:3]) + (", ..." if len(unfinished) > 3 else "")
            progress.say(f"  not read, for their temporary names: {names}", "yellow")
        if not events:
            raise NotEnoughDataError(f"no file matches {self.path}, from {folder}")
        files = gather("events", events, self, event_columns(self), scratch)
        if self.items:
            if not items:
                raise SeqbenchError(f"no file matches {self.items.path}, from {folder}")
            files |= gather("items", items, self.items, item_columns(self, self.items), scratch)
        return files

    def read(self, files: dict[str, Path], scratch: Path) -> Tables:
        return self.read_before(files, scratch, None)

    def read_before(self, files: dict[str, Path], scratch: Path, before: int | None) -> Tables:
        from pipeline.data.database import database
        from pipeline.datasets._own_events import EventReader
        from pipeline.datasets._own_items import read_items

        with database(scratch) as db:
            reader = EventReader(db, self, scratch, before)
            events = reader.read(files)
            items = read_items(reader, self.items, files, events) if self.items else None
        return Tables(events, items, dict(+reader.left_out))

    def _files(
        self, folder: Path, unfinished: set[str] | None = None
    ) -> tuple[list[Found], list[Found]]:
        items = find(self.items.path, folder) if self.items else []
        taken = {file.location for file in items}
        events = [
            one
            for one in find(self.path, folder, unfinished)
            if not (one.below and one.location in taken)
        ]
        # The folder of a RecBole dataset also describes users, items and links.
        return [file for file in events if suffix_of(file.name) == ".inter"] or events, items
