"""Runs a training step on tensors that claim to be on a GPU, and have shapes but no values."""

import copy
from graphlib import TopologicalSorter

import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
_COPIES = {torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default}
_INDEXING = {torch.ops.aten.index.Tensor, torch.ops.aten.index_put_.default}


class HostTrafficError(Exception):
    pass


class _NoHostTraffic(TorchDispatchMode):
    """Fake tensors refuse to give a value, or to mix devices. These mixes torch allows."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [one for one in tree_leaves((args, result)) if isinstance(one, torch.Tensor)]
        if func in _COPIES | _INDEXING and len({one.device.type for one in tensors}) > 1:
            raise HostTrafficError(f"{func} copies between the host and the GPU")
        if func in _INDEXING and any(
            one is not None and one.dtype == torch.bool for one in args[1]
        ):
            raise HostTrafficError(f"{func} waits for the GPU to count a mask")
        return result


class _NoNumbersFromHost(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.gru:  # cuDNN's needs a driver. This has its shapes, and reads its inputs.
            inputs, start, (into, within, *_) = args[:3]
            states = (inputs @ into.T + start[0, :, None] @ within.T)[..., : start.shape[2]]
            return states, states[None, :, -1]
        result = func(*args, **(kwargs or {}))
        if func in (torch.tensor, torch.Tensor.new_tensor) and result.is_cuda:
            raise HostTrafficError(f"{func.__name__} copies from the host")
        return result


def _tensors(value, met):
    if id(value) in met or isinstance(value, type):
        return
    met.add(id(value))
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part, met)
    elif hasattr(value, "__dict__"):
        yield from _tensors(vars(value), met)


@torch.no_grad()
def _backward(loss):
    """Node by node, as autograd's engine asks for a real GPU."""
    graph, pending = {}, [loss.grad_fn]
    while pending:
        if (node := pending.pop()) not in graph:
            graph[node] = [source for source, _ in node.next_functions if source]
            pending += graph[node]
    given = {node: [None] * len(node._input_metadata) for node in graph}
    given[loss.grad_fn][loss.output_nr] = torch.ones_like(loss)
    for node in reversed([*TopologicalSorter(graph).static_order()]):
        if not graph[node] or all(one is None for one in given[node]):
            continue
        is_own = isinstance(node, BackwardCFunction)
        made = node.apply(*given[node]) if is_own else node(*given[node])
        made = made if isinstance(made, tuple) else (made,)
        # An own function also answers for its arguments that are no tensors.
        needed = iter(node.needs_input_grad) if is_own else None
        gradients = [one for one in made if not needed or next(needed)]
        edges = [edge for edge in node.next_functions if not is_own or edge[0]]
        for (source, place), gradient in zip(edges, gradients, strict=True):
            if source and gradient is not None:
                shape = source._input_metadata[place]
                given[source][place] = gradient.sum_to_size(shape.shape).to(shape.dtype)


def trace(model, events, batch, loss_of):
    """As `model.to` would, it moves only parameters and buffers."""
    loss_of(model, events, batch)  # What is worked out once precedes a graph's capture too.
    moved = [*model.parameters(), *model.buffers(), *_tensors(events, set()), batch]
    mode, twins = FakeTensorMode(allow_non_fake_inputs=True), {id(events.task): events.task}
    with mode:
        for one in moved:
            twin = torch.empty_strided(one.shape, one.stride(), dtype=one.dtype, device=CUDA)
            twins[id(one)] = nn.Parameter(twin) if isinstance(one, nn.Parameter) else twin
    model, events, batch = copy.deepcopy((model, events, batch), twins)
    events.device = CUDA
    with mode, _NoHostTraffic(), _NoNumbersFromHost():
        _backward(loss_of(model, events, batch))
