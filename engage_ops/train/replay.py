"""Replays a step as one CUDA graph. Launching its kernels one by one would leave the GPU idle."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

Call = Callable[[], Tensor]


class CudaGraphs:
    """Graphs that share one pool of memory, so each one's result must be used before the next runs."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream, self._pool = (
            device,
            torch.cuda.Stream(device),
            torch.cuda.graph_pool_handle(),
        )

    def warm_up(self, call: Call) -> Tensor:
        """Runs it on the stream of the capture, where libraries make their workspaces at first use."""
        current = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream):
            result = call()
        current.wait_stream(self._stream)
        return result

    def capture(self, call: Call) -> Call:
        """Records it without running it."""
        graph = torch.cuda.CUDAGraph()
        # Other threads of the user's program may go on using the GPU meanwhile.
        recording = torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local")
        with torch.cuda.device(self._device), recording:
            result = call()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay


# By type of device. The tests add one that records and replays on the CPU.
RECORDERS: dict[str, Callable[[torch.device], Any]] = {"cuda": CudaGraphs}


class _Held:
    """Tensors at fixed addresses, in a nest of tuples, lists and dictionaries."""

    def __init__(self, leaves: list[Any], structure: Any) -> None:
        self._sources = leaves
        self._leaves = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        self.value = tree_unflatten(self._leaves, structure)

    def update(self, leaves: list[Any]) -> None:
        for held, new, old in zip(self._leaves, leaves, self._sources, strict=True):
            if isinstance(new, Tensor) and new is not old:
                held.copy_(new)
        self._sources = leaves


def _kind(leaves: list[Any]) -> Hashable:
    """All that a capture takes for granted."""
    return tuple((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves)


class Replays:
    """Calls `step(shared, own)`, with one capture for each kind of `own`.

    The first call of a kind is eager. It builds sparse patterns, Adam's state and compiled kernels, which a
    capture must not.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._shared: _Held
        self.forget()

    def forget(self) -> None:
        """For when a tensor that the captures use has been replaced."""
        self._shared_kind: Hashable = None
        self._own: dict[Hashable, _Held] = {}
        self._replays: dict[Hashable, Call] = {}

    def share(self, shared: Any) -> None:
        """Sets the first argument of the coming calls."""
        leaves, structure = tree_flatten(shared)
        if _kind(leaves) == self._shared_kind:
            self._shared.update(leaves)
            return
        self.forget()
        self._shared_kind, self._shared = _kind(leaves), _Held(leaves, structure)
        self._recorder = RECORDERS[self._device.type](self._device)

    def __call__(self, step: Callable[[Any, Any], Tensor], own: Any) -> Tensor:
        leaves, structure = tree_flatten(own)
        kind = _kind(leaves)

        def call() -> Tensor:
            return step(self._shared.value, self._own[kind].value)

        if kind not in self._own:
            self._own[kind] = _Held(leaves, structure)
            return self._recorder.warm_up(call)
        self._own[kind].update(leaves)
        if kind not in self._replays:
            self._replays[kind] = self._recorder.capture(call)
        return self._replays[kind]().clone()
