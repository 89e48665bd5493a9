import pytest
import torch
from torch.nn.functional import conv1d, conv2d, max_pool1d

from pipeline.data.split import Task
from pipeline.models.caser import ACTIVATIONS, Caser, CaserSettings
from tests.splits import events_of


def plain_convolutions(model, embedded):
    """The paper's layers, one convolution for each height, from the same weights."""
    image, count = embedded[:, None], model.settings.horizontal_filters
    vertical = conv2d(image, model.vertical.weight[:, None, :, None], model.vertical.bias)
    outputs, first = [vertical.flatten(1)], 0
    for height, bias in enumerate(model.horizontal.bias.split(count), 1):
        filters = model.horizontal.weight[first : first + height].permute(1, 2, 0)
        responses = ACTIVATIONS[model.settings.conv_activation](conv1d(embedded.mT, filters, bias))
        outputs.append(max_pool1d(responses, responses.shape[2])[..., 0])
        first += height
    return torch.cat(outputs, 1)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("window", [1, 2, 5])
def test_the_fast_layers_equal_plain_convolutions_and_so_do_their_gradients(activation, window):
    torch.manual_seed(0)
    settings = CaserSettings(dim=6, window=window, horizontal_filters=3, conv_activation=activation)
    model, embedded = Caser(settings, Task(2, 9)), torch.randn(7, window, 6, requires_grad=True)
    fast, plain = model.convolve(embedded), plain_convolutions(model, embedded)
    torch.testing.assert_close(fast, plain)
    inputs = [embedded, *model.horizontal.parameters(), *model.vertical.parameters()]
    upstream = torch.randn_like(fast)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, inputs, upstream) for one in (fast, plain))
    )


@pytest.mark.parametrize("parts", ["p", "h", "v", "vh", "ph", "pv", "pvh"])
def test_only_the_parts_that_are_on_learn(parts):
    torch.manual_seed(0)
    events = events_of([[0, 1, 2, 3, 4, 5, 6, 7]], 9)
    model = Caser(CaserSettings(parts=parts), events.task)
    model.loss(events, torch.tensor([5])).backward()
    layers = {"p": model.users, "h": model.horizontal, "v": model.vertical}
    assert {part for part, layer in layers.items() if layer.weight.grad is not None} == set(parts)
