"""Philox4x32-7 (Salmon et al., SC 2011), with 32-bit words held in int64 tensors."""

import torch
from torch import Tensor

WORD = 0xFFFFFFFF
# The third counter word, which keeps the kinds of draw independent under one seed.
NODE_PAIRS, EDGE_COLUMNS, FEATURES = range(3)


def philox(counter: list[Tensor], key: Tensor) -> list[Tensor]:
    """Four random words from four counter words and a 64-bit key."""
    c0, c1, c2, c3 = counter
    key0, key1 = key & WORD, key >> 32 & WORD
    for _ in range(7):
        a, b = c0 * 0xD2511F53, c2 * 0xCD9E8D57  # int64 wraps around, and its 64 bits are right
        c0, c1, c2, c3 = (b >> 32 & WORD) ^ c1 ^ key0, b & WORD, (a >> 32 & WORD) ^ c3 ^ key1, a & WORD
        key0, key1 = (key0 + 0x9E3779B9) & WORD, (key1 + 0xBB67AE85) & WORD
    return [c0, c1, c2, c3]


def uniform(seed: Tensor, kind: int, counter: Tensor) -> Tensor:
    """Four float32 numbers in [0, 1) for each 64-bit counter: ``[len(counter), 4]``."""
    words = [counter & WORD, counter >> 32, torch.full_like(counter, kind), torch.zeros_like(counter)]
    return (torch.stack(philox(words, seed.reshape(())), dim=1) >> 8).float() / 2**24
