"""`status`, `recommend` and `table` from the command line and from Python, and embedding text."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

from tests.speed.files import write_benchmark
from tests.speed.latency import DATASET
from tests.speed.processes import MeasurementError, call, seqbench, watch

MODELS = [{"name": name} for name in ("recent-pop", "repeat", "transitions")]
FIRST, LAST, DATES = "2011-11-16", "2011-11-18", 1000
DAY = timedelta(days=1)


def run(report, options):
    logs, home = Path(os.environ.get("SEQBENCH_RAW_DIR", ""), "logs").absolute(), options.scratch
    if not logs.is_dir():
        raise MeasurementError(f"the public logs must be in $SEQBENCH_RAW_DIR: {logs}")
    keys = DATASET | {"path": str(logs / "online-retail")}
    daily = write_benchmark(home, "retail", {"name": "rolling", "test_days": 1}, MODELS, **keys)
    daily.write_text('schedule = "daily"\n' + daily.read_text())
    add = report.table(
        "Whole processes on Online Retail, with three counting models",
        ["Work", "CLI s", "Python s", "Peak MB"],
    )

    def both(work, arguments, code):
        cli = seqbench(home, *arguments)
        python = watch([sys.executable, "-c", f"from pipeline import api; api.{code}"], home)
        add(work, cli.seconds, python.seconds, cli.peak_mb)

    done = seqbench(home, "backfill", daily, "--from", FIRST, "--to", LAST)
    add("backfill, 3 dates", done.seconds, None, done.peak_mb)
    file, lists, paper = (repr(str(one)) for one in (daily, home / "b.csv", home / "b"))
    status = ["status", daily], f"status({file})"
    recommend = ["recommend", daily, "--out", home / "a.csv"], f"recommend({file}, {lists})"
    both("status, 3 dates", *status)
    both("recommend", *recommend)
    both(
        "table",
        ["table", daily, "--ours", "repeat", "--as-of", LAST, "--out", home / "a"],
        f"table({file}, ours='repeat', as_of='{LAST}', out={paper})",
    )
    call("commands.prolong_ledger", home, benchmark=daily)
    both(f"status, {DATES:,} dates", *status)

    add = report.table("Embedding Beauty's titles", ["Texts", "First s", "Cached s", "Peak MB"])
    done = call("commands.time_embedding", home, items=logs / "amazon-beauty" / "items.csv.gz")
    add(*done.result, done.peak_mb)


def prolong_ledger(benchmark):
    """Enters the last date's facts again for each later day, as if every one had run."""
    from pipeline.definition.benchmark import load_benchmark
    from pipeline.steps.job import Job

    ledger = Job(load_benchmark(benchmark)).ledger
    rounds = [one for one in ledger.facts() if one.kind == "round"]
    last = earlier = max(rounds, key=lambda one: one.as_of)
    made = [one for one in ledger.facts() if one.kind == "comparison"]
    for days in range(1, DATES - len(rounds) + 1):
        later, comparisons = _days_later(last, days), []
        for model, version in later.versions.items():
            for one in (one for one in made if one.subject == last.versions[model].id):
                accepted = version if one.accepted == one.subject else earlier.versions[model]
                ids = {"subject": version.id, "accepted": accepted.id}
                comparisons.append(one.model_copy(update=ids))
        ledger.append([earlier := later])
        ledger.append(comparisons)


def _days_later(one, days):
    shift, tag = days * 86_400 * 10**9, f"-{days}"
    fields = one.model_dump()
    for record in fields["records"]:
        record |= {name: record[name] + tag for name in ("identity", "answers", "variant")}
    moved = {"as_of": one.as_of + days * DAY}
    moved |= {name: fields[name] + timedelta(microseconds=days) for name in ("at", "recorded")}
    moved["window"] = {name: instant + shift for name, instant in fields["window"].items()}
    moved |= {"newest": one.newest + shift, "fingerprint": one.fingerprint + tag}
    return type(one)(**fields | moved)


def time_embedding(items):
    import polars as pl

    from pipeline.settings import read_settings
    from pipeline.steps.embedding import TextModel
    from pipeline.store.outputs import Store

    texts, seconds = pl.read_csv(items)["title"].fill_null("").to_list(), []
    for _ in range(2):
        started, settings = time.perf_counter(), read_settings()
        TextModel("sentence-transformers/all-MiniLM-L6-v2", Store(settings), settings).embed(texts)
        seconds.append(time.perf_counter() - started)
    return len(texts), *seconds
