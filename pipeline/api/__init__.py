"""The Python interface: a call for each command that computes something."""

from pipeline.api.audits import audit
from pipeline.api.backfills import backfill
from pipeline.api.browsing import ui
from pipeline.api.champions import promote, status
from pipeline.api.checkups import doctor
from pipeline.api.cleaning import clean
from pipeline.api.lists import score
from pipeline.api.recommendations import recommend
from pipeline.api.reruns import rerun
from pipeline.api.runs import run, split
from pipeline.api.tables import table

__all__ = [
    "audit",
    "backfill",
    "clean",
    "doctor",
    "promote",
    "recommend",
    "rerun",
    "run",
    "score",
    "split",
    "status",
    "table",
    "ui",
]
