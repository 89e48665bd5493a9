"""A benchmark's facts in the store. Each append creates one object, so it needs no lock."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from pydantic import BaseModel

from pipeline.errors import SeqbenchError
from pipeline.ledger import format_1
from pipeline.ledger.facts import Fact, Promotion, Round, Sighting
from pipeline.ledger.state import State, derive
from pipeline.store.names import slug
from pipeline.store.outputs import Store

FORMAT = 2
_FOLDER = "ledger"
_CONVERTED = "from-format-1"
_READERS = 16


class Page(BaseModel):
    format: int = FORMAT
    benchmark: str
    facts: list[Fact]


class Ledger:
    def __init__(self, store: Store, benchmark: str) -> None:
        self.store, self.benchmark = store, benchmark
        self._folder = f"{_FOLDER}/{slug(benchmark)}"
        self._pages: dict[str, Page] = {}
        self._derived: tuple[list[str], State] | None = None

    def append(self, facts: Sequence[Fact]) -> None:
        self._write(f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{_subject(facts[0])}", facts)

    def facts(self) -> list[Fact]:
        return [fact for name in self._read() for fact in self._pages[name].facts]

    def state(self) -> State:
        """As the store has it now. It is the same object while nothing has been appended."""
        names = self._read()
        if not self._derived or self._derived[0] != names:
            facts = [fact for name in names for fact in self._pages[name].facts]
            self._derived = names, derive(facts)
        return self._derived[1]

    def _write(self, title: str, facts: Sequence[Fact]) -> None:
        content = Page(benchmark=self.benchmark, facts=list(facts)).model_dump_json().encode()
        self.store.write(f"{self._folder}/{title}.{_checksum(content)}.json", content)

    def _read(self) -> list[str]:
        names = _pages_in(self.store, self._folder)
        if not any(f"/{_CONVERTED}." in name for name in names) and (
            earlier := format_1.facts(self.store, self.benchmark)
        ):
            self._write(_CONVERTED, earlier)
            names = _pages_in(self.store, self._folder)
        if new := [name for name in names if name not in self._pages]:
            with ThreadPoolExecutor(_READERS) as pool:
                pages = pool.map(lambda name: _page(self.store, name), new)
                self._pages.update(zip(new, pages, strict=True))
        return names


def ledgers(store: Store) -> list[Ledger]:
    """Those of all benchmarks that have run."""
    one_each = {name.split("/")[1]: name for name in _pages_in(store, _FOLDER)}
    names = {_page(store, name).benchmark for name in one_each.values()}
    return [Ledger(store, name) for name in sorted(names | format_1.benchmarks(store, names))]


def _pages_in(store: Store, folder: str) -> list[str]:
    names = (entry["path"] for entry in store.listing(folder))
    # A file manager or a backup may leave files of its own.
    return sorted(name for name in names if name.endswith(".json") and "/." not in name)


def _page(store: Store, name: str) -> Page:
    content = store.read(name) or b""
    if f".{_checksum(content)}." not in name:
        raise SeqbenchError(
            f"the ledger's record {store.location}/{name} is damaged. Restore it from a backup, or "
            "delete it and repeat the run or promotion that its name gives; results stay cached"
        )
    page = json.loads(content)
    if page["format"] > FORMAT:
        raise SeqbenchError(f"{name} was stored by a newer seqbench; upgrade to read it")
    return Page.model_validate(page)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _subject(fact: Fact) -> str:
    if isinstance(fact, Round | Sighting):
        return f"run-as-of-{fact.as_of:%Y%m%dT%H%M}" if fact.as_of else "run"
    return f"promotion-of-{slug(fact.version.model)}" if isinstance(fact, Promotion) else fact.kind
