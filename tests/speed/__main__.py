"""Measures speed and memory. Run it on a quiet machine."""

import argparse
import importlib
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.speed import scale
from tests.speed.environments import PEERS
from tests.speed.processes import MeasurementError
from tests.speed.report import RESULTS, Report

# `peers` comes before `quality`, which races against the RecTools epoch that it times.
SUITES = (
    *("startup", "models", "peers", "quality", "jobs", "commands"),
    *("scale", "latency", "lists", "gpu"),
)
ON_REQUEST = ("trained-peer",)


def _one_of(names):
    def checked(name):
        if name not in names:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(names)}")
        return name

    return checked


def _list_of(kind):
    return lambda text: [kind(name) for name in text.split(",")]


def _options():
    parser = argparse.ArgumentParser("python -m tests.speed", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", type=_one_of(SUITES + ON_REQUEST), help=f"default: {' '.join(SUITES)}")
    add("--out", type=Path, default=RESULTS, help="the folder for the JSON files")
    add(
        "--cache",
        type=lambda text: Path(text).expanduser().absolute(),
        default=os.environ.get("SEQBENCH_BENCH_CACHE") or "~/.cache/seqbench-bench",
        help="keeps the peers' environments and generated logs; default: $SEQBENCH_BENCH_CACHE",
    )
    add("--seconds", type=float, help="time this much of each epoch; inf for whole epochs")
    add("--dataset", choices=["ml-1m", "ml-100k", "amazon-beauty"], default="ml-1m")

    add = parser.add_argument_group("models").add_argument
    add(
        "--models",
        type=_list_of(str),
        help="a comma list, also for `peers`; leaves out the re-rankers",
    )
    add("--only-dataset", action="store_true", help="leave out the extra table for ml-100k")

    add = parser.add_argument_group("peers and quality").add_argument
    add("--peers", type=_list_of(_one_of(PEERS)), default=list(PEERS), help="a comma list")
    add("--peer-python", default="python3.11", help="the peers need numpy 1, so an older Python")
    add("--peer-minutes", type=float, default=30, help="for which `trained-peer` trains")
    add("--train-peers", type=int, metavar="EPOCHS", help="also train all, and compare quality")
    add("--races", type=_list_of(str), help="of `quality`: a comma list of its files' names")
    add("--authors-epoch", type=float, metavar="SECONDS", help="of the Caser authors' code")
    add("--authors-to-quality", type=float, metavar="SECONDS", help="theirs, to MAP 0.17")
    add("--rectools-epoch", type=float, metavar="SECONDS", help="if `peers` is not run first")

    add = parser.add_argument_group("jobs").add_argument
    add("--searched", default="sasrec", help="the model of the search")

    add = parser.add_argument_group("scale").add_argument
    add("--parts", type=_list_of(_one_of(scale.PARTS)), default=scale.PARTS, help="a comma list")
    add("--split-events", type=int, default=100_000_000, help="to filter and split")
    add("--events", type=int, default=10_000_000, help="for the model and the whole run")
    add("--items", type=int, default=500_000)
    add("--users", type=int, default=20_000, help="to score")

    add = parser.add_argument_group("lists").add_argument
    add("--listed-users", type=int, default=1_000_000, help="with 10 events each on average")
    return parser.parse_args()


def main():
    options, failed = _options(), []
    options.cache.mkdir(parents=True, exist_ok=True)
    for suite in options.suites or SUITES:
        # Not in the system's temporary folder, which may live in memory.
        with TemporaryDirectory(prefix="scratch-", dir=options.cache) as scratch:
            options.scratch = Path(scratch)
            try:
                module = importlib.import_module(f"{__package__}.{suite.replace('-', '_')}")
                module.run(Report(suite, options.out), options)
            except MeasurementError as error:
                print(error, file=sys.stderr)
                failed.append(suite)
    if failed:
        sys.exit(f"These suites did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
