"""Says why the store lacks a training, by comparing its recipe with that of the last run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pipeline.errors import SeqbenchError
from pipeline.ledger.facts import Round
from pipeline.publishing.paper.findings import Findings
from pipeline.steps.job import Job
from pipeline.steps.stored import results_of
from pipeline.store.result import Result, rules_of


class NotTrainedError(SeqbenchError):
    def __init__(self, kind: str, recipe: dict[str, Any]) -> None:
        super().__init__("it has not been trained")
        self.kind, self.recipe = kind, recipe


def why_untrained(
    job: Job, findings: Findings, label: str, seeds: Sequence[int], lack: NotTrainedError
) -> str:
    """`seeds` are those that have no result, and `lack` is what the first of them needs."""
    if len(seeds) < len(job.benchmark.seeds):
        unrun = f"it has no result for seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
    else:
        unrun = ""
    standing = job.ledger.state().standings.get(findings.place)
    rounds = [one for one in standing.rounds if one.as_of == job.as_of] if standing else []
    last = next((one for one in reversed(rounds) if label in one.models), None)
    if not last:
        return unrun or "it has not run"
    if failure := last.failures.get(label) or last.fault:
        return f"its last run failed: {failure}"
    if unrun:
        return unrun
    earlier = results_of(job, [record for record in last.records if record.model == label])
    if not earlier:
        return "its last result is no longer in the store"
    changes = [*_of_split(last, findings), *_of_model(earlier[0], lack)]
    if changes:
        return f"since its last run, {' and '.join(changes)} changed"
    if lack.kind == "tune":
        if searcher := earlier[0].sources["tuned"].info.get("searcher"):
            return f"it starts from {searcher}, which has not been searched as it is now"
        return "since its last run, its search or seqbench itself changed"
    if not {one.cell.seed for one in earlier} & set(seeds):
        return "since its last run, the seeds changed"
    return "since its last run, seqbench itself changed, or its weights left the store"


def _of_split(last: Round, findings: Findings) -> Iterator[str]:
    assert findings.split
    if last.fingerprint != findings.split.digest:
        rules = _differing(last.rules, rules_of(findings.split))
        yield f"the split ({rules})" if rules else "the data"


def _of_model(earlier: Result, lack: NotTrainedError) -> Iterator[str]:
    counterpart = earlier.sources.get("tuned" if lack.kind == "tune" else "trained")
    if not counterpart:
        yield "its search"
        return
    if counterpart.kind == "inherit":  # It tells nothing of the other entry's search.
        return
    old, new = counterpart.recipe, lack.recipe
    if old.get("space", {}).get("axes") != new.get("space", {}).get("axes"):
        yield "its search space"
    elif lack.kind == "tune" and lack.recipe["trial"] > old["trial"]:
        yield "the number of trials"
    elif settings := _differing(old.get("settings", {}), new.get("settings", {})):
        yield f"its settings ({settings})"
    if (old.get("class"), old.get("code")) != (new.get("class"), new.get("code")):
        yield "its code, its data files or a library that it uses"
    elif libraries := _differing(old["libraries"], new["libraries"]):
        yield f"the version of {libraries}"


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    return ", ".join(key for key in {**old, **new} if old.get(key) != new.get(key))
