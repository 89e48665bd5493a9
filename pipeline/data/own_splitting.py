"""The split of an own protocol: shows it the events, and checks the parts that it gives them."""

from dataclasses import dataclass

import polars as pl

from pipeline.data.event_writer import EventWriter
from pipeline.data.protocol import OwnProtocol
from pipeline.data.reading.table import shown
from pipeline.data.split import PARTS
from pipeline.data.splitting import Splitter
from pipeline.data.stored_events import BASKET
from pipeline.errors import NotEnoughDataError, SeqbenchError

_PARTS = ("train", *PARTS)
_EVENT = "event"


@dataclass(frozen=True)
class OwnSplitter(Splitter):
    protocol: OwnProtocol

    def _kept(self, writer: EventWriter, fitted_before: int | None) -> tuple[pl.DataFrame, int]:
        users, items = super()._kept(writer, fitted_before)
        if not items:
            return users, items
        events = pl.concat(block for _, block in writer.blocks(self.db.query("list_sizes.sql")))
        given = self._for_people(events, users["id"], writer.kinds.names)
        assigned = self._checked(self.protocol.parts(given.clone()), given)
        rows = events["source_row"].gather(assigned[_EVENT])
        self.db.view_frame("assigned", assigned.select("part", source_row=rows))
        writer.counts["dropped by the protocol"] = len(events) - len(assigned)

        # Numbered before the parts are set: as under any per-user cut, all that is kept is fitted.
        self.db.create("events", "keep_assigned.sql", placed=False)
        kept = self._indexed(fitted_before, by_row=writer.seed is None)
        self.db.create("events", "keep_assigned.sql", placed=True)
        return kept

    def _for_people(self, events: pl.DataFrame, users: pl.Series, kinds: list[str]) -> pl.DataFrame:
        items = self.db.query("list_kept.sql", side="items")["id"]
        columns: dict[str, pl.Expr | pl.Series] = {
            _EVENT: pl.int_range(pl.len()),
            "user": users.gather(events["user"]),
            "item": items.gather(events["item"]),
            "time": pl.col("nanoseconds").cast(pl.Datetime("ns", "UTC")),
        }
        columns |= {"kind": pl.Series(kinds).gather(events["kind"])} if kinds else {}
        further = events.select(pl.col(f"^(is_target|session|value:.*|{BASKET})$"))
        return events.select(**columns).hstack(further)

    def _checked(self, returned: object, given: pl.DataFrame) -> pl.DataFrame:
        """The events that are kept, in order: `event`, and `part` as a number."""
        rows = returned.collect() if isinstance(returned, pl.LazyFrame) else returned
        if not isinstance(rows, pl.DataFrame) or not {_EVENT, "part"} <= set(rows.columns):
            raise self._fault(f"must return the events with their '{_EVENT}' and a column 'part'")
        numbers = rows[_EVENT]
        if not (
            numbers.dtype.is_integer()
            and numbers.is_in(given[_EVENT].implode()).fill_null(False).all()
        ):
            raise self._fault(f"changed the column '{_EVENT}', by which the events are known")
        if not len(rows):
            raise NotEnoughDataError(str(self._fault("keeps no event")))

        text = pl.col("part").cast(pl.String)
        rows = rows.sort(_EVENT).select(
            _EVENT, text, place=text.cast(pl.Enum(_PARTS), strict=False)
        )
        rows = given[rows[_EVENT]].hstack(rows.select("part", pl.col("place").to_physical()))
        place, goes_on = pl.col("place"), pl.col("user") == pl.col("user").shift()
        faults = {
            "returns {event} twice": pl.col(_EVENT) == pl.col(_EVENT).shift(),
            "gives {event} the part {part}, not train, validation or test; to leave an event out, "
            "drop its row": place.is_null(),
            "puts {event} in {part}, after one in {before}; each user's parts must run train, "
            "validation, test": goes_on & (place < place.shift()),
        }
        if BASKET in rows:
            parted = goes_on & (pl.col(BASKET) == pl.col(BASKET).shift()) & (place != place.shift())
            faults['cuts a basket before {event}, though ties are "together"'] = parted
        for problem, faulty in faults.items():
            for row in rows.with_columns(before=text.shift()).filter(faulty).head(1).to_dicts():
                event = (
                    f"event {row[_EVENT]} (user {shown(row['user'])}, item {shown(row['item'])})"
                )
                parts = {name: shown(row[name]) for name in ("part", "before")}
                raise self._fault(problem.format(event=event, **parts))
        return rows.select(_EVENT, part="place")

    def _fault(self, problem: str) -> SeqbenchError:
        return SeqbenchError(f"{type(self.protocol).__name__}.parts {problem}")
