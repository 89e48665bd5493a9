import pytest
import torch

from pipeline.models.horizon import Horizon
from pipeline.models.sasrec import Sasrec
from pipeline.testing.samples import with_every_column
from pipeline.training.catalogue_part import draw_part
from pipeline.training.events import Events
from tests.splits import CPU, leave_one_out, noise


def test_a_part_has_every_target_and_its_sum_is_unbiased():
    torch.manual_seed(0)
    counts, logits = torch.arange(200) ** 2, torch.cat([torch.randn(200), torch.tensor([-99])])
    targets, sums = torch.tensor([[[0, 7], [7, 200]]]), []
    for _ in range(1500):
        part = draw_part(targets, counts, 40)
        assert torch.equal(part.items[part.places[targets]], targets)
        assert not part.shifts[part.places[targets]].any()
        sums.append((logits[part.items] + part.shifts).exp().sum())
    assert float(torch.stack(sums).mean()) == pytest.approx(float(logits.exp().sum()), rel=0.03)


@pytest.mark.parametrize("kind", [Horizon, Sasrec])
@pytest.mark.parametrize("hide_seen", [True, False])
@pytest.mark.parametrize("group", [None, 10])
def test_the_partial_softmax_nears_the_full_one(kind, hide_seen, group):
    split = with_every_column(leave_one_out(noise(items=300), 300, hide_seen=hide_seen))
    events, losses = Events(split.log, split.task, CPU), {}
    for loss in ("softmax", "partial-softmax"):
        torch.manual_seed(0)
        settings = kind.Settings(
            dim=8, loss=loss, negatives=100, group_size=group, dropout=0, id_dropout=0
        )
        model = kind(settings, split.task)
        with torch.no_grad():
            model.item_vectors.fit(events)
            model.items.weight.normal_(std=0.5)
            batch = torch.arange(20).view(2, 10)
            losses[loss] = torch.stack([model.loss(events, batch) for _ in range(30)])
    assert losses["partial-softmax"].std() > 0.005
    assert float(losses["partial-softmax"].mean()) == pytest.approx(
        float(losses["softmax"][0]), abs=0.08
    )


def test_groups_of_unequal_size_add_up_to_the_whole_batch():
    split = leave_one_out(noise(), 60)  # So few items that each group's part is all of them.
    events, found = Events(split.log, split.task, CPU), []
    for group in (None, 25):
        torch.manual_seed(0)
        model = Horizon(Horizon.Settings(dim=8, dropout=0, group_size=group), split.task)
        loss = model.loss(events, torch.arange(70).view(7, 10)[:, 2:])
        found.append((loss, *torch.autograd.grad(loss, model.items.weight)))
    torch.testing.assert_close(*found)
