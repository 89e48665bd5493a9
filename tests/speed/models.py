"""Each model's epoch and scoring at its defaults, beside the machine's limit; each re-ranker."""

from pipeline.definition import plugins
from tests.speed.files import write_benchmark
from tests.speed.processes import call

SECONDS_EACH = 2
ALL_QUERIES = 2**31


def run(report, options):
    home = options.scratch
    machine = call("ours.machine", home).result
    add = report.table("Matrix peak", ["Precision", "GFLOP/s"], machine["device"])
    for precision, peak in machine["peaks"].items():
        add(precision, peak)
    extra = [] if options.only_dataset else ["ml-100k"]
    for dataset in dict.fromkeys([*extra, options.dataset]):
        _models(report, options, dataset, machine["peaks"])
    if not options.models:
        _rerankers(report, options)


def _models(report, options, dataset, peaks):
    home = options.scratch
    benchmark = write_benchmark(home, dataset, "leave-one-out")
    call("splitting.time_split", home, benchmark=benchmark)
    add = report.table(
        f"Models on {dataset}, leave-one-out",
        [
            *("Model", "Epoch s", "Steps", "Timed", "Epoch GFLOP", "Epoch % of peak"),
            *("Queries", "Scoring s", "Scoring GFLOP", "Scoring % of peak", "Peak MB"),
        ],
        "GFLOP are matrix products only, scaled up from a sample of steps or queries; attention "
        "counts in full, though half is masked. Epochs are held against the fastest precision, "
        "scoring against float32.",
    )
    kinds = {name: plugins.load("model", name) for name in plugins.files("model")}
    for name in options.models or (name for name in kinds if not kinds[name].needs_vectors):
        done = call(
            "ours.time_model",
            home,
            benchmark=benchmark,
            name=name,
            budget=options.seconds or SECONDS_EACH,
            queries=ALL_QUERIES,
            count=True,
        )
        found = done.result
        add(
            name,
            *(found[key] for key in ("seconds", "steps", "timed")),
            *_against(found.get("gflop"), found["seconds"], max(peaks.values())),
            found["queries"],
            found["score_seconds"],
            *_against(found["score_gflop"], found["score_seconds"], peaks["float32"]),
            done.peak_mb,
        )


def _against(gflop, seconds, peak):
    return (gflop, 100 * gflop / seconds / peak) if gflop else (None, None)


def _rerankers(report, options):
    home, least = options.scratch, {"min_user_events": 20, "min_item_events": 20}
    benchmark = write_benchmark(home, options.dataset, "idsr", **least)
    call("splitting.time_split", home, benchmark=benchmark)
    done = call("ours.time_rerankers", home, benchmark=benchmark)
    add = report.table(
        f"Re-rankers on {options.dataset}, idsr",
        ["Re-ranker", "Queries", "Calibration s", "Re-ranking s", "Nanoseconds a gain"],
        "A gain is one candidate weighed for one place in a list. "
        f"The one process that ran them all peaked at {done.peak_mb:,.0f} MB.",
    )
    for name, found in done.result.items():
        seconds = found["seconds"]
        each = 1e9 * seconds / found["gains"]
        add(name, found["queries"], found["calibration_seconds"], seconds, each)
