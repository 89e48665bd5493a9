"""The Python interface: a call for each command that computes something."""

from pipeline.api.audits import audit
from pipeline.api.backfills import backfill
from pipeline.api.lists import score
from pipeline.api.runs import run, split
from pipeline.steps.retention import clean

__all__ = ["audit", "backfill", "clean", "run", "score", "split"]
