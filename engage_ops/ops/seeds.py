"""Where the seed of a random operator comes from."""

import threading

import torch
from torch import Tensor

_advancing = threading.Lock()


def _as_int64(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def as_seed(seed: Tensor | int | None, device: torch.device) -> Tensor | None:
    """An int becomes a tensor, modulo 2**64: ``torch.initial_seed()`` can exceed int64."""
    if seed is None or isinstance(seed, Tensor):
        return seed
    # Filled on the device: a copy from the host could not be captured in a CUDA graph.
    return torch.full((1,), _as_int64(int(seed)), dtype=torch.int64, device=device)


def seed_or_draw(seed: Tensor | None, generator: torch.Generator | None, device: torch.device) -> Tensor:
    """Draws with an ordinary torch op, so that compilers, checkpointing and CUDA graphs all see it."""
    if seed is not None:
        return seed
    if generator is None:  # the overload with a generator does not take part in torch.compile
        return torch.randint(2**63 - 1, (1,), device=device)
    return torch.randint(2**63 - 1, (1,), device=device, generator=generator)


def _is_plain_cuda_call(tensor: Tensor) -> bool:
    """Whether the call runs now, and no tracer or CUDA graph records it to run again."""
    return (
        tensor.is_cuda
        and type(tensor) is Tensor
        and not (torch._C._len_torch_dispatch_stack() or torch._C._is_tracing())
        and not torch.cuda.is_current_stream_capturing()
    )


def advance(generator: torch.Generator) -> tuple[int, int]:
    """Moves a CUDA generator past one draw, and returns its key and offset from before."""
    with _advancing:
        offset = generator.get_offset()
        generator.set_offset(offset + 4)
    return _as_int64(generator.initial_seed()), offset


def seed_arguments(
    seed: Tensor | None, generator: torch.Generator | None, scores: Tensor
) -> tuple[Tensor] | tuple[None, int, int]:
    """As :func:`seed_or_draw`. A plain CUDA call saves the draw's launch: the host works out its result."""
    if seed is None and _is_plain_cuda_call(scores):
        source = generator or torch.cuda.default_generators[scores.get_device()]
        if generator is None or generator.device.type == "cuda":
            return None, *advance(source)
    return (seed_or_draw(seed, generator, scores.device),)
