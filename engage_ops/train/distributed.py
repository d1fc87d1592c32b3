"""What differs when several processes train together. With one process, each piece does nothing."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def own_share(items: Tensor) -> Tensor:
    return items.tensor_split(world_size())[rank()]


def barrier() -> None:
    if world_size() > 1:
        dist.barrier()


@contextmanager
def first_rank_first() -> Iterator[None]:
    """For work that fills a cache on disk, which the other processes can then read."""
    if rank() > 0:
        barrier()
    yield
    if rank() == 0:
        barrier()


def join_torchrun(device: torch.device) -> torch.device:
    """Under `torchrun`, joins its process group and returns this process's device."""
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        return device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return device


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _Sum.apply(grad)


def total_over_processes(tensor: Tensor) -> Tensor:
    return _Sum.apply(tensor)


def gather(rows: Tensor) -> Tensor:
    """The rows of all processes, in the order of their ranks, with gradients.

    Every process then computes the whole loss. The backward pass sums their gradients and
    `DistributedDataParallel` averages them, which leaves the gradient of a single process.
    """
    return rows if world_size() == 1 else _gather(rows)[0]


def gather_own_first(rows: Tensor) -> Tensor:
    """As `gather`, but beginning with this process's rows."""
    everyone, before = _gather(rows)
    return everyone.roll(-before, dims=0)


def total_loss(share: Tensor) -> Tensor:
    """The sum of all processes' shares. Each gives it the same gradient, so that needs no exchange."""
    own = share * world_size()
    return _Sum.apply(share.detach()) + (own - own.detach())


def _gather(rows: Tensor) -> tuple[Tensor, int]:
    counts = torch.zeros(world_size(), dtype=torch.long, device=rows.device)
    counts[rank()] = len(rows)
    dist.all_reduce(counts)
    before, after = int(counts[: rank()].sum()), int(counts[rank() + 1 :].sum())
    return _Sum.apply(F.pad(rows, (0, 0, before, after))), before


class BatchNorm(nn.BatchNorm1d):
    """Uses the rows of all processes in a training step. `nn.SyncBatchNorm` would need a GPU."""

    def forward(self, input: Tensor) -> Tensor:
        if world_size() == 1 or not (self.training and torch.is_grad_enabled()):
            return super().forward(input)
        # Running statistics are not kept here, since they are estimated anew before every use.
        rows = input.float()
        totals = _Sum.apply(F.pad(rows.sum(0), (0, 1), value=len(rows)))
        count = totals[-1]
        centred = rows - totals[:-1] / count
        variance = _Sum.apply(centred.square().sum(0)) / count
        return torch.addcmul(self.bias, centred, self.weight * (variance + self.eps).rsqrt()).to(input.dtype)
