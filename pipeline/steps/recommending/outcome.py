"""What was written, and what its reader should know."""

from pathlib import Path

from pydantic import BaseModel

from pipeline.publishing.bulletin import Holder
from pipeline.recommender.id_files import named


class Recommended(BaseModel):
    path: Path
    champion: Holder
    k: int
    users: int = 0
    rows: int = 0
    without_history: int = 0  # Users who got the popular items.
    short_lists: int = 0  # With fewer than k items, or none.
    unknown_users: list[str] = []  # Of `users`: the events do not have them.
    unknown_items: list[str] = []  # Of `only`: the champion cannot rank them.
    sold_out: list[str] = []  # Of `only`.
    guarded_cells: int = 0
    is_superseded: bool = False  # A run that began later has written the file, so that one stays.

    @property
    def summary(self) -> str:
        if self.is_superseded:
            return f"{self.path} was written from a later reading meanwhile, and stays as it is."
        return f"Wrote {self.rows:,} rows for {self.users:,} users to {self.path}"

    @property
    def notes(self) -> list[str]:
        ids = {
            "Unknown users, who get the popular items": self.unknown_users,
            "Items that the champion does not know, and cannot list": self.unknown_items,
            "Items that are not available": self.sold_out,
        }
        counts = {
            "Users with no known history, who get the popular items": self.without_history,
            f"Users with fewer than {self.k} items left to list": self.short_lists,
            "Cells whose id starts like a formula, and so got a ' in front (Parquet keeps ids as "
            "they are)": self.guarded_cells,
        }
        notes = [f"{what}: {len(some):,} ({named(some)})" for what, some in ids.items() if some]
        return notes + [f"{what}: {count:,}" for what, count in counts.items() if count]
