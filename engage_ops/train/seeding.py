"""Each part of a run seeds itself, so resuming needs no generator state."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(seed: int, purpose: str, *counters: int) -> int:
    entropy = [seed, zlib.crc32(purpose.encode()), *counters]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@contextmanager
def seeded(device: torch.device, seed: int, purpose: str, *counters: int) -> Iterator[None]:
    """Seeds the global generators for a while, since a user's dropout and loader draw from those."""
    derived = derive_seed(seed, purpose, *counters)
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(derived)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(derived)
        yield
