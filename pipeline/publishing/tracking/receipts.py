"""The tags by which runs are found again, and a quick look for them that imports no MLflow."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

from pipeline.publishing.tracking.links import sqlite_file, tracking_uri
from pipeline.settings import Settings, bundled

KEY = "seqbench.key"  # What the run was opened for.
SLOT = "seqbench.slot"  # Shared by the runs that replace one another.
ENTRANT = "seqbench.entrant"  # Shared by a model's seeds on one dataset, protocol and date.
VARIANT = "seqbench.variant"  # Shared by those of them with the same data, code and settings.
CONTENT = "seqbench.content"  # What the run holds. Set last, once all of it is there.
SUPERSEDED = "superseded"


@dataclass(frozen=True)
class Receipt:
    experiment_id: str
    run_id: str


def already_published(settings: Settings, content: str) -> Receipt | None:
    """The current run with this content, if a SQLite store has it.

    Importing MLflow would take longer than all the rest of a cached run. None is always a safe
    answer, as publishing twice does no harm.
    """
    file = sqlite_file(tracking_uri(settings))
    if not file or not file.exists():
        return None
    query = (bundled("sql") / "find_published_run.sql").read_text(encoding="utf-8")
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            tags = {"content_tag": CONTENT, "superseded_tag": SUPERSEDED}
            row = database.execute(query, tags | {"content": content}).fetchone()
    except sqlite3.Error:
        return None
    return Receipt(str(row[0]), row[1]) if row else None
