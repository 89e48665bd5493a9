"""Weights that are carried over to a later task, row by row."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from pipeline.data.split import Task
from pipeline.definition import plugins
from pipeline.models import Config, Model, TrainedModel
from pipeline.training.growing import carried_over
from pipeline.training.model import create


def named(items, users, kinds="", attributes=""):
    """Each letter is a name."""
    matrix = np.ones((len(items), len(attributes)), np.uint8) if attributes else None
    task = Task(len(users), len(items), attributes=matrix, kinds=tuple(kinds), item_ids=list(items))
    task = replace(task, vectors=np.ones((len(items), 2), np.float32))
    return task, {"items": items, "users": users, "kinds": kinds, "attributes": attributes}


class Tables(Model):
    def __init__(self, settings, task):
        super().__init__(settings, task)
        self.items = nn.Parameter(torch.rand(task.items + 1, 3))
        self.pairs = nn.Parameter(torch.rand(task.users, task.items))
        self.shared = nn.Parameter(torch.rand(3, 3))

    def score(self, history): ...


def carry(kind, then, now):
    settings = kind.Settings()
    saved = create(kind, settings, then[0]).state_dict()
    return saved, carried_over(kind, settings, (now[0], then[0]), 1, now[1], then[1], saved)


def test_rows_follow_their_ids_also_where_sizes_coincide():
    old, new = carry(Tables, named("abc", "xyz"), named("cda", "zxw"))
    assert torch.equal(new["items"][[0, 2, 3]], old["items"][[2, 0, 3]])
    assert not (new["items"][1] == old["items"]).any()
    assert torch.equal(new["pairs"][:2, [0, 2]], old["pairs"][[2, 0]][:, [2, 0]])
    assert torch.equal(new["shared"], old["shared"])


def test_a_table_whose_rows_cannot_be_named_is_not_carried_over():
    class Doubled(Tables):
        def __init__(self, settings: Config, task):
            super().__init__(settings, task)
            self.both = nn.Parameter(torch.rand(2 * task.items))

    assert carry(Doubled, named("abc", "xyz"), named("cda", "xyz"))[1] is None


KINDS = {name: plugins.load("model", name) for name in plugins.files("model")}


@pytest.mark.parametrize("name", [n for n, kind in KINDS.items() if issubclass(kind, TrainedModel)])
def test_every_built_in_network_goes_on_from_all_its_weights(name):
    then, now = named("abcdef", "xy", "pq", "mn"), named("fgabcdeh", "wxy", "opq", "lmn")
    old, new = carry(KINDS[name], then, now)
    for key, weight in new.items():
        assert torch.isin(old[key], weight).all(), key


def test_a_model_that_has_lost_a_layer_is_not_carried_over():
    class Shrinking(Tables):
        def __init__(self, settings: Config, task):
            super().__init__(settings, task)
            self.more = nn.Linear(2, 2) if task.events_per_item > 50 else None

    then, (task, names) = named("abc", "xyz"), named("cda", "xyz")
    assert carry(Shrinking, then, (task, names))[1]
    assert carry(Shrinking, then, (replace(task, events_per_item=10), names))[1] is None
