from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.data.split import Task
from pipeline.errors import SeqbenchError
from pipeline.models import NO_ITEM
from pipeline.models._semantic_ids import SemanticIds
from pipeline.models.tiger import Tiger
from pipeline.training.fit import Fit
from tests.models.test_baselines import fresh, whole_histories
from tests.splits import events_of, fitter, leave_one_out, planted, suited


def ids_of(vectors, events, levels=1, codes=2):
    torch.manual_seed(0)
    ids = SemanticIds(
        Task(1, len(vectors), vectors=np.array(vectors, np.float32)), levels, codes, 2
    )
    with torch.no_grad():
        ids.fit(events_of([events], len(vectors)))
    return ids


def test_like_items_share_a_token_and_the_more_frequent_comes_first():
    tokens = ids_of([[0, 0], [9, 9], [0, 1], [9, 8]], [0, 1, 2, 2, 3])(torch.arange(4))
    assert tokens[0, 0] == tokens[2, 0] != tokens[1, 0] == tokens[3, 0]
    assert tokens[:, 1].tolist() == [1, 0, 0, 1]


def test_an_item_with_no_training_event_gets_an_id_and_moves_no_centroid():
    known = [[0, 0], [9, 9], [0, 1]]
    near, far = (ids_of([*known, new], [0, 1, 2]) for new in ([9, 8], [900, 800]))
    assert torch.equal(near.centroids, far.centroids)
    assert near(torch.arange(4))[3].tolist() == [near(torch.arange(4))[1, 0], 1]


@pytest.mark.parametrize("count", [3, 5, 8])
def test_ids_are_distinct_even_if_all_texts_are_the_same(count):
    ids = ids_of([[1, 1]] * count, list(range(count)), levels=2)
    assert len({tuple(one) for one in ids(torch.arange(count)).tolist()}) == count


def test_too_few_ids_are_refused():
    with pytest.raises(SeqbenchError, match="too few ids for 60 items"):
        fresh("tiger", codes=2)


def test_the_beam_on_a_worked_example():
    ids = ids_of([[0, 0]] * 4, [0])
    ids.ids[:4] = torch.tensor([2, 0, 3, 1])  # Tokens 10, 00, 11 and 01.
    first, second = torch.tensor([0.6, 0.4]), torch.tensor([[0.55, 0.45], [0.9, 0.1]])

    def next_tokens(so_far):
        return (second[so_far[..., 0]] if so_far.shape[2] else first).log()

    allowed = torch.tensor([[1, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]]).bool()
    # Item 0 is the likeliest, at 0.36, but one beam follows the likelier first token.
    assert ids.search(next_tokens, allowed, 1).tolist() == [[1], [2], [NO_ITEM]]
    assert ids.search(next_tokens, allowed, 3)[:2].tolist() == [[0, 1, 3], [2, NO_ITEM, NO_ITEM]]


@torch.no_grad()
def test_a_wide_beam_orders_items_as_their_training_losses_do():
    history = [4, 8, 15]
    model, events = fresh("tiger", [history], codes=4, levels=2, beams=64, heads=2)
    for weight in (model.output, model.tokens.weight):
        weight.normal_()
    allowed = torch.arange(60)[None] % 3 > 0

    def loss_of_next(item):
        return model.loss(events_of([[*history, item]], 60), torch.arange(3)[None]).item()

    expected = sorted((item for item in range(60) if item % 3), key=loss_of_next)
    assert model.recommend(whole_histories(events), allowed, 42)[0].tolist() == [*expected, -1, -1]


def test_a_warm_start_keeps_the_ids_that_the_network_knows():
    split = suited(Tiger, leave_one_out(planted(40), 60))
    fit = replace(Fit.of(split, "validation"), queries=None)
    first, afresh, warm = (
        fitter(Tiger, split, seed, epochs=1, dim=8, codes=8).fit for seed in (0, 1, 1)
    )
    weights = first(fit)
    assert not torch.equal(afresh(fit)["ids.ids"], weights["ids.ids"])
    assert torch.equal(warm(replace(fit, start=weights))["ids.ids"], weights["ids.ids"])


@pytest.mark.parametrize("name", ["tiger", "unisrec"])
def test_data_without_text_is_refused_before_any_work(name, tmp_path, home):
    from pipeline import api
    from tests.examples import write_benchmark

    with pytest.raises(SeqbenchError, match=f"'{name}' reads items' text, and the dataset 'shop'"):
        api.run(write_benchmark(tmp_path, models=['name = "pop"', f'name = "{name}"']))
    assert not list(home.glob("store/fetch/*"))
