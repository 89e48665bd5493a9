import pytest
import torch

from pipeline.definition import plugins
from pipeline.testing.devices import check_on_device
from pipeline.training.events import Events
from pipeline.training.loop import Observer
from pipeline.training.model import fit_without_gradients
from pipeline.training.trainer import Trainer
from tests.splits import DEVICE, fit, leave_one_out, models, planted, suited

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SPLIT = leave_one_out(planted(), 60)


def losses(name, **settings):
    kind = plugins.load("model", name)
    torch.manual_seed(0)
    task = suited(kind, SPLIT).task
    model = kind(kind.Settings(batch_size=128, epochs=4, **settings), task).to(DEVICE)
    fit_without_gradients(model, events := Events(SPLIT.fitted("validation"), task, DEVICE))
    trainer = Trainer(model, events, seed=0)
    return [trainer.train_epoch(epoch) for epoch in range(1, 5)]


@pytest.mark.parametrize("name", models())
def test_graphs_train_like_eager_steps(name):
    assert losses(name, cuda_graphs=True) == pytest.approx(
        losses(name, cuda_graphs=False), rel=0.05
    )


def test_a_checkpoint_resumes_under_graphs():
    class Saver(Observer):
        saved = None

        def epoch_done(self, progress, epochs, tensors):
            if len(progress.curve) == 2:
                self.saved = progress.model_copy(deep=True), tensors()

        def checkpoint(self):
            return self.saved

    kind, saver = plugins.load("model", "horizon"), Saver()
    unbroken, resumed = (
        fit(kind, SPLIT, 0, DEVICE, saver, epochs=4).progress.curve for _ in range(2)
    )
    assert [epoch.loss for epoch in resumed] == pytest.approx(
        [epoch.loss for epoch in unbroken], rel=0.02
    )


@pytest.mark.parametrize("name", [name for name in plugins.files("model") if name != "blend"])
def test_the_gpu_gives_what_the_cpu_does(name):
    found = check_on_device(plugins.load("model", name), DEVICE)
    assert not found.fault, found
