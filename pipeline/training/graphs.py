"""Replays a training step as a CUDA graph: a small model's step is mostly launch overhead."""

import warnings
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

# Lazy set-up, such as the optimiser's state and library workspaces, must precede a capture.
_EAGER_STEPS = 2


class Graphed:
    """Captures one graph for each batch shape. The step must keep no tensor that it allocates."""

    def __init__(self, step: Callable[[Tensor], None]) -> None:
        self._step = step
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._met: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, batch: Tensor) -> None:
        if batch.shape not in self._graphs:
            self._met[batch.shape] += 1
            if self._met[batch.shape] <= _EAGER_STEPS:
                self._on_side_stream(lambda: self._step(batch))
                return
            self._capture(batch.clone())
        graph, static_batch = self._graphs[batch.shape]
        static_batch.copy_(batch)
        graph.replay()

    def _capture(self, static_batch: Tensor) -> None:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
            self._step(static_batch)
        self._graphs[static_batch.shape] = graph, static_batch

    def _on_side_stream(self, work: Callable[[], None]) -> None:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            # The optimiser takes a step before the capture as a sign that none will come.
            warnings.filterwarnings("ignore", ".*capturable=True")
            work()
        torch.cuda.current_stream().wait_stream(self._stream)
