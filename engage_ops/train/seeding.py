"""Each part of a run seeds itself, so resuming needs no generator state."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(seed: int, purpose: str, *counters: int) -> int:
    entropy = [seed, zlib.crc32(purpose.encode()), *counters]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@contextmanager
def seeded(device: torch.device, seed: int, purpose: str, *counters: int) -> Iterator[Callable[[int], None]]:
    """Seeds the global generators for a while, since a user's dropout and loader draw from those.

    The function that it gives moves them to the start of a step, which thus does not depend on earlier ones.
    """
    derived = derive_seed(seed, purpose, *counters)
    gpus = [device.index] if device.type == "cuda" else []

    def seed_step(step: int) -> None:
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(derived + step)

    with torch.random.fork_rng(gpus):
        seed_step(0)
        yield seed_step
