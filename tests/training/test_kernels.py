import pytest
import torch

from pipeline.training.kernels.attention import attention
from pipeline.training.kernels.products import row_products, scoring_product
from pipeline.training.layers import Dropout
from tests.splits import DEVICE


def test_row_products_and_their_gradients_equal_plain_ones():
    torch.manual_seed(0)
    inputs = [torch.randn(size, device=DEVICE, requires_grad=True) for size in [(4, 3, 5), (6, 5)]]
    (vectors, table), index = inputs, torch.randint(6, (4, 3, 7), device=DEVICE)
    fast, plain = row_products(vectors, table[index]), (table[index] * vectors[:, :, None]).sum(-1)
    torch.testing.assert_close(fast, plain)
    upstream = torch.randn_like(plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, inputs, upstream) for one in (fast, plain))
    )


@pytest.mark.parametrize("stride", [1, 2])
@torch.no_grad()
def test_the_scoring_product_heeds_strides(stride):
    torch.manual_seed(0)
    vectors, table = torch.randn(2, 14, 32)[:, ::stride, ::stride]
    bias = torch.randn(14)[::stride]
    torch.testing.assert_close(scoring_product(vectors, table, bias), vectors @ table.T + bias)


def test_dropout_drops_its_share_at_every_place_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(20_000, 8))
    torch.testing.assert_close(
        (dropped == 0).float().mean(0), torch.full([8], 0.25), atol=0.02, rtol=0
    )
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "mask", [None, torch.arange(5)[None] < 3, torch.arange(25.0).view(5, 5) % 3]
)
def test_attention_in_training_equals_torchs_fused_one(mask):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 2, 5, 4)
    torch.testing.assert_close(*(attention(*inputs, mask, training) for training in (True, False)))
