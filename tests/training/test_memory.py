"""Memory follows the batch. Each case runs in a new process, which reports its own peak."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import numpy as np, torch
from pipeline.definition import plugins
from pipeline.training.ranker import rank
from tests.splits import events_of, queries_of

def peak():  # Not getrusage, whose peak starts at that of the parent.
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024

def made(name, events, **settings):
    kind = plugins.load("model", name)
    return kind(kind.Settings(**settings), events.task)
"""


def megabytes(code):
    done = subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, check=True)
    return int(done.stdout)


def test_scoring_does_not_keep_every_score():
    growth = megabytes("""
events = events_of([[user] for user in range(20_000)], 50_000)
model, queries = made("pop", events), queries_of([1] * 20_000, [[49_999]] * 20_000)
before = peak()
rank(model, events, queries, 10)
print(peak() - before)
""")
    assert growth < 200  # All scores would be 4,000 MB.


def test_longer_windows_cost_no_memory_for_the_data():
    growth = megabytes("""
events = events_of(list(np.random.default_rng(0).integers(100, size=(1000, 1000))), 100)
for window in (50, 200):
    before, model = peak(), made("narm", events, dim=4, window=window)
    model.loss(events, next(model.epoch(events, 16).batches))
print(peak() - before)
""")
    assert growth < 50  # The windows themselves would be 1,200 MB more.
