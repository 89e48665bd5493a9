import pytest
import torch

from pipeline.training.kernels.gru import Gru


@pytest.mark.parametrize("steps", [1, 7])
@pytest.mark.parametrize("starts", [False, True])
def test_states_and_gradients_equal_torchs_gru(steps, starts):
    torch.manual_seed(0)
    gru = Gru(5).double()
    inputs = torch.randn(3, steps, 5, dtype=torch.double, requires_grad=True)
    start = torch.randn(3, 5, dtype=torch.double, requires_grad=True) if starts else None
    ours, theirs = gru.states(inputs, start), gru(inputs, start[None] if starts else None)[0]
    torch.testing.assert_close(ours, theirs)
    causes, upstream = [inputs, *gru.parameters(), *[start] * starts], torch.randn_like(ours)
    torch.testing.assert_close(
        *(torch.autograd.grad(states, causes, upstream) for states in (ours, theirs))
    )
