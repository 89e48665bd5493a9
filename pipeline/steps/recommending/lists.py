"""Asks the champion what each user does next."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from pipeline import progress
from pipeline.data.ranking import NO_ITEM
from pipeline.data.reading import Dialect
from pipeline.definition.recommending import Recommending
from pipeline.errors import SeqbenchError
from pipeline.ledger.facts import Place
from pipeline.publishing.bulletin import Holder, holder
from pipeline.recommender import packed
from pipeline.recommender.contents import catalogue_in, replace_stock
from pipeline.recommender.entry import Loaded
from pipeline.recommender.id_files import named, read_ids
from pipeline.recommender.latest import LatestHistories, order_events
from pipeline.recommender.stock import Stock
from pipeline.recommender.table_files import DraftFile, drafting
from pipeline.steps.fetch import fetch
from pipeline.steps.fitting.costs import measured_device
from pipeline.steps.job import Job
from pipeline.steps.judge import settle
from pipeline.steps.prepare import prepare
from pipeline.steps.recommending.outcome import Recommended
from pipeline.steps.recommending.paths import ListPaths
from pipeline.steps.restock import stocktaking
from pipeline.steps.stored import package_of, results_of
from pipeline.store.result import Result

_COLUMNS = pl.Schema({"user": pl.String, "rank": pl.Int32, "item": pl.String, "score": pl.Float32})
_USERS_AT_ONCE, _ROWS_AT_ONCE = 2**14, 2**20


def write_lists(job: Job, wanted: Recommending) -> Recommended:
    """Whatever the job's date, it takes the champion and the files as they are now."""
    read_at, job = time.time_ns(), replace(job, as_of=None, force=False)
    dataset, protocol = wanted.split_among(job.benchmark.splits)
    paths, source = ListPaths.of(wanted, job.benchmark), dataset.load()
    champion, result = _champion(job, (dataset.label, protocol.label))
    outcome = Recommended(path=paths.out, champion=champion, k=wanted.k)
    with ExitStack() as stack:
        scratch, folder = (stack.enter_context(job.store.scratch()) for _ in range(2))
        how = Dialect(encoding=wanted.encoding), getattr(source, "id_spaces", None) == "strip"
        users = read_ids(paths.users, "user", *how, scratch) if paths.users else None
        only = read_ids(paths.only, "item", *how, scratch) if paths.only else None
        written = filter(None, (paths.out, paths.item_vectors))
        files = [stack.enter_context(drafting(path)) for path in written]

        package, prepared = package_of(job, result), prepare(job, dataset, fetch(job, dataset))
        rules = result.sources["split"].info["protocol"]
        order_events(prepared.path("events.parquet"), source, rules, scratch)
        device = stack.enter_context(measured_device(job.settings, {}))
        entry = stack.enter_context(packed.running(package, folder))
        today = stocktaking(result, package, prepared)
        stock = today.stock() if today else Stock(np.zeros(0, np.int64), [])
        replace_stock(folder, _within(only, stock, folder, outcome))
        model = packed.load(entry, folder, device.type, bool(paths.item_vectors))
        if paths.item_vectors:
            _write_vectors(model, champion, files[1])

        histories = LatestHistories.read(scratch, users, model.items, model.kinds)
        if not histories.knows_an_item:
            raise SeqbenchError(
                f"the champion knows no item of today's events; its ids are like "
                f"{named(model.items[:3])}"
            )
        files[0].write(_rows(model, histories, outcome), _COLUMNS)
        lock = job.settings.home / "recommend.lock"
        # The lists last, as whoever watches them may then read the vectors.
        placed = [file.put_in_place(read_at, lock) for file in reversed(files)]
    outcome.is_superseded, outcome.rows = not placed[-1], files[0].rows
    outcome.guarded_cells = sum(file.guarded for file in files)
    outcome.users, outcome.unknown_users = len(histories.users), histories.strangers.to_list()
    outcome.without_history = int((histories.lengths == 0).sum())
    return outcome


def _champion(job: Job, place: Place) -> tuple[Holder, Result]:
    title, name = " / ".join(place), job.benchmark.name
    standing = job.ledger.state().standings.get(place)
    if standing and standing.questions:  # Until the gate has judged, the champion is in doubt.
        settle(job)
        standing = job.ledger.state().standings[place]
    if not (standing and standing.champion and (held := holder(name, standing))):
        advice = "`seqbench status` says why" if standing else "run the benchmark first"
        raise SeqbenchError(f"{name} has no champion on {title}; {advice}")
    if not (results := results_of(job, [standing.champion.record])):
        raise SeqbenchError(
            f"the champion, {standing.champion.title}, is no longer in the store; run it again"
        )
    return held, results[0]


def _within(only: pl.Series | None, stock: Stock, folder: Path, outcome: Recommended) -> Stock:
    """The stock in which all but `only` is sold out."""
    items = pl.Series(catalogue_in(folder) + stock.later_items, dtype=pl.String)
    barred = np.zeros(len(items), bool)
    barred[stock.sold_out] = True
    if only is not None:
        outcome.unknown_items = only.filter(~only.is_in(items.implode())).to_list()
        outcome.sold_out = only.filter(only.is_in(items.filter(barred).implode())).to_list()
        barred |= ~items.is_in(only.implode()).to_numpy()
    if barred.all():
        causes = outcome.notes or ["None is available today"]
        raise SeqbenchError(f"no item is left to recommend. {'. '.join(causes)}")
    return replace(stock, sold_out=np.flatnonzero(barred))


def _rows(
    model: Loaded, histories: LatestHistories, outcome: Recommended
) -> Iterator[pl.DataFrame]:
    ids, done, count = pl.Series(model.items, dtype=pl.String), 0, len(histories.users)
    with progress.bar("recommend") as update:
        for users, asked, own in histories.batches(min(_USERS_AT_ONCE, _ROWS_AT_ONCE // outcome.k)):
            lists, scores = model.lists(asked, outcome.k)
            lists = lists[own]
            listed = lists != NO_ITEM
            outcome.short_lists += int((~listed.all(1)).sum())
            columns = {
                "user": users.gather(listed.nonzero()[0]),
                "rank": listed.cumsum(1, dtype=np.int32)[listed],
                "item": ids.gather(lists[listed]),
            }
            score = pl.lit(None, pl.Float32) if scores is None else pl.Series(scores[own][listed])
            yield pl.DataFrame(columns).with_columns(score=score)
            done += len(users)
            update(done, count, f"{done:,} of {count:,} users")


def _write_vectors(model: Loaded, champion: Holder, file: DraftFile) -> None:
    if not (found := model.item_vectors()):
        raise SeqbenchError(
            f"the champion, {champion.model}, has no item vectors: it does not score by a table "
            "of them, as horizon, sasrec and bpr do"
        )
    vectors, biases = found
    table = pl.DataFrame({"item": model.items[: len(biases)], "bias": biases, "vector": vectors})
    file.write(table.iter_slices(_USERS_AT_ONCE), table.schema)
