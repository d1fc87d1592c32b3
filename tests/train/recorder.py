"""What a CUDA graph does, on the CPU: the ops of one call run again on the same memory, with no Python."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.launches import waits

aten = torch.ops.aten
HOST_METHODS = {Tensor.tolist, Tensor.numpy, Tensor.cpu}


class HostReads(TorchFunctionMode):
    """Refuses the reads that a CPU tensor answers without the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        assert function not in HOST_METHODS, f"{function.__name__} cannot be captured"
        return function(*args, **kwargs or {})


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert not waits(op, args, kwargs), f"{op} cannot be captured"
        result = op(*args, **kwargs)
        # torch.tensor(values) would be a copy from the host. A Python number assigned to a slice is not.
        assert op is not aten.lift_fresh.default or result.dim() == 0, "a tensor from the host"
        if not op.is_view and op.namespace != "profiler":
            # Aliases, so that the record keeps the memory and not the name.
            self.calls.append((op, *tree_map_only(Tensor, Tensor.detach, (args, kwargs, result))))
        return result

    @torch.no_grad()
    def replay(self):
        for op, args, kwargs, recorded in self.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(op(*args, **kwargs)), strict=True):
                if isinstance(old, Tensor):
                    assert old.shape == new.shape, f"{op} has changed its shape"
                    old.copy_(new)


class CpuGraphs:
    """Stands in for `CudaGraphs`."""

    def __init__(self, device):
        self.recordings = []

    def warm_up(self, call):
        return call()

    def capture(self, call):
        recording = Recording()
        # A tensor that is made without naming the data's device lands on "meta", and fails when it is used.
        with torch.device("meta"), HostReads(), recording:
            result = call()
        self.recordings.append(recording)
        runs = [lambda: None]  # unlike a capture, the recording was itself the first run

        def replay():
            (runs.pop() if runs else recording.replay)()
            return result

        return replay
