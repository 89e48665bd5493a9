"""Packed models for tests, and a user's project that imports in every way it can."""

from pipeline.publishing.tracking.models import save_model
from pipeline.steps.pack import pack
from tests.data.reading.samples import put
from tests.verdicts import scored, with_genres

MINE = """
from pathlib import Path
from typing import TYPE_CHECKING

import parts.reach
import pipeline.data.ranking
import torch
from parts import *
from pipeline.models import Model

if TYPE_CHECKING:
    import polars

class Ahead(Model):
    data_files = ("steps.txt",)

    def score(self, history):
        import parts.reach as far
        from scipy.special import exp10

        steps = int(Path(__file__).with_name("steps.txt").read_text())
        steps += parts.reach.REACH + far.REACH + SPARE + pipeline.data.ranking.NO_ITEM
        wanted = (history.last(1) + steps * exp10(0)) % self.task.items
        return -(torch.arange(self.task.items) - wanted).abs().float()

if __name__ == "__main__":
    from pipeline import api
"""
QUESTIONS = [{"user": "u1", "items": ["i3", "i4"]}, {"user": None, "items": ["i9"]}]


def own_results(folder, reach=1, steps=1, rerank=""):
    put(folder, "mine.py", MINE)
    put(folder, "steps.txt", str(steps))
    put(folder, "parts/__init__.py", "from .reach import REACH as SPARE")
    put(folder, "parts/reach.py", f"REACH = {reach}")
    return scored(with_genres(folder, models=[f'name = "mine.py:Ahead"\n{rerank}']))


def packed(results):
    """Of a run's first model."""
    job, sources = results.job, results.results[0].sources
    return pack(job, job.benchmark.models[0].name, sources["scored"].recipe["length"], sources)


def saved(results, target):
    save_model(packed(results), target)
    return str(target)
