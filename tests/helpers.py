import subprocess
import sys
import textwrap

import torch
from hypothesis import strategies as st

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
INF = float("inf")

floats = st.sampled_from(FLOATS)
index_types = st.sampled_from([torch.int64, torch.int32])
layouts = st.sampled_from(["contiguous", "misaligned", "sliced", "strided", "transposed"])
lambdas = st.sampled_from([0.0, 0.7, -1.3, 3.0, INF, -INF])
seeds = st.integers(-(2**63), 2**63 - 1)
# Empty graphs, single nodes, and graphs that span batches, warps and chunks.
graph_sizes = st.lists(st.sampled_from([0, 1, 2, 5, 33, 150]), min_size=1, max_size=6)


def laid_out(tensor, layout):
    """The same values elsewhere in memory."""
    if layout == "misaligned":
        target = tensor.new_zeros(tensor.numel() + 1)[1:].view(tensor.shape)
    elif layout == "sliced":
        target = tensor.new_zeros(*tensor.shape[:-1], tensor.size(-1) + 3)[..., 1:-2]
    elif layout == "strided":
        target = tensor.new_zeros(*tensor.shape, 2)[..., 1]
    elif layout == "transposed":
        target = tensor.new_zeros(tensor.shape[::-1]).t()
    else:
        return tensor
    return target.copy_(tensor)


def offsets(sizes, device="cpu"):
    return torch.tensor([0, *sizes], device=device).cumsum(0)


def random_edges(nodes, edges, device="cpu"):
    return torch.randint(max(nodes, 1), (2, edges if nodes else 0), device=device)


def edges_within(ptr, per_node):
    """Edges that stay inside their graphs, grouped by graph as in a PyG batch."""
    sizes = ptr.diff()
    sources = torch.arange(int(ptr[-1]), device=ptr.device).repeat_interleave(per_node)
    graph = torch.repeat_interleave(sizes)[sources]
    return torch.stack([sources, ptr[graph] + torch.randint_like(sources, 2**30) % sizes[graph]])


def assert_same(actual, expected):
    """Equal in value, shape, dtype and device."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def run_python(code, **options):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
