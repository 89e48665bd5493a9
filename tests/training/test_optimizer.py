import pytest
import torch

from pipeline.models.sasrec import Sasrec
from pipeline.training import layers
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
