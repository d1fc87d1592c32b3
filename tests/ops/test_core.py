"""The generator and the order-free sum."""

import importlib
import math
import random

import pytest
import torch
from native_build import build

from engage_ops.reference.philox import philox

# Known answers for Philox4x32-7 from Random123's kat_vectors: counter, key, result.
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x5207DDC2, 0x45165E59, 0x4D8EE751, 0x8C52F662]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A],
    ),
]


@pytest.fixture(scope="module")
def core():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(build("core_bindings"))
        return importlib.import_module("core_bindings")


@pytest.mark.parametrize(("counter", "key", "result"), KNOWN_ANSWERS)
def test_generators_give_the_published_answers(core, counter, key, result):
    assert core.philox(counter, key[1] << 32 | key[0]) == result
    signed_key = torch.tensor(key[1]) << 32 | key[0]
    assert [int(word) for word in philox(list(torch.tensor(counter)), signed_key)] == result


@pytest.mark.parametrize("scale", [1e-25, 1e-8, 1, 1e7])
def test_fixed_point_sum_is_accurate_in_any_order(core, scale):
    rng = random.Random(0)
    values = [scale * rng.random() ** 4 for _ in range(2000)]
    total = core.fixed_point_sum(values)
    assert total == pytest.approx(math.fsum(values), rel=1e-15, abs=0)
    assert core.fixed_point_sum(sorted(values)) == total
