"""Generated logs at full size and at a tenth of it: a split, a model, and every step of a run."""

from functools import partial

from tests.speed.files import write_benchmark
from tests.speed.generator import DETAILS, generated_log
from tests.speed.processes import call, seqbench
from tests.speed.report import at_most

PARTS = ("split", "details", "model", "steps", "rolling")
SECONDS_EACH = 20
MOST_GROWTH, MOST_MB, MOST_SPLIT_SECONDS = 12, 8000, 300
# Every user is ranked in a whole run, so its catalogue is small.
RUN_ITEMS = 2000
# Steps print their time to a tenth of a second, so a ratio to less than this says little.
LEAST_SECONDS = 0.3
MOST_ROLLING_SECONDS = 1200
ROLLING = {"name": "rolling", "train_days": 28, "test_users": 20_000}
SMALL_NETWORK = {"name": "sasrec", "dim": 16, "layers": 1, "max_length": 16, "epochs": 1}
SMALL_NETWORK |= {"negatives": 128}
ROLLING_MODELS = [
    *({"name": one} for one in ("recent-pop", "repeat", "transitions")),
    SMALL_NETWORK,
]


def run(report, options):
    details = partial(_split, part="details", detail=", with kind, session and one value")
    parts = _split, details, _model, _steps, _rolling
    for part in options.parts:
        parts[PARTS.index(part)](report, options)


def _benchmark(options, part, events, items, **keys):
    home = options.scratch / f"{part}-{events}"
    path = str(generated_log(options.cache / "logs", events, items, detailed=part == "details"))
    keys |= {"columns": DETAILS} if part == "details" else {}
    models = [{"name": "markov"}]
    return home, write_benchmark(home, "generated", "leave-one-out", models, path=path, **keys)


def _growth(small, large):
    if small < LEAST_SECONDS:
        return None, "too quick to compare"
    return large / small, at_most(large / small, MOST_GROWTH)


def _short(title):
    """The action, and the model if it has one."""
    return " ".join([title.split()[0], *title.split(" / ")[2:3]])


def _step_table(report, title, small, large):
    columns = ["Step", "A tenth s", "A tenth peak MB", "Full s", "Full peak MB", "Growth", "Goal"]
    add = report.table(title, columns)
    pairs = {_short(name): (cost, large.steps[name]) for name, cost in small.steps.items()}
    for name, (less, more) in (pairs | {"whole process": (small, large)}).items():
        costs = less.seconds, less.peak_mb, more.seconds, more.peak_mb
        add(name, *costs, *_growth(less.seconds, more.seconds))


def _split(report, options, part="split", detail=""):
    add = report.table(
        f"Raw file to filtered split{detail}",
        ["Events", "Events kept", "Users", "Items", "Seconds", "Peak MB", "Time", "Memory"],
    )
    runs = []
    for events in (options.split_events // 10, options.split_events):
        home, benchmark = _benchmark(options, part, events, options.items)
        done = call("splitting.time_split", home, benchmark=benchmark)
        kept = (done.result[key] for key in ("events", "users", "items"))
        goals = (
            at_most(done.seconds, MOST_SPLIT_SECONDS, " s"),
            at_most(done.peak_mb, MOST_MB, " MB"),
        )
        add(events, *kept, done.seconds, done.peak_mb, *goals)
        runs.append(done)
    _step_table(report, f"Steps of the split of {options.split_events:,} events{detail}", *runs)


def _model(report, options):
    add = report.table(
        "sasrec with a sampled softmax",
        ["Events", "Items", "Epoch s", "Steps", "Timed", "Users", "Scoring s", "Peak MB", "Goal"],
        "One process loads the split, trains and scores. No item is filtered out.",
    )
    found = []
    for share in (10, 1):
        events = options.events // share
        home, benchmark = _benchmark(options, "model", events, options.items, min_item_events=1)
        call("splitting.time_split", home, benchmark=benchmark)
        done = call(
            "ours.time_model",
            home,
            benchmark=benchmark,
            name="sasrec",
            settings={"loss": "sampled-softmax"},
            budget=options.seconds or SECONDS_EACH,
            queries=options.users // share,
        )
        found.append(done.result)
        keys = ("items", "seconds", "steps", "timed", "queries", "score_seconds")
        goal = at_most(done.peak_mb, MOST_MB, " MB")
        add(events, *(done.result[key] for key in keys), done.peak_mb, goal)
    add = report.table(
        "Growth of sasrec's costs",
        ["Work", "Growth", "Goal"],
        "Ten times the events, and ten times the users scored, on the same catalogue.",
    )
    for work, key in (("epoch", "seconds"), ("scoring", "score_seconds")):
        add(work, *_growth(*(figures[key] for figures in found)))


def _steps(report, options):
    runs = []
    for events in (options.events // 10, options.events):
        home, benchmark = _benchmark(options, "steps", events, RUN_ITEMS)
        runs.append(seqbench(home, "run", benchmark))
    title = f"Steps of a run of markov on {options.events:,} events and {RUN_ITEMS:,} items"
    _step_table(report, title, *runs)


def _rolling(report, options):
    add = report.table(
        "From the file to a rolling leaderboard",
        ["Events", "Seconds", "Peak MB", "Time", "Memory"],
        f"{ROLLING}; {ROLLING_MODELS}",
    )
    runs = []
    for events in (options.split_events // 10, options.split_events):
        home = options.scratch / f"rolling-{events}"
        path = str(generated_log(options.cache / "logs", events, options.items))
        benchmark = write_benchmark(home, "generated", ROLLING, ROLLING_MODELS, path=path)
        runs.append(done := seqbench(home, "run", benchmark))
        goals = (
            at_most(done.seconds, MOST_ROLLING_SECONDS, " s"),
            at_most(done.peak_mb, MOST_MB, " MB"),
        )
        add(events, done.seconds, done.peak_mb, *goals)
    _step_table(report, "Steps of the rolling run", *runs)
