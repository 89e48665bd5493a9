"""A benchmark's results over all its runs and dates: one small record a run, in the store."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain

from pydantic import BaseModel, TypeAdapter

from pipeline.store import keys
from pipeline.store.outputs import Store
from pipeline.store.result import Cell, Result


class Entry(BaseModel):
    cell: Cell
    ref: str
    identity: str
    fingerprint: str
    variant: str
    metrics: dict[str, dict[str, float]]
    recorded: datetime

    @property
    def moment(self) -> datetime:
        """A result without a date holds all that was known when it was last run."""
        return datetime.fromisoformat(self.cell.as_of) if self.cell.as_of else self.recorded


_RECORD = TypeAdapter(list[Entry])


@dataclass(frozen=True)
class History:
    store: Store
    benchmark: str

    @property
    def _prefix(self) -> str:
        return f"history/{keys.digest(self.benchmark)}"

    def record(self, results: Sequence[Result]) -> None:
        """Makes these the current results for their cells, also if they had been replaced."""
        now = datetime.now(UTC)
        entries = [
            Entry(
                cell=one.cell,
                ref=one.output.ref,
                identity=one.identity,
                fingerprint=one.fingerprint,
                variant=one.variant,
                metrics=one.metrics,
                recorded=now,
            )
            for one in results
        ]
        name = keys.digest(sorted(entry.identity for entry in entries))
        self.store.write(f"{self._prefix}/{name}.json", _RECORD.dump_json(entries))

    def forget(self, identities: Container[str]) -> None:
        """Until they are recorded again."""
        for name, entries in self._records().items():
            kept = [entry for entry in entries if entry.identity not in identities]
            if len(kept) < len(entries):
                self.store.write(name, _RECORD.dump_json(kept))

    def _records(self) -> dict[str, list[Entry]]:
        names = [found["path"] for found in self.store.listing(self._prefix)]
        return {name: _RECORD.validate_json(self.store.read(name) or b"[]") for name in names}

    @cached_property
    def entries(self) -> list[Entry]:
        """Oldest first, replaced ones included."""
        return sorted(chain(*self._records().values()), key=lambda entry: entry.recorded)

    def current(self) -> list[Entry]:
        return _latest(self.entries)

    def beside(self, cell: Cell, fingerprint: str) -> list[Entry]:
        """The current results that may be ranked with one of this cell and fingerprint."""
        return [
            entry
            for entry in self.current()
            if (entry.cell.dataset, entry.cell.protocol, entry.cell.as_of, entry.fingerprint)
            == (cell.dataset, cell.protocol, cell.as_of, fingerprint)
        ]

    def before(self, seeds: Sequence[Result]) -> list[Entry]:
        """What preceded one model's results: the previous date's, or the last that differed."""
        cell = seeds[0].cell
        own = [entry for entry in self.entries if entry.cell.entrant == cell.entrant]
        if cell.as_of:
            date = datetime.fromisoformat(cell.as_of)
            earlier = [entry for entry in own if entry.cell.as_of and entry.moment < date]
        else:
            replaced_by = {one.cell: one.identity for one in seeds}
            earlier = [
                entry
                for entry in own
                if entry.cell.as_of or replaced_by.get(entry.cell) not in (None, entry.identity)
            ]
        if not earlier:
            return []
        last = max(earlier, key=lambda entry: (entry.moment, entry.recorded))
        return [entry for entry in _latest(earlier) if entry.cell.as_of == last.cell.as_of]

    def results(self, entries: Iterable[Entry]) -> list[Result]:
        """Those of the entries whose outputs the store still holds."""
        outputs = (self.store.find(entry.ref) for entry in entries)
        return [Result(output) for output in outputs if output]


def _latest(entries: Sequence[Entry]) -> list[Entry]:
    """Each cell's last entry, unless the model has changed and run since with other seeds."""
    variants = {(entry.cell.entrant, entry.cell.as_of): entry.variant for entry in entries}
    return [
        entry
        for entry in {entry.cell: entry for entry in entries}.values()
        if entry.variant == variants[entry.cell.entrant, entry.cell.as_of]
    ]
