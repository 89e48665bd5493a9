"""Named tensors, as weights and checkpoints are saved."""

from torch import Tensor, nn

Tensors = dict[str, Tensor]


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    start = f"{prefix}/"
    return {name.removeprefix(start): t for name, t in tensors.items() if name.startswith(start)}


def snapshot(tensors: Tensors) -> Tensors:
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }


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


def set_buffer(model: nn.Module, name: str, tensor: Tensor) -> None:
    """Replaces one. Whether it is saved stays as it was declared."""
    path, _, last = name.rpartition(".")
    setattr(model.get_submodule(path), last, tensor)


def _alike(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and one.dtype == other.dtype
