"""Describes a split before anything trains on it."""

import json

from pipeline.steps.job import Job
from pipeline.store.outputs import Draft, Output


def audit(job: Job, split: Output) -> Output:
    """Its info and audit.json hold `figures` by section and label, and `histograms` by title."""

    def build(draft: Draft) -> None:
        from pipeline.data.asked_users import asked_column
        from pipeline.data.auditing import Auditor
        from pipeline.data.database import database
        from pipeline.data.split import PARTS

        everyone = dict.fromkeys(map(asked_column, PARTS), "true")
        with job.store.scratch() as scratch, database(scratch) as db:
            db.view_parquet("users", split.path("users.parquet"), **everyone)
            db.view_parquet("events", split.path("events.parquet"), is_target="true", basket="0")
            draft.info = Auditor(db, split.info).report()
        (draft.folder / "audit.json").write_text(json.dumps(draft.info, indent=1), encoding="utf-8")

    # The counts before filtering are in the split's info, but not in its digest.
    return job.cached("audit", {"split": split.digest, "facts": split.info}, build, [], ["duckdb"])
