"""Your own events: any `[[datasets]]` table that has a `path` or `parts`."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from pipeline import progress
from pipeline.data.dataset import Dataset, Tables
from pipeline.data.reading import Dialect, TimeFormat, TimeZone
from pipeline.data.reading.finding import Found, find
from pipeline.datasets._own_paths import files_by_role
from pipeline.datasets._own_settings import Columns, Items, Parts, Rule, Text
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.settings import Settings


class Files(Dataset, Dialect):
    usual_ties = "shuffled"  # An export is often sorted by item, and a model would learn that.

    path: Text | None = None
    parts: Parts | None = None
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
        if bool(self.path) == bool(self.parts):
            raise ValueError("give either `path` or `parts`")
        if self.has_bare_lines and (self.where or self.columns != Columns()):
            raise ValueError(f'format = "{self.format}" has no columns to name or filter on')
        if self.without_id == "session" and not self.columns.session:
            raise ValueError('without_id = "session" needs columns = { session = "..." }')
        return self

    @property
    def has_bare_lines(self) -> bool:
        return self.format in ("pairs", "sequences")

    def describes_items(self) -> bool:
        return bool(self.items and self.items.attributes)

    def has_vectors(self) -> bool:
        return bool(self.items and (self.items.text or self.items.vectors))

    def has_kinds(self) -> bool:
        return self.columns.kind is not None

    def text_model(self, folder: Path) -> str | Path | None:
        if not (self.items and self.items.text):
            return None
        own = folder / Path(self.items.text_model).expanduser()
        return own if own.is_dir() else self.items.text_model

    def has_parts(self) -> bool:
        return self.parts is not None

    def event_paths(self) -> dict[str, str]:
        """By role: "events", or the names of the parts in their order."""
        return (
            self.parts.model_dump(exclude_none=True) if self.parts else {"events": str(self.path)}
        )

    def listing(self, folder: Path) -> list[Found]:
        """All files that its tables depend on, as they are now. It reads none of them."""
        found = [file for files in files_by_role(self, folder)[0].values() for file in files]
        model = self.text_model(folder)
        return found + (find(".", model) if isinstance(model, Path) else [])

    def locate(self, settings: Settings, folder: Path, scratch: Path) -> dict[str, Path]:
        from pipeline.datasets._deliveries import gather
        from pipeline.datasets._own_columns import layout_of

        (found, unread), paths = files_by_role(self, folder), self.event_paths()
        for reason, names in unread.items():
            if some := ", ".join(sorted(names)[:3]) + ", ..." * (len(names) > 3):
                progress.say(f"  not read{reason}: {some}", "yellow")
        files: dict[str, Path] = {}
        for role in found:
            dialect, wanted = layout_of(self, role, own_items="items" in found)
            if not found[role]:
                error = NotEnoughDataError if role in paths else SeqbenchError
                raise error(f"no file matches {paths.get(role, dialect.path)}, from {folder}")
            files |= gather(role, found[role], dialect, wanted, scratch)
        return files

    def read(self, files: dict[str, Path], scratch: Path) -> Tables:
        return self.read_before(files, scratch, None)

    def read_before(self, files: dict[str, Path], scratch: Path, before: int | None) -> Tables:
        from pipeline.data.database import database
        from pipeline.datasets._own_events import EventReader
        from pipeline.datasets._own_items import read_items

        with database(scratch) as db:
            reader = EventReader(db, self, files, scratch, before)
            events = reader.read()
            items = read_items(reader, self.items, events) if self.items else None
        return Tables(events, items, dict(+reader.left_out))
