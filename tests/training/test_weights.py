"""Where a model's weights lie in memory, and for how long."""

import gc
import weakref

import pytest
import torch
from torch import nn

from pipeline.definition import plugins
from pipeline.definition.saving_check import with_saving_check
from pipeline.models import WindowModel
from pipeline.models.caser import Caser
from pipeline.training.kernels.gru import Gru
from pipeline.training.loop import build
from pipeline.training.trainer import Trainer
from tests.splits import CPU, fit, leave_one_out, models, planted

SPLIT = leave_one_out(planted(users=40), 60, refit=True)
VIEWS = {
    "sliced": lambda vectors: vectors[:, :8],
    "transposed": lambda vectors: vectors[:, :8].T.contiguous().T,
    "expanded": lambda vectors: vectors[:1, :8].expand(61, -1),
    "shared": lambda vectors: vectors,
}


def pretrained(view, in_fit):
    class Pretrained(WindowModel):
        def __init__(self, settings, task):
            super().__init__(settings, task)
            vectors = torch.randn(61, 16)
            self.inputs, self.outputs = nn.Parameter(view(vectors)), nn.Parameter(view(vectors))

        def fit(self, events):
            if in_fit:
                self.outputs.data = view(torch.randn(61, 16))

        def encode(self, history):
            return self.inputs[history.last(1)[:, 0]]

        def output(self):
            return self.outputs, None

    return Pretrained


@pytest.mark.parametrize("in_fit", [False, True])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_v6_a_view_trains_and_loads_like_a_copy(view, in_fit):
    def copy(vectors):
        return view(vectors).clone(memory_format=torch.contiguous_format)

    kind = with_saving_check(pretrained(view, in_fit))
    weights = fit(kind, SPLIT, epochs=2).weights["test"]
    expected = fit(pretrained(copy, in_fit), SPLIT, epochs=2).weights["test"]
    loaded = build(kind, kind.Settings(), SPLIT.task, weights, CPU).state_dict()
    torch.testing.assert_close(dict(loaded), expected, rtol=0, atol=0)


@pytest.fixture
def as_under_cudnn(monkeypatch):
    """The GRU takes its GPU path, where each flattening allocates new memory."""

    def move(layer):
        for weight in layer.parameters():
            weight.data = weight.data.clone()

    monkeypatch.setattr(nn.RNNBase, "flatten_parameters", move)
    monkeypatch.setattr(Gru, "states", lambda gru, x, start=None: gru._by_cudnn(x, start))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)


@pytest.mark.parametrize("average_epochs", [0, 1])
@pytest.mark.parametrize("name", models())
@pytest.mark.usefixtures("as_under_cudnn")
def test_v8_nothing_that_a_graph_points_to_moves_after_the_first_step(
    name, average_epochs, monkeypatch
):
    kind, met = plugins.load("model", name), []
    loss = kind.loss

    def noting(model, events, batch):
        # The tensors are kept, so that no address can be used again.
        met.append([tensor.detach() for tensor in (*model.parameters(), *model.buffers())])
        return loss(model, events, batch)

    monkeypatch.setattr(kind, "loss", noting)
    split = leave_one_out(planted(users=8), 60)
    fit(kind, split, epochs=3, average_epochs=average_epochs, precision="float32")
    assert len(met) >= 3
    assert len({tuple(tensor.data_ptr() for tensor in step) for step in met}) == 1


class SelfReferring(Caser):
    def fit(self, events):
        self.encoder = self.encode


@pytest.mark.parametrize("kind", [Caser, SelfReferring])
def test_o9_the_first_trainer_is_freed_before_the_refit(kind, monkeypatch):
    earlier, alive = [], []
    start_trainer, start_model = Trainer.__init__, kind.fit

    def noting(trainer, *arguments):
        start_trainer(trainer, *arguments)
        earlier.extend(map(weakref.ref, (trainer, trainer.model, trainer.result, trainer.events)))

    def counting(model, events):
        alive.append([one() is not None for one in earlier])
        start_model(model, events)

    monkeypatch.setattr(Trainer, "__init__", noting)
    monkeypatch.setattr(kind, "fit", counting)
    gc.disable()
    try:
        fit(kind, SPLIT, epochs=1)
    finally:
        gc.enable()
    assert alive == [[], [False] * 4]


def test_norms_train_alike_on_any_number_of_threads():
    """`hstu` has no softmax in its attention, whose gradient torch rounds by thread."""
    kind, split = plugins.load("model", "hstu"), leave_one_out(planted(), 60)
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            fitted = fit(kind, split, epochs=1, batch_size=256, precision="float32")
            found.append(fitted.weights["validation"])
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, rtol=0, atol=0)
