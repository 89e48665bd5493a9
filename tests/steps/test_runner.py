import gc
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import Plan
from pipeline.errors import NotEnoughDataError, SeqbenchError
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from tests.examples import write_benchmark


def add(job, value=0, error=None, first=None, rest=()):
    if error:
        raise error
    total = value + sum(output.info["total"] for output in [first, *rest] if output)
    return job.store.make("add", {"total": total}, lambda draft: draft.info.update(total=total))


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pipeline.steps.add", SimpleNamespace(add=add))
    return Job(load_benchmark(write_benchmark(tmp_path)))


def test_a_failure_stops_only_what_needs_it(job):
    steps = Plan()
    bad = steps.add("add", ("bad",), {"error": SeqbenchError("two\nlines")})
    good = steps.add("add", ("good",), {"value": 1})
    blocked = steps.add("add", ("blocked",), {"value": 10}, first=bad)
    free = steps.add("add", ("free",), {"value": 100}, first=good)
    gathered = steps.add("add", ("gathered",), rest=(bad, good, blocked, free))
    nothing = steps.add("add", ("nothing-to-gather",), rest=(bad, blocked))

    done = walk(job, steps)
    totals = {step: job.store.get(ref).info["total"] for step, ref in done.refs.items()}
    assert totals == {good: 1, free: 101, gathered: 102, nothing: 0}
    assert (done.failures, done.starved) == ({bad: "two\nlines"}, set())


def test_only_an_unexpected_error_shows_a_traceback(job, capfd):
    for error, reason, traceback in [
        (SeqbenchError("bad cell"), "bad cell", False),
        (KeyError("bug"), "KeyError: 'bug'", True),
    ]:
        steps = Plan()
        steps.add("add", (), {"error": error})
        assert walk(job, steps).failures == {"add": reason}
        assert ("Traceback" in capfd.readouterr().err) == traceback


@pytest.mark.parametrize(("as_of", "word"), [(None, "failed"), (datetime.now(UTC), "skipped")])
def test_too_little_data_is_a_skip_only_for_a_date(job, capfd, as_of, word):
    steps = Plan()
    steps.add("add", (), {"error": NotEnoughDataError("too thin")})
    assert walk(Job(job.benchmark, as_of), steps).starved == {"add"}
    assert capfd.readouterr().err.split() == [word, "add:", "too", "thin"]


def test_a_walk_leaves_the_callers_collector_as_it_was(job):
    before = gc.get_threshold()
    walk(job, Plan())
    assert gc.get_threshold() == before


def test_a_second_walk_says_that_it_computed_nothing(job, capfd):
    steps = Plan()
    steps.add("add")
    assert walk(job, steps).refs == walk(job, steps).refs
    assert ["cached" in line for line in capfd.readouterr().err.splitlines()] == [False, True]
