"""Faults in users' events, followed to the end of a run."""

from pipeline import api
from tests.examples import figure, walks, write_benchmark

# Each user's last event repeats A, the most popular item.
REPEATS = [(user, item, time) for user in "uvw" for time, item in enumerate(["A", "A", user, "A"])]


def test_a_bad_cell_stops_the_run_before_any_training(tmp_path):
    rows = walks()
    rows[1] = ("u0", "i0", "-")
    results = api.run(write_benchmark(tmp_path, rows))
    (reason,) = results.failures.values()
    assert reason.startswith("events.csv, line 3, column 'time': '-' is not a time")
    assert not results.outputs("train")


def test_a_repeat_is_a_hit_by_default_and_unreachable_if_seen_items_are_hidden(
    tmp_path, mlflow_client
):
    protocol = 'name = "leave-one-out"'
    results = api.run(write_benchmark(tmp_path, REPEATS, protocol=protocol))
    assert figure(results, "pop", "ndcg_at_10") == 1

    results = api.run(write_benchmark(tmp_path, REPEATS, protocol=f'{protocol}\nseen = "hidden"'))
    assert figure(results, "pop", "recall_at_10") == 0
    (audit,) = results.outputs("audit")
    assert audit.info["figures"]["Test"]["Unreachable targets: hidden repeats"] == 3
