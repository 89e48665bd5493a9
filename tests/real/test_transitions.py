"""`transitions` at its defaults, against the published figures of tuned sequential rules."""

import pytest

from pipeline.definition.metric_loading import load_metric
from pipeline.evaluation.selection import selection
from pipeline.models.transitions import Transitions
from pipeline.training.events import Events
from pipeline.training.ranker import rank
from tests.datasets.reading import declared, split_of
from tests.splits import CPU

pytestmark = pytest.mark.data


@pytest.mark.parametrize(("name", "published"), [("amazon-beauty", 0.0605), ("amazon-toys", 0.073)])
def test_it_reaches_sequential_rules(name, published, tmp_path, raw_dir):
    split = split_of(declared(tmp_path, name, protocol="leave-one-out")).split
    model, queries = Transitions(Transitions.Settings(), split.task), split.queries["test"]
    model.fit(Events(split.log.head(split.refit_lengths), split.task, CPU))
    ranking = rank(model, Events(split.log, split.task, CPU), queries, 10)
    assert selection(load_metric("ndcg_at_10"), split).measure(ranking, queries) > 0.95 * published
