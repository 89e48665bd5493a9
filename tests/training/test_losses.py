import math

import pytest
import torch

from pipeline.models.caser import CaserSettings
from pipeline.models.gru4rec import Gru4rec
from pipeline.training.events import Events
from pipeline.training.kernels import softmax
from pipeline.training.loop import build
from pipeline.training.losses import LOSSES, Prediction
from pipeline.training.ranker import rank
from pipeline.training.settings import TrainingSettings
from tests.splits import DEVICE, events_of, fit, leave_one_out, planted


@pytest.mark.parametrize(("rows", "steps"), [(300, 1), (9, 70), (2, 300)])
@pytest.mark.parametrize("rule", ["plain", "hidden", "shifted"])
def test_the_blocked_softmax_equals_the_plain_one(monkeypatch, rows, steps, rule):
    monkeypatch.setitem(softmax.BLOCK_SIZE, "cpu", 1)
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in [(rows, steps, 4), (41, 4), (41,)]]
    vectors, table, bias = inputs
    targets, weights = torch.randint(30, 40, (rows, steps, 2)), torch.rand(rows, steps, 2)
    earlier, within = torch.randint(30, (rows, 3)), torch.randint(30, (rows, steps))

    logits, seen = (vectors @ table.T + bias)[..., :40], None
    counts = torch.nn.functional.one_hot(within, 40).cumsum(1)
    if rule == "hidden":
        counts += torch.nn.functional.one_hot(earlier, 40).sum(1, keepdim=True)
        logits, seen = logits.masked_fill(counts > 0, -torch.inf), softmax.Seen(within, earlier)
    elif rule == "shifted":
        inputs.append(torch.tensor([0.125], requires_grad=True))
        logits, seen = logits + counts * inputs[3], softmax.Seen(within, bias=inputs[3])
    plain = -(logits.log_softmax(-1).gather(2, targets) * weights).sum()
    blocked = softmax.softmax_loss(vectors, table, bias, targets, weights, seen)

    torch.testing.assert_close(blocked, plain)
    gradients = [torch.autograd.grad(loss * 2, inputs) for loss in (blocked, plain)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_the_blocked_mixture_equals_the_plain_one(monkeypatch):
    monkeypatch.setitem(softmax.BLOCK_SIZE, "cpu", 1)
    torch.manual_seed(0)
    inputs = [torch.rand(size, requires_grad=True) for size in [(200, 3, 4), (41, 4), (200, 3)]]
    (vectors, table, priors), targets = inputs, torch.randint(40, (200,))
    chances = ((vectors @ table[:40].T).softmax(-1) * priors[..., None]).sum(1)
    plain = -chances[range(200), targets].log().mean()
    blocked = softmax.mixture_loss(*inputs, targets)
    torch.testing.assert_close(blocked, plain)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in (blocked, plain)))


def one_guess(scores, target):
    table = torch.tensor([*scores, 0.0])[:, None]
    ones = torch.ones(1, 1, 1)
    return Prediction(ones, table, None, torch.tensor([0]), torch.tensor([[[target]]]), ones)


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("bce", math.log(1 + math.exp(-2)) + math.log(1 + math.exp(0.5))),
        ("bpr", math.log(1 + math.exp(0.5 - 2))),
    ],
)
def test_losses_with_negatives_give_worked_answers(loss, expected):
    events = events_of([[0, 1]], 3)  # Item 2 is the only possible negative.
    value = LOSSES[loss](one_guess([9, 2, 0.5], 1), events, TrainingSettings(loss=loss))
    assert value.item() == pytest.approx(expected)


def test_the_sampled_softmax_nears_the_full_one_however_skewed_the_draws():
    torch.manual_seed(0)
    events, guess = events_of([[0] * 90 + [1] * 9 + [2]], 4), one_guess([1, 2, 0.5, -1], 1)
    settings = TrainingSettings(loss="sampled-softmax", negatives=100_000)
    sampled, full = (
        LOSSES[name](guess, events, settings) for name in ("sampled-softmax", "softmax")
    )
    assert sampled.item() == pytest.approx(full.item(), rel=0.02)


def test_the_sampled_softmax_is_the_same_in_blocks(monkeypatch):
    torch.manual_seed(0)
    targets, weights = torch.randint(9, (5, 4, 2)), torch.rand(5, 4, 2)
    guess = Prediction(torch.randn(5, 4, 3), torch.randn(10, 3), None, None, targets, weights)
    events, values = events_of([[0, 1, 2, 2]], 9), []
    for block_size in (10**6, 36):
        monkeypatch.setitem(softmax.BLOCK_SIZE, "cpu", block_size)
        torch.manual_seed(0)
        values.append(LOSSES["sampled-softmax"](guess, events, TrainingSettings(negatives=6)))
    torch.testing.assert_close(*values)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_trains_a_model(loss):
    split = leave_one_out(planted(), 60)
    settings = {
        "loss": loss,
        "dim": 16,
        "epochs": 12,
        "patience": 12,
        "learning_rate": 0.03,
        "negatives": 8,
    }
    weights = fit(Gru4rec, split, device=DEVICE, **settings).weights["validation"]
    model = build(Gru4rec, Gru4rec.Settings(**settings), split.task, weights, DEVICE)
    ranking = rank(model, Events(split.log, split.task, DEVICE), split.queries["test"], 10)
    assert (ranking.ranks <= 5).mean() > 0.7


def test_a_models_few_negatives_do_not_carry_over_to_the_sampled_softmax():
    assert CaserSettings().negatives == 9
    assert CaserSettings(loss="sampled-softmax").negatives is None
    assert CaserSettings(loss="sampled-softmax", negatives=50).negatives == 50


@pytest.mark.parametrize(("t", "power"), [(0, 1), (0.75, 0.625), (1, 0.5)])
def test_gbce_raises_the_targets_chance_to_the_papers_power(t, power, monkeypatch):
    monkeypatch.setattr(torch, "randint", lambda *_, **__: torch.tensor([1, 0]))
    guess, settings = (
        one_guess([2, 1, 0, 0, 0], 0),
        TrainingSettings(loss="gbce", negatives=2, gbce_t=t),
    )
    # Two of four rivals are drawn, and one draw is the target itself. The odds start at 1 to 4.
    target, rival = (math.exp(score) / (math.exp(score) + 4) for score in (2, 1))
    expected = -math.log(target**power) - math.log(1 - rival)
    assert LOSSES["gbce"](guess, events_of([[0]], 5), settings).item() == pytest.approx(expected)
