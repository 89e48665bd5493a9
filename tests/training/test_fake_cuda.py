import pytest
import torch

from pipeline.definition import plugins
from pipeline.training.events import Events
from pipeline.training.model import create, fit_without_gradients
from pipeline.training.terms import Terms
from tests.splits import CPU, leave_one_out, models, planted, suited, with_every_column
from tests.training.fake_cuda import trace

pytestmark = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs a CUDA build")

PLAIN = leave_one_out(planted(40), 600)
SPLITS = {
    "plain": PLAIN,
    "every column": with_every_column(leave_one_out(planted(40), 600, hide_seen=False)),
}


def trace_step(kind, split=PLAIN, **settings):
    model = create(kind, kind.Settings(**settings), suited(kind, split).task)
    events = Events(split.fitted("validation"), model.task, CPU)
    fit_without_gradients(model, events)
    batch = next(model.epoch(events, 64).batches)
    trace(model, events, batch, lambda model, *rest: Terms().add(model.loss(*rest)))


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("name", models())
def test_a_step_stays_on_the_gpu_and_never_waits_for_it(name, split):
    trace_step(plugins.load("model", name), SPLITS[split])


@pytest.mark.parametrize("loss", ["partial-softmax", "sampled-softmax", "bce", "gbce", "bpr"])
def test_so_does_every_loss(loss):
    trace_step(plugins.load("model", "sasrec"), loss=loss, negatives=8, group_size=32)


def masked_write(states):
    states = states.clone()
    states[states > 0] = states[0, 0, 0]
    return states


FAULTS = {
    "a value": (lambda states: states * states.max().item(), "_local_scalar_dense"),
    "a branch": (lambda states: states if (states > 0).any() else -states, "_local_scalar_dense"),
    "a shape": (lambda states: states + states[states > 0].sum(), "index|nonzero"),
    "a mask": (masked_write, "count a mask"),
    "a host tensor": (lambda states: states + torch.ones(states.shape), "(?i)device"),
    "a host index": (lambda states: states[torch.arange(len(states))], "the host"),
    "a copy": (lambda states: states + torch.ones(1).to(states.device), "the host"),
    "a constant": (lambda states: states + states.new_tensor([1.0]), "the host"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_trace_finds(fault):
    change, message = FAULTS[fault]

    class Faulty(plugins.load("model", "sasrec")):
        def states(self, batch):
            return change(super().states(batch))

    with pytest.raises(Exception, match=message):
        trace_step(Faulty)
