"""Where the seed of a random operator comes from."""

import torch
from torch import Tensor


def as_seed(seed: Tensor | int | None, device: torch.device) -> Tensor | None:
    """An int becomes a tensor, modulo 2**64: ``torch.initial_seed()`` can exceed int64."""
    if seed is None or isinstance(seed, Tensor):
        return seed
    # Filled on the device: a copy from the host could not be captured in a CUDA graph.
    return torch.full((1,), (int(seed) + 2**63) % 2**64 - 2**63, dtype=torch.int64, device=device)


def seed_or_draw(seed: Tensor | None, generator: torch.Generator | None, device: torch.device) -> Tensor:
    """Draws with an ordinary torch op, so that compilers, checkpointing and CUDA graphs all see it."""
    if seed is not None:
        return seed
    if generator is None:  # the overload with a generator does not take part in torch.compile
        return torch.randint(2**63 - 1, (1,), device=device)
    return torch.randint(2**63 - 1, (1,), device=device, generator=generator)
