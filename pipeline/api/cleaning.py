"""The Python call behind `seqbench clean`."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from pipeline.config import Moment, listed, parse_moment
from pipeline.errors import SeqbenchError, unknown_name
from pipeline.ledger.facts import Release
from pipeline.ledger.log import ledgers
from pipeline.ledger.state import derive
from pipeline.settings import read_settings
from pipeline.store.outputs import Store
from pipeline.store.sweeping import Freed, sweep


def clean(
    *,
    days: float = 7,
    before: Moment | None = None,
    forget: Collection[str] = (),
    dry_run: bool = False,
) -> Freed:
    """Deletes replaced results, old copies of the data and what crashes left behind.

    Nothing younger than `days` goes, since a run in progress may need it. Runs for dates `before`
    that time, and those of the benchmarks in `forget`, do not count as kept. MLflow is untouched.
    """
    settings, now, date = read_settings(), datetime.now(UTC), parse_moment(before)
    found, forget = {one.benchmark: one for one in ledgers(Store(settings))}, listed(forget)
    for benchmark in forget:
        if benchmark not in found:
            raise SeqbenchError(unknown_name("benchmark", benchmark, found))
    kept: set[str] = set()
    for name, ledger in found.items():
        release = Release(at=now, before=None if name in forget else date)
        new = [release] if date or name in forget else []
        kept |= derive([*ledger.facts(), *new]).kept
        if new and not dry_run:
            ledger.append(new)
    return sweep(settings, kept, now - timedelta(days=days), dry_run)
