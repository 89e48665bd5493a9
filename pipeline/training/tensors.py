"""Named tensors, as weights and checkpoints are saved."""

import json
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.errors import SeqbenchError

Tensors = dict[str, Tensor]


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    start = f"{prefix}/"
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def snapshot(tensors: Tensors) -> Tensors:
    for name, tensor in tensors.items():
        if tensor.layout != torch.strided:
            raise SeqbenchError(
                f"'{name}' is sparse and cannot be saved; keep its indices and values as buffers"
            )
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }


def text_tensor(text: str) -> Tensor:
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def as_tensors(state: Any) -> Tensors:
    """Tensors and plain values in any nest of lists, tuples and dicts, with no pickle."""
    tensors: Tensors = {}

    def outline(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value
            return {"tensor": name}
        if isinstance(value, dict):
            return {"dict": [[key, outline(inner)] for key, inner in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": outline(list(value))}
        return list(map(outline, value)) if isinstance(value, list) else value

    text = json.dumps(outline(state))
    return tensors | {"outline": text_tensor(text)}


def from_tensors(tensors: Tensors) -> Any:
    makers: dict[str, Any] = {"tensor": tensors.get, "dict": dict, "tuple": tuple}

    def made(marked: dict[str, Any]) -> Any:
        ((mark, content),) = marked.items()
        return makers[mark](content)

    return json.loads(tensors["outline"].numpy().tobytes(), object_hook=made)


def load_weights(model: nn.Module, weights: Tensors) -> None:
    """Buffers take the shape and the type that they were saved with, as `fit` may set those."""
    held = model.state_dict(keep_vars=True)
    for name, saved in weights.items():
        old = held.get(name)
        if old is None:  # Made in `fit`.
            path, _, last = name.rpartition(".")
            model.get_submodule(path).register_buffer(last, saved.new_empty(saved.shape))
        elif not isinstance(old, nn.Parameter) and not _alike(old, saved):
            set_buffer(model, name, old.new_empty(saved.shape, dtype=saved.dtype))
    model.load_state_dict(weights)


@torch.no_grad()
def load_parameters(model: nn.Module, weights: Tensors) -> None:
    """Not the buffers: those hold what `fit` has just found in the model's own events."""
    for name, weight in model.named_parameters():
        if name not in weights or weights[name].shape != weight.shape:
            raise SeqbenchError(
                f"the starting weights have no '{name}' of shape {tuple(weight.shape)}, "
                f"which {type(model).__name__} needs"
            )
        weight.copy_(weights[name])


def set_buffer(model: nn.Module, name: str, tensor: Tensor) -> None:
    """Replaces one. Whether it is saved stays as it was declared."""
    path, _, last = name.rpartition(".")
    setattr(model.get_submodule(path), last, tensor)


def _alike(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and one.dtype == other.dtype
