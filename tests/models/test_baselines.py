"""Each baseline's particular part, against a plain version or a worked answer."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.definition import plugins
from pipeline.models import causal_filter
from pipeline.models.duorec import partners
from pipeline.models.lru import scan
from pipeline.models.sr_gnn import session_graph
from pipeline.training.events import Events
from pipeline.training.model import create, fit_without_gradients
from tests.splits import CPU, events_of, leave_one_out, log_of, planted, suited

close = torch.testing.assert_close


def fresh(name, sequences=None, **settings):
    kind, split = plugins.load("model", name), leave_one_out(sequences or planted(8), 60)
    torch.manual_seed(0)
    model = create(kind, kind.Settings(dim=8, **settings), suited(kind, split).task)
    fit_without_gradients(model, events := Events(split.log, model.task, CPU))
    return model.eval(), events


def whole_histories(events):
    return events.history(torch.arange(len(events.offsets) - 1), events.offsets[1:])


def test_a_causal_filter_on_a_worked_example():
    values = torch.tensor([[[1.0, 1], [2, 0], [3, 0]]])
    kernel = torch.tensor([[1.0, 5], [10, 6], [100, 7], [1000, 8]])
    assert causal_filter(values, kernel).tolist() == [[[1, 5], [12, 6], [123, 7]]]
    assert causal_filter(values, kernel[:, :1]).tolist() == [[[1, 1], [12, 10], [123, 100]]]


def as_in_the_papers(states, length, spectrum):
    """Each step as the last of its own window, which is padded on the left and filtered whole."""
    lasts = []
    for step in range(states.shape[1]):
        window = np.pad(states[:, : step + 1].numpy(), ((0, 0), (length - step - 1, 0), (0, 0)))
        lasts.append(np.fft.irfft(np.fft.rfft(window, axis=1) * spectrum, length, axis=1)[:, -1])
    return torch.tensor(np.stack(lasts, 1)).float()


@pytest.mark.parametrize("length", [7, 10])
@torch.no_grad()
def test_fmlps_filter_gives_each_step_what_the_papers_gives_the_last(length):
    block, states = fresh("fmlp", max_length=length)[0].stack.blocks[0], torch.randn(2, 7, 8)
    spectrum = torch.view_as_complex(block.spectrum).numpy()
    close(block.filtered(states), as_in_the_papers(states, length, spectrum))


@torch.no_grad()
def test_bsarec_keeps_the_low_frequencies_and_rescales_the_others():
    block = fresh("bsarec", max_length=10, low_frequencies=2)[0].stack.blocks[0]
    states = torch.randn(2, 9, 8)
    spectrum = np.where(np.arange(6)[:, None] < 2, 1, block.root_of_gain.numpy() ** 2)
    close(block.filtered(states), as_in_the_papers(states, 10, spectrum))


def test_the_scan_on_a_worked_example():
    inputs = torch.tensor([[[1], [0], [2]]], dtype=torch.complex64)
    assert scan(inputs, torch.tensor([0.5j]))[0, :, 0].tolist() == [1, 0.5j, 1.75]


@pytest.mark.parametrize("length", [1, 2, 5, 16, 17])
def test_the_scan_equals_the_recurrence(length):
    torch.manual_seed(length)
    inputs = torch.randn(3, length, 4, dtype=torch.complex64)
    eigenvalues = torch.polar(torch.rand(4), torch.rand(4) * 6)
    states = itertools.accumulate(inputs.unbind(1), lambda state, one: eigenvalues * state + one)
    close(scan(inputs, eigenvalues), torch.stack(list(states), 1))


def test_the_session_graph_is_that_of_the_papers_figure():
    session = whole_histories(events_of([[1, 2, 3, 2, 4]], 5)).latest(6)
    nodes = torch.nn.functional.one_hot(session.items[0], 6)[:, 1:5].float()
    into, out = (edges[0] @ nodes for edges in session_graph(session))
    v1, v2, v3, v4, none = [0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 1, 0, 0], [0] * 4, [0] * 4
    assert out.tolist() == [v1, v2, v3, v2, v4, none]
    v1, v2, v3, v4 = [0] * 4, [0.5, 0, 0.5, 0], [0, 1, 0, 0], [0, 1, 0, 0]
    assert into.tolist() == [v1, v2, v3, v2, v4, none]


@torch.no_grad()
def test_sr_gnns_nodes_are_those_of_a_gru_cell_over_the_distinct_items():
    items = [5, 6, 5, 7, 5, 6]
    model, events = fresh("sr-gnn", [items], layers=2)
    cell = torch.nn.GRUCell(16, 8)
    cell.weight_ih, cell.bias_ih = model.from_messages.parameters()
    cell.weight_hh, cell.bias_hh = model.from_node.parameters()
    edges, nodes = torch.tensor([[0.0, 2, 1], [1, 0, 0], [1, 0, 0]]), model.items.weight[5:8]
    into, out = (one / one.sum(1, keepdim=True) for one in (edges.T, edges))
    for _ in range(2):
        forward, backward = model.messages(nodes).chunk(2, 1)
        nodes = cell(torch.cat([into @ forward, out @ backward], 1), nodes)
    close(model.nodes(whole_histories(events).latest(8))[0, :6], nodes[[one - 5 for one in items]])


@torch.no_grad()
def test_stamp_equals_its_formulas():
    model, events = fresh("stamp", [[3, 4, 9]])
    items = model.items.weight.normal_()[[3, 4, 9]]
    context = model.from_last(items[2]) + model.from_mean(items.mean(0))
    attended = sum(model.attention((model.from_each(x) + context).sigmoid()) * x for x in items)
    expected = model.general(attended).tanh() * model.current(items[2]).tanh()
    close(model.last_state(whole_histories(events), 5)[0], expected)


@pytest.mark.parametrize("name", ["stamp", "sr-gnn"])
def test_a_session_model_reads_the_last_session_alone(name):
    model, _ = fresh(name)
    log = log_of([[1, 2, 3, 4], [3, 4], [1, 2, 3, 4]])
    starts = np.array([1, 0, 1, 0, 1, 0, 1, 0, 0, 0], bool)
    vectors = model.encode(
        whole_histories(Events(replace(log, session_starts=starts), model.task, CPU))
    )
    close(vectors[0], vectors[1])
    close(vectors[2], model.encode(whole_histories(Events(log, model.task, CPU)))[0])
    assert not torch.allclose(vectors[0], vectors[2])


def test_an_epoch_of_prefixes_has_each_target_once_at_a_width_that_holds_its_history():
    model, events = fresh("stamp", max_length=6)
    epoch = model.epoch(events, 5)
    batches = list(epoch.batches)
    met = {int(row[0]): len(row) for batch in batches for row in batch}
    assert sum(map(len, batches)) == len(met) and len(batches) == epoch.steps
    assert met.keys() == set(range(events.nowhere)) - set(events.offsets.tolist())
    for position, width in met.items():
        before = position - int(events.offsets[events.users[position]])
        assert width == {5: 6}.get(before, min(before, 6))


def test_duorecs_partner_ends_just_before_the_shared_target():
    events = events_of([[1, 2, 9, 3], [4, 5, 6, 9, 7], [3, 8]], 10)
    found = partners(events, torch.tensor([2, 7, 3]), 2).items
    # Item 3's only other event has no history.
    assert found.tolist() == [[5, 6], [1, 2], [2, 9]]


@pytest.mark.parametrize("name", ["cl4srec", "duorec"])
def test_a_contrast_reads_no_rows_last_target(name):
    """All targets are distinct, so no row's is in another's input."""
    model, events = fresh(name, [list(range(first, first + 5)) for first in range(0, 60, 5)])
    batch = next(model.epoch(events, 64).batches)
    model.train().loss(events, batch)["contrast"].backward()
    moved = model.items.weight.grad[:60].any(1).view(12, 5)
    assert moved[:, :4].any() and not moved[:, 4].any()


@torch.no_grad()
def test_cl4srecs_contrast_of_unchanged_views_is_infonce():
    model, events = fresh("cl4srec", crop=1, mask=0, reorder=0, contrast_weight=1, temperature=2)
    batch = next(model.epoch(events, 64).batches)
    states = model.encode_batch(events.at(batch))
    logits = (states @ states.T).double() / 2
    rivals = 2 * logits.exp().sum(1) - logits.diag().exp()
    close(model.loss(events, batch)["contrast"], (rivals.log() - logits.diag()).mean().float())


@torch.no_grad()
def test_esasrecs_block_equals_one_made_of_torchs_layers():
    block, states = fresh("esasrec")[0].stack.blocks[0], torch.randn(2, 5, 8)
    attention = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    attention.in_proj_weight, attention.in_proj_bias = block.attention.project.parameters()
    attention.out_proj = block.attention.merge
    normed, future = block.attention_norm(states), torch.ones(5, 5).triu(1).bool()
    attended = attention(normed, normed, normed, attn_mask=future)[0]
    middle = states + block.attention_gate(states).sigmoid() * attended
    switch, value = (block.forward_norm(middle) @ one.T for one in block.expand.weight.chunk(2))
    change = block.contract(switch * switch.sigmoid() * value)
    close(block(states), middle + block.forward_gate(middle).sigmoid() * change)


@torch.no_grad()
def test_unisrecs_adaptor_is_a_gated_sum_of_its_experts():
    model, events = fresh("unisrec", experts=3, temperature=0.1)
    adaptor = model.item_vectors
    whitened = (adaptor.vectors[:4] - adaptor.mean) @ adaptor.whitening
    experts, shifts = adaptor.projection.normal_().chunk(3, 1), adaptor.shifts.normal_()
    gates = torch.stack([whitened @ one[:, 8] for one in experts]).softmax(0)
    expected = sum(
        gate[:, None] * (whitened @ one[:, :8] + shift)
        for gate, one, shift in zip(gates, experts, shifts, strict=True)
    )
    close(adaptor.projected(adaptor.vectors[:4]), expected)
    close(model.encode(whole_histories(events)).norm(dim=1), torch.full((8,), 10.0))
    close(model.output()[0][:60].norm(dim=1), torch.ones(60))
