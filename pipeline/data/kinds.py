"""The kinds of event that a source has, and which of them are targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from pipeline.data.database import Database
from pipeline.data.matching import is_any_of
from pipeline.data.split import Array
from pipeline.errors import SeqbenchError

MAX_KINDS = 1000
_SHOWN = 30


@dataclass(frozen=True)
class Kinds:
    """While a split is made, an event's kind is its place in `names`, which are sorted."""

    names: list[str]
    draws: Array  # For the shuffle of ties.
    targets: list[str] | None  # As the source spells them. None means all.

    @classmethod
    def of_source(cls, db: Database, wanted: Sequence[str | int] | None) -> "Kinds":
        """Later events count too: a kind that only begins after a date is no misspelling."""
        found = db.query("list_kinds.sql")
        names, kind = found["kind"].to_list(), pl.col("kind")
        shown = ", ".join(map(repr, names[:_SHOWN])) + (", ..." if len(names) > _SHOWN else "")
        if len(names) > MAX_KINDS:
            raise SeqbenchError(
                f"{len(names):,} kinds of event exceed the limit of {MAX_KINDS:,}; "
                f"is columns.kind the right column? It holds {shown}"
            )
        for name in wanted or ():
            if found.filter(is_any_of(kind, [name])).is_empty():
                raise SeqbenchError(
                    f"target_kinds names {name!r}, and no event is of that kind. "
                    f"The kinds are {shown}"
                )
        targets = found.filter(is_any_of(kind, wanted))["kind"].to_list() if wanted else None
        return cls(names, found["draw"].to_numpy(), targets)
