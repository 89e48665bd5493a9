import pytest
import torch

from pipeline.training.adam import Adam
from pipeline.training.settings import TrainingSettings
from tests.splits import DEVICE


@pytest.mark.parametrize(("decay", "vector_decay"), [("l2", 0.3), ("decoupled", 0.0)])
def test_steps_equal_torchs_plain_adam(decay, vector_decay):
    torch.manual_seed(0)
    ours = [torch.randn(shape, device=DEVICE, requires_grad=True) for shape in [(3, 4), 4, (2, 2)]]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    adam = Adam(ours, TrainingSettings(learning_rate=0.1, weight_decay=0.3, decay=decay))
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
