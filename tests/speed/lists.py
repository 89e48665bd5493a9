"""`seqbench recommend` for many users, held to the logged model's answers."""

import resource

import polars as pl

from tests.speed.champions import crowned
from tests.speed.files import write_benchmark
from tests.speed.generator import generated_log
from tests.speed.processes import seqbench
from tests.speed.report import at_most

ITEMS, EVENTS_A_USER, K, SAMPLE, MOST_MB = 100_000, 10, 10, 1000, 4000
HORIZON = {"name": "horizon", "dim": 32, "layers": 1, "epochs": 1, "loss": "sampled-softmax"}
HORIZON |= {"mixer": False}


def run(report, options):
    add = report.table(
        "The champion's lists, from the raw file",
        ["Users", "Items", "Rows", "Seconds", "CPU s", "Peak MB", "Goal", "Equal lists"],
        f"A horizon of {HORIZON['dim']} dimensions, one layer and no mixer, fitted on a small "
        f"log of the same items. The lists of {SAMPLE:,} users are compared with the logged "
        "model's.",
    )
    home, logs, users = options.scratch, options.cache / "logs", options.listed_users
    model = crowned(home, _benchmark(home, generated_log(logs, 2 * ITEMS, ITEMS)))
    log, out = generated_log(logs, users * EVENTS_A_USER, ITEMS, users=users), home / "a.parquet"
    before = _cpu_seconds()
    done = seqbench(home, "recommend", _benchmark(home, log), "--out", out, "--k", K)
    costs = done.seconds, _cpu_seconds() - before, done.peak_mb, at_most(done.peak_mb, MOST_MB)
    written = pl.read_parquet(out)
    equal = _count_equal(model, pl.read_parquet(log), written)
    add(written["user"].n_unique(), ITEMS, len(written), *costs, f"{equal:,} of {SAMPLE:,}")


def _benchmark(home, log):
    keys = {"path": str(log), "min_user_events": 1, "min_item_events": 1}
    return write_benchmark(home, "generated", "leave-one-out", [HORIZON], **keys)


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _count_equal(model, events, written):
    """No user of the log has two events at one time, so their order is that of the rows."""
    import mlflow.pyfunc

    chosen = written.filter(rank=1)["user"].sample(SAMPLE, seed=0).implode()
    asked = events.filter(pl.col("user").is_in(chosen))
    asked = asked.group_by("user").agg(items="item", times="time").sort("user")
    lists = written.filter(pl.col("user").is_in(chosen)).group_by("user").agg("item").sort("user")
    logged = mlflow.pyfunc.load_model(model).predict(asked, {"k": K})["items"]
    return sum(one == other for one, other in zip(lists["item"].to_list(), logged, strict=True))
