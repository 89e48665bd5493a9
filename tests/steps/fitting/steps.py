"""Runs a benchmark as far as its rankings, which needs no MLflow."""

from pipeline.definition.benchmark import load_benchmark
from pipeline.definition.plan import plan
from pipeline.settings import Settings
from pipeline.steps.job import Job
from pipeline.steps.walking import walk

ACTIONS = ("tune", "train", "rank")


def fitted(path, **settings):
    """The outputs by (action, model), of the last trial for `tune`; and the failures by title."""
    job = Job(load_benchmark(path), settings=Settings(**settings))
    steps = plan(job.benchmark)
    for step in list(steps.values()):
        if step.action not in ("fetch", "prepare", "split", "inherit", "collect", *ACTIONS):
            del steps[step.id]
    done = walk(job, steps)
    outputs = {
        (steps[id_].action.replace("collect", "tune"), steps[id_].place[2]): job.store.get(ref)
        for id_, ref in done.refs.items()
        if steps[id_].action in ("collect", *ACTIONS)
    }
    return outputs, done.failures_by_title(steps)
