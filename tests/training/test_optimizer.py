import pytest
import torch

from pipeline.models.sasrec import Sasrec
from pipeline.training import layers
from pipeline.training.muon import Muon
from pipeline.training.optimizer import Optimizer
from pipeline.training.settings import TrainingSettings
from tests.splits import DEVICE, fit, leave_one_out, planted


@pytest.mark.parametrize(("decay", "vector_decay"), [("l2", 0.3), ("decoupled", 0.0)])
def test_steps_equal_torchs_plain_adam(decay, vector_decay):
    torch.manual_seed(0)
    ours = [torch.randn(shape, device=DEVICE, requires_grad=True) for shape in [(3, 4), 4, (2, 2)]]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    adam = Optimizer(ours, TrainingSettings(learning_rate=0.1, weight_decay=0.3, decay=decay))
    groups = [{"params": theirs[::2]}, {"params": theirs[1], "weight_decay": vector_decay}]
    plain = torch.optim.Adam(
        groups, 0.1, weight_decay=0.3, decoupled_weight_decay=decay == "decoupled", foreach=False
    )
    for _ in range(5):
        plain.zero_grad()
        for (matrix, vector, _unused), optimizer in ((ours, adam), (theirs, plain)):
            (matrix @ vector).sin().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("loss", ["softmax", "sampled-softmax", "bce"])
def test_a_large_tables_sparse_gradients_train_like_dense_ones(monkeypatch, loss):
    def losses():
        fitted = fit(Sasrec, leave_one_out(planted(), 60), loss=loss, epochs=2, precision="float32")
        return [epoch.loss for epoch in fitted.progress.curve]

    dense = losses()
    monkeypatch.setattr(layers, "LARGEST_REUSED_BYTES", 0)
    assert losses() == pytest.approx(dense, rel=1e-4)


@pytest.mark.parametrize("rate", [0.02, torch.tensor(0.02)])
@pytest.mark.parametrize(("narrow", "error"), [(True, 1e-6), (False, 2e-3)])
def test_muon_steps_as_torchs_own_does(rate, narrow, error, monkeypatch):
    monkeypatch.setattr("pipeline.training.muon.has_bfloat16", lambda _: narrow)
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(6, 4)) for _ in range(2))
    optimizers = [
        Muon([ours], 1.0, 0.3),
        torch.optim.Muon([theirs], 0.02, 0.3, adjust_lr_fn="match_rms_adamw"),
    ]
    optimizers[0].param_groups[0]["lr"] = rate
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(6, 4)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=error, rtol=0)


def test_muon_steps_matrices_of_one_shape_as_it_would_each_alone():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in ((6, 4), (4, 6), (4, 4), (6, 4))]
    together, alone = ([torch.nn.Parameter(one.clone()) for one in starts] for _ in range(2))
    optimizers = [Muon(together, 0.02, 0.3), *(Muon([one], 0.02, 0.3) for one in alone)]
    for _ in range(3):
        for one, other in zip(together, alone, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)
