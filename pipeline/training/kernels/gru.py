"""A GRU: cuDNN's on a GPU; ours on a CPU, where torch's copies and converts at each step."""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.training.kernels.products import with_bias
from pipeline.training.precision import as_given

_through_sigmoid = torch.ops.aten.sigmoid_backward.grad_input
_through_tanh = torch.ops.aten.tanh_backward.grad_input


class Gru(nn.GRU):
    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim, batch_first=True)

    def states(self, inputs: Tensor, start: Tensor | None = None) -> Tensor:
        """Rows x steps x dim, from the state `start` or from zero."""
        if inputs.is_cuda:
            return self._by_cudnn(inputs, start)
        into, within, into_bias, within_bias = self.parameters()
        weights = with_bias(into, into_bias), with_bias(within, within_bias)
        return _Recurrence.apply(inputs, start, *weights)  # type: ignore[no-untyped-call]

    def _by_cudnn(self, inputs: Tensor, start: Tensor | None) -> Tensor:
        # Under autocast, cuDNN would take float16, whose gradients underflow.
        with as_given(inputs):
            return self(inputs.float(), None if start is None else start[None].contiguous())[0]


class _Recurrence(torch.autograd.Function):
    """Inside, tensors are steps x rows x ..., so that the work of one step stays in cache.

    The weights are `with_bias`, so inputs and states are stored with columns of ones.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, start: Tensor | None, into: Tensor, within: Tensor
    ) -> Tensor:
        rows, steps, dim = inputs.shape
        wide_inputs = into.new_empty(steps, rows, into.shape[1])
        wide_states = into.new_empty(steps + 1, rows, into.shape[1])
        wide_inputs[..., dim:], wide_states[..., dim:] = 1, 1
        states = wide_states[..., :dim]
        wide_inputs[..., :dim], states[0] = inputs.transpose(0, 1), 0 if start is None else start
        gates, candidates = into.new_empty(steps, rows, 3 * dim), into.new_empty(steps, rows, dim)
        for step, (gate, candidate) in enumerate(zip(gates, candidates, strict=True)):
            to_switches, to_candidate = (wide_inputs[step] @ into.T).split(2 * dim, 1)
            reset, keep, from_state = torch.mm(wide_states[step], within.T, out=gate).chunk(3, 1)
            gate[:, : 2 * dim].add_(to_switches).sigmoid_()
            torch.addcmul(to_candidate, reset, from_state, out=candidate).tanh_()
            torch.lerp(candidate, states[step], keep, out=states[step + 1])
        ctx.save_for_backward(wide_inputs, wide_states, gates, candidates, into, within)
        return states[1:].transpose(0, 1).contiguous()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """Each gate and candidate is overwritten by the gradient of its input."""
        wide_inputs, wide_states, gates, candidates, into, within = ctx.saved_tensors
        dim = grad.shape[2]
        states, back = wide_states[..., :dim], within[:, :dim].contiguous()
        carried = torch.zeros_like(candidates[0])
        for step in reversed(range(len(gates))):
            (reset, keep, from_state), candidate = gates[step].chunk(3, 1), candidates[step]
            pull = carried.add_(grad[:, step])
            carried = pull * keep
            _through_sigmoid((states[step] - candidate).mul_(pull), keep, grad_input=keep)
            _through_tanh(pull.sub_(carried), candidate, grad_input=candidate)
            on_reset = torch.mul(candidate, from_state, out=pull)
            torch.mul(candidate, reset, out=from_state)
            _through_sigmoid(on_reset, reset, grad_input=reset)
            carried.addmm_(gates[step], back)
        within_grad = (wide_states[:-1].mT @ gates).sum(0)
        # The inputs' gates have the same gradients, but for the one that `reset` does not scale.
        gates[..., 2 * dim :] = candidates
        into_grad = (wide_inputs.mT @ gates).sum(0)
        input_grad = (gates @ into[:, :dim].contiguous()).transpose(0, 1)
        return input_grad, carried if ctx.needs_input_grad[1] else None, into_grad.T, within_grad.T
