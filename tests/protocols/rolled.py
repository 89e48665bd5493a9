"""Runs a rolling benchmark as far as its figures, and shows its queries in the source's ids."""

from datetime import UTC, datetime

from pipeline.api.stored_results import only
from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.steps.job import Job
from pipeline.steps.walking import walk
from pipeline.store.result import Result


def walked(path, seconds=None):
    """The job, the plan and how its steps ended."""
    as_of = None if seconds is None else datetime.fromtimestamp(seconds, UTC)
    job = Job(load_benchmark(path), as_of)
    steps = plan(job.benchmark)
    steps = only(steps, steps.ids("score"))
    return job, steps, walk(job, steps)


def results_at(path, seconds=None):
    job, steps, done = walked(path, seconds)
    assert not done.failures_by_title(steps)
    return [Result(job.store.get(done.refs[step])) for step in steps.ids("score")]


def asked(files, part):
    """For each user: the items of the history, and the set of targets."""
    queries, log = files.split.queries[part], files.split.log
    users, items = files.users["id"].to_list(), files.items["id"].to_list()
    found = {}
    for query, (user, length) in enumerate(zip(queries.users, queries.lengths, strict=True)):
        history = log.items[log.offsets[user] :][:length]
        targets = queries.targets[slice(*queries.target_offsets[query : query + 2])]
        assert users[user] not in found
        found[users[user]] = [items[one] for one in history], {items[one] for one in targets}
    return found
