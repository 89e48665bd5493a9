"""Three models' epochs against a plain eager loop. Needs only torch, numpy and pydantic."""

import argparse
import statistics
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from pipeline.data.split import Log, Task, offsets_of
from pipeline.definition import plugins
from pipeline.training.device import choose_device
from pipeline.training.events import Events
from pipeline.training.trainer import Trainer
from tests.speed import plain
from tests.speed.matched import CASER_AUTHORS, SASREC, SASREC_ROWS, horizon_work, sasrec_work
from tests.speed.pace import Pace, TimeIsUpError
from tests.speed.report import RESULTS, Report, at_least

ML_1M_USERS, ML_1M_ITEMS = 6040, 3416
# A batch shape that comes once an epoch is captured in the third.
MOST_EPOCHS, SECONDS_EACH = 7, 2.5


def made_up_log(users):
    """About as many events a user, and as skewed, as ML-1M."""
    rng = np.random.default_rng(0)
    lengths = (18 + rng.lognormal(4.35, 1.15, users)).clip(max=2300).astype(np.int64)
    items = (rng.random(lengths.sum()) ** 3 * ML_1M_ITEMS).astype(np.int32)
    return items, offsets_of(lengths)


def time_plain(kind, settings, task, log, batch_size, device):
    model = kind(settings, task).to(device)
    loader = model.loader(np.split(log.items, log.offsets[1:-1]), batch_size)
    # Its `loss.item()` waits for the device at every step.
    pace = Pace(len(loader), SECONDS_EACH, warm_up=5)
    with suppress(TimeIsUpError):
        plain.train(model, pace.over(loader), device)
    return pace.figures()


def time_ours(kind, settings, task, log, device):
    model, events = kind(settings, task).to(device), Events(log, task, device)
    steps = model.epoch(events, settings.batch_size).steps
    trainer, seconds = Trainer(model, events, seed=0), []
    while len(seconds) < MOST_EPOCHS and sum(seconds[1:]) < SECONDS_EACH:
        started = time.perf_counter()
        trainer.train_epoch(len(seconds) + 1)  # Reading its loss waits for the device.
        seconds.append(time.perf_counter() - started)
    later = seconds[1:][-3:]
    timed = f"median of the last {len(later)} of {len(seconds)}; the first took {seconds[0]:.2f} s"
    return {"seconds": statistics.median(later), "steps": steps, "timed": timed}


def take_peak_mb(device):
    if device.type != "cuda":
        return None
    peak = torch.cuda.max_memory_allocated() / 1e6
    torch.cuda.reset_peak_memory_stats()
    return peak


def measure(report, items, offsets, device):
    log = Log(items, np.zeros(len(items), np.float32), offsets)
    count = int(items.max()) + 1
    task = Task(len(offsets) - 1, count, events_per_item=len(items) / count)
    latest, positions = sasrec_work(log)
    horizon, horizon_rows = horizon_work(log, task)
    add = report.table(
        f"Epochs on {torch.cuda.get_device_name() if device.type == 'cuda' else 'the CPU'}",
        ["Model", "Loop", "Seconds", "Steps", "Timed", "Peak GPU MB", "Times faster", "Goal"],
        f"{len(items):,} events, {task.users:,} users, {task.items:,} items; torch "
        f"{torch.__version__}. Both loops train on the same targets in about as many steps.",
    )
    for name, yardstick, values, events, rows in (
        ("caser", plain.PlainCaser, CASER_AUTHORS, log, CASER_AUTHORS["batch_size"]),
        ("sasrec", plain.PlainSasrec, SASREC | {"batch_size": positions}, latest, SASREC_ROWS),
        ("horizon", plain.PlainHorizon, horizon, log, horizon_rows),
    ):
        kind = plugins.load("model", name)
        theirs = time_plain(yardstick, kind.Settings(**values), task, events, rows, device)
        add(name, "plain", *theirs.values(), take_peak_mb(device))
        for loop, graphs in (("ours", True), ("ours, cuda_graphs = false", False)):
            ours = time_ours(
                kind, kind.Settings(**values, cuda_graphs=graphs), task, events, device
            )
            ratio = theirs["seconds"] / ours["seconds"]
            goal = at_least(ratio, 10) if graphs else None
            add(name, loop, *ours.values(), take_peak_mb(device), ratio, goal)


def run(report, options):
    if torch.cuda.is_available():
        measure(report, *made_up_log(ML_1M_USERS), torch.device("cuda"))
    else:
        print("\nNot measured: torch sees no GPU.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", help="an .npz of `items` and `offsets`, as in a Log")
    parser.add_argument("--users", type=int, default=ML_1M_USERS, help="of the made-up log")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    if options.log:
        arrays = np.load(options.log)
        log = arrays["items"], arrays["offsets"]
    else:
        log = made_up_log(options.users)
    measure(Report("gpu", options.out), *log, choose_device(options.device))


if __name__ == "__main__":
    main()
