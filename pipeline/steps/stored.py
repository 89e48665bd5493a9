"""The outputs behind the ledger's records, which `clean` or damage may have taken."""

from collections.abc import Sequence

from pipeline.ledger.facts import Record
from pipeline.steps.job import Job
from pipeline.store.outputs import Output
from pipeline.store.result import Result


def results_of(job: Job, records: Sequence[Record]) -> list[Result]:
    """All of them, or none if anything is missing."""
    found = [output for record in records if (output := job.store.find(record.ref))]
    sources = {ref for output in found for ref in output.recipe["refs"].values()}
    is_whole = len(found) == len(records) and all(map(job.store.find, sources))
    return list(map(Result, found)) if is_whole else []


def package_of(job: Job, result: Result) -> Output:
    """Format 1 stored no package, so its weights are packed with today's code."""
    if "packed" in result.sources:
        return result.sources["packed"]
    from pipeline.steps.pack import pack

    length = result.sources["scored"].recipe["length"]
    return pack(job, result.settings["model.name"], length, result.sources)
