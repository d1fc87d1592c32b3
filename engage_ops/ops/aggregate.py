"""Message passing under edge masks, over edges that are sorted once."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from engage_ops.ops.checks import FLOATS, at_least_float32, check_beside, dtype_name
from engage_ops.ops.registration import public_op
from engage_ops.ops.sparse import Compressed, Pattern, SparseMatrix, as_values, gcn_matrix

NORMS = ("sum", "mean", "gcn")


class Adjacency(NamedTuple):
    """A graph's edges, sorted by target and by source. :func:`adjacency` makes it."""

    edge_index: Tensor
    target_offsets: Tensor
    sources: Tensor
    target_order: Tensor
    source_offsets: Tensor
    targets: Tensor
    source_order: Tensor


def adjacency(edge_index: Tensor, num_nodes: int) -> Adjacency:
    """Sorts ``edge_index`` (``[2, E]``, in any order) for :func:`aggregate`. Do it once for each graph."""
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        raise RuntimeError(f"edge_index must have shape [2, edges], got {list(edge_index.shape)}")
    if edge_index.dtype not in (torch.int64, torch.int32):
        raise RuntimeError(f"edge_index must have dtype int64 or int32, got {dtype_name(edge_index.dtype)}")
    if not 0 <= num_nodes < 2**31:
        raise RuntimeError(f"num_nodes must be from 0 to 2^31 - 1, got {num_nodes}")
    torch._assert_async(
        ((edge_index >= 0) & (edge_index < num_nodes)).all(),
        "edge_index must hold node indices in the range [0, number of nodes)",
    )
    pattern = Pattern(edge_index[1], edge_index[0], (num_nodes, num_nodes))
    return Adjacency(edge_index, *pattern.compressed, *pattern.transposed.compressed)


@public_op(
    '(Tensor x, Tensor[] adjacency, Tensor? mask=None, Tensor? edge_weight=None, *, str norm="sum")'
    " -> Tensor",
    differentiable=True,
)
def aggregate(
    x: Tensor,
    adjacency: Sequence[Tensor],
    mask: Tensor | None = None,
    edge_weight: Tensor | None = None,
    *,
    norm: str = "sum",
) -> Tensor:
    pattern = _as_pattern(adjacency)
    _check(x, pattern, mask, edge_weight, norm)
    # Sums over many neighbours need float32, whatever the precision of the dense layers.
    rows = (x if x.dim() == 3 else x[None]).to(at_least_float32(x))
    kept = mask if mask is None or mask.dim() == 2 else mask[None]
    weight = None if edge_weight is None else edge_weight.to(rows.dtype)
    if norm == "gcn":
        matrix = gcn_matrix(pattern, kept, weight, rows)
        out = matrix @ rows if weight is None else _spelled_out(matrix, rows)
    else:
        marks = None if kept is None else as_values(kept, rows.dtype)
        values = marks if weight is None else weight[None] if marks is None else marks * weight
        out = SparseMatrix(pattern, values) @ rows
        if norm == "mean":
            out = out / (SparseMatrix(pattern, marks) @ rows.new_ones(1, rows.size(1), 1)).clamp(min=1)
    has_views = x.dim() == 3 or (mask is not None and mask.dim() == 2)
    return (out if has_views else out.squeeze(0)).to(x.dtype)


def _spelled_out(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """``matrix @ x`` where autograd must see that the weights also move the diagonal and the scale."""
    assert matrix.diagonal is not None and matrix.scale is not None
    scale, diagonal = matrix.scale[..., None], matrix.diagonal[..., None]
    x = x * scale
    return torch.addcmul(matrix._replace(diagonal=None, scale=None) @ x, diagonal, x) * scale


def _as_pattern(adjacency: Sequence[Tensor]) -> Pattern:
    if len(adjacency) != len(Adjacency._fields):
        raise RuntimeError("adjacency must be the result of engage_ops.adjacency(edge_index, num_nodes)")
    edge_index, nodes = adjacency[0], adjacency[1].size(0) - 1
    sources, targets = edge_index.unbind()
    pattern = Pattern(targets, sources, (nodes, nodes))
    pattern.compressed, pattern.transposed.compressed = (
        Compressed(*adjacency[1:4]),
        Compressed(*adjacency[4:]),
    )
    pattern.transposed.transposed = pattern
    return pattern


def _check(x: Tensor, pattern: Pattern, mask: Tensor | None, weight: Tensor | None, norm: str) -> None:
    nodes, edges = pattern.shape[0], pattern.rows.size(0)
    if norm not in NORMS:
        raise RuntimeError(f"norm must be one of {', '.join(NORMS)}, got '{norm}'")
    if x.dim() not in (2, 3) or x.size(-2) != nodes:
        raise RuntimeError(
            f"x must have shape [{nodes}, width] or [views, {nodes}, width], got {list(x.shape)}"
        )
    if mask is not None:
        if mask.dim() not in (1, 2) or mask.size(-1) != edges:
            raise RuntimeError(f"mask must have shape [{edges}] or [views, {edges}], got {list(mask.shape)}")
        if mask.dim() == 2 and x.dim() == 3 and mask.size(0) != x.size(0):
            raise RuntimeError(f"mask must have the {x.size(0)} views of x, got {mask.size(0)}")
    if weight is not None and weight.shape != (edges,):
        raise RuntimeError(f"edge_weight must have shape [{edges}], got {list(weight.shape)}")
    for name, tensor, types in (
        ("x", x, FLOATS),
        ("mask", mask, [torch.bool]),
        ("edge_weight", weight, FLOATS),
    ):
        if tensor is None:
            continue
        if tensor.dtype not in types:
            allowed = " or ".join(map(dtype_name, types))
            raise RuntimeError(f"{name} must have dtype {allowed}, got {dtype_name(tensor.dtype)}")
        check_beside(name, tensor, "adjacency", pattern.rows)
