"""Findings from given values, with no run behind them."""

from types import SimpleNamespace

import numpy as np

from pipeline.definition.entries import DatasetEntry, ModelEntry, ProtocolEntry
from pipeline.evaluation.statistics import Sample
from pipeline.publishing.paper.contests import Criterion, paper_table
from pipeline.publishing.paper.findings import Findings

NDCG = Criterion.of_metric("ndcg_at_10", True)
GINI = Criterion.of_metric("gini_at_10", False)


def entry(label, name=None, **settings):
    return ModelEntry(name=name or "pop", label=label, **settings)


def findings(values, metrics=("ndcg_at_10",), dataset="shop", entries=None, gaps=(), **protocol):
    """Each label's values are one number, or seeds x users. All metrics get the same."""
    arrays = {label: np.atleast_2d(one) for label, one in values.items()}
    results = {
        label: [SimpleNamespace(metrics={"test": dict.fromkeys(metrics, s.mean())}) for s in seeds]
        for label, seeds in arrays.items()
    }
    made = Findings(
        DatasetEntry(name=dataset),
        ProtocolEntry(name="leave-one-out", **protocol),
        entries or [entry(label) for label in [*values, *gaps]],
        raw=None,
        split=None,
        results=results,
        gaps=dict.fromkeys(gaps, "it has not run"),
    )
    samples = {
        n: Sample.of(np.arange(one.shape[1]), one) for n, one in arrays.items() if one.size > 1
    }
    vars(made)["samples_of"] = lambda label: dict.fromkeys(metrics, samples.get(label))
    return made


def table_of(*splits, criteria=(NDCG,), ours="ours", papers=()):
    return paper_table(splits, criteria, ours, papers, None)
