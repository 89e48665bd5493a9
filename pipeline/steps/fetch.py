"""Brings a dataset's raw files into the store, where every worker can read them."""

import shutil

from pipeline import progress
from pipeline.definition.entries import DatasetEntry
from pipeline.errors import UnavailableError
from pipeline.steps.job import Job
from pipeline.store import keys
from pipeline.store.outputs import Draft, Output


def fetch(job: Job, dataset: DatasetEntry) -> Output:
    source = dataset.load()
    with job.store.scratch() as scratch:
        files = source.locate(job.settings, job.benchmark.folder, scratch)
        digests = {name: keys.file_digest(path) for name, path in files.items()}

        def build(draft: Draft) -> None:
            if source.terms:
                progress.say(f"Terms of use of {dataset.name}: {source.terms}", "cyan")
            for name, path in files.items():
                shutil.copyfile(path, draft.folder / name)
                if draft.checksum(name) != digests[name]:
                    raise UnavailableError(f"{path} changed while it was being read; try again")

        return job.store.make(
            "fetch", {"dataset": dataset.plugin, "files": digests}, build, job.force
        )
