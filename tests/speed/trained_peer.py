"""The fastest peer's SASRec after a long training, and how soon we pass its figure."""

from tests.speed.environments import peer_python
from tests.speed.files import read_figures, write_benchmark
from tests.speed.matched import SASREC_ROWS
from tests.speed.processes import call, seqbench
from tests.speed.quality import from_raw_file
from tests.speed.report import at_least

GOAL = 50
# Those of `SasRec.from_params`. It has no batch of its own.
REPLAY_DEFAULTS = {
    "embedding_dim": 192,
    "num_heads": 4,
    "num_blocks": 2,
    "max_sequence_length": 50,
    "dropout": 0.3,
    "batch_size": SASREC_ROWS,
}


def run(report, options):
    home = options.scratch
    benchmark = write_benchmark(home, options.dataset, "leave-one-out")
    events, lists = home / "events.csv", home / "lists.csv"
    call("splitting.write_events", home, benchmark=benchmark, out=events)
    spent = call(
        "callers.replay.write_lists",
        home,
        python=peer_python(options, "replay"),
        folder=home,
        events=events,
        model="SasRec",
        settings=REPLAY_DEFAULTS,
        epochs=-1,
        minutes=options.peer_minutes,
        length=10,
        out=lists,
    ).result
    seqbench(home, "score", benchmark, "--lists", lists, "--name", "replay", "--out", home / "out")
    theirs = read_figures(home / "out")["replay", "ndcg_at_10"]
    add = report.table(
        f"To the test NDCG@10 of RePlay's SASRec on {options.dataset}",
        ["Tool", "NDCG@10", "Seconds", "Epochs", "Times sooner", "Goal"],
        "RePlay's time is its training alone; ours is the whole command, from the raw file.",
    )
    add("replay", f"{theirs:.4f}", spent["seconds"], spent["epochs"])
    done, ours = from_raw_file(options, "time-to-peer")
    ratio = spent["seconds"] / done.seconds
    goal = at_least(ratio, GOAL) if ours >= theirs else "quality MISSED"
    add("seqbench", f"{ours:.4f}", done.seconds, None, ratio, goal)
