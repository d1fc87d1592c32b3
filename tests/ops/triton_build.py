"""Compiles the Triton kernels for a GPU that is not there: `python triton_build.py 90 128 512`.

The operators' own code makes the launches, so arguments are specialised as they are on a device.
Prints one line of JSON for each kernel that had to be compiled.
"""

import json
import sys
from unittest.mock import Mock

import torch
import triton
from triton.backends.compiler import GPUTarget

import engage_ops
from engage_ops.ops import native, tiling


def prepare(z1, z2, temperature, learned, precise_below, half, sum_width, value_width, slot_count):
    return *(torch.empty(1) for _ in range(3)), torch.empty(2 * half, value_width).half(), torch.empty(1)


def margins(per_point, summary, slots, pairs, anchors, sum_width):
    return torch.empty(()), torch.empty(2 * tiling.round_up(pairs, 128), sum_width)


def knn_setup(z, base, k, block, depth, dtype):
    rows = sum(tiling.round_up(len(points), block) for points in (z, base) if points is not None)
    return torch.empty(rows, depth, dtype=dtype), *(torch.empty(1) for _ in range(3))


def build(architecture, widths):
    compiled = {}

    def launch(kernel, grid):
        def compile_only(*arguments, **options):
            result = kernel.warmup(*arguments, grid=grid, **options)
            compiled.setdefault(result.hash, (width, result))

        return compile_only

    driver = Mock(**{"get_current_target.return_value": GPUTarget("cuda", architecture, 32)})
    triton.runtime.driver.set_active(driver)
    triton.JITFunction.__getitem__ = launch
    stand_ins = {"_info_nce_prepare": prepare, "_info_nce_margins": margins, "_knn_setup": knn_setup}
    native.kernels = Mock(**{f"{name}.default": function for name, function in stand_ins.items()})
    tiling.triton_multiplies = lambda _: architecture >= 80
    tiling.multiply = lambda *_: torch.empty(1)
    tiling.add_product = Mock()
    for op in ("knn", "info_nce"):
        tiling.PLANS[op, "cpu"] = tiling.PLANS[op, "cuda"]

    for width in widths:
        for rows in (100, 1000, 2048):  # one block, some, and a multiple of 16
            z = torch.empty(rows, width)
            torch.ops.engage._knn(z, None, 4)
            torch.ops.engage._knn(z, z, 4)
            engage_ops.info_nce(z.requires_grad_(), z, 0.5)
            engage_ops.info_nce(z, z, torch.tensor(0.05), negatives="other")
    return list(compiled.values())


if __name__ == "__main__":
    for width, kernel in build(int(sys.argv[1]), map(int, sys.argv[2:])):
        facts = {"shared": kernel.metadata.shared, "tensor_cores": "mma" in kernel.asm["ptx"]}
        print(json.dumps({"name": kernel.name, "width": width, **facts}))
