from functools import partial

import pytest
import torch
from helpers import assert_same, edges_within, floats, index_types, laid_out, layouts, offsets, random_edges
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn import GCNConv, SimpleConv

from engage_ops import adjacency, aggregate, reference
from engage_ops.ops.sparse import Pattern, SparseMatrix, gcn_matrix

NORMS = ["sum", "mean", "gcn"]


def with_gradients(function, x, graph, mask, weight, norm):
    out = function(x, graph, mask, weight, norm=norm)
    direction = torch.linspace(-1, 1, out.numel(), device=out.device).view(out.shape).to(out.dtype)
    inputs = [t for t in (x, weight) if t is not None and t.requires_grad]
    return out, *torch.autograd.grad(out, inputs, direction, materialize_grads=True)


@pytest.mark.sanitized
@settings(max_examples=25)
@given(
    nodes=st.sampled_from([0, 1, 7, 21]),
    width=st.sampled_from([0, 1, 3, 13, 16, 20, 37, 132]),
    x_views=st.booleans(),
    mask_shape=st.sampled_from([None, (), (2,)]),
    weights=st.sampled_from([None, "fixed", "learned"]),
    norm=st.sampled_from(NORMS),
    dtype=floats,
    index_type=index_types,
    layout=layouts,
)
def test_matches_reference(
    backend, nodes, width, x_views, mask_shape, weights, norm, dtype, index_type, layout
):
    """Random edges on so few nodes are directed, unsorted and repeated, and include repeated loops."""
    torch.manual_seed(0)
    with torch.device(backend):
        edges = random_edges(nodes, 60, backend).to(index_type)
        x = torch.randn(2, nodes, width, dtype=dtype)
        x = (x if x_views else laid_out(x[0], layout)).requires_grad_()
        mask = None if mask_shape is None else torch.rand(*mask_shape, edges.size(1)) < 0.6
        weight = weights and (torch.rand(edges.size(1)) + 0.5).requires_grad_(weights == "learned")
    arguments = x, adjacency(edges, nodes), mask, weight, norm
    tolerance = {torch.float16: 1e-2, torch.bfloat16: 6e-2}.get(dtype, 2e-4)
    actual, expected = (with_gradients(function, *arguments) for function in (aggregate, reference.aggregate))
    assert_close(actual, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.sanitized
@pytest.mark.parametrize("width", [1, 16, 6, 300])
@pytest.mark.parametrize("hubs", [1, 3, 20], ids=["one", "some", "dense"])
def test_hubs(backend, width, hubs):
    edges = random_edges(20, 700 + 60 * hubs, backend)
    edges[1, 100:] %= hubs
    x, mask = torch.randn(20, width, device=backend), torch.rand(2, edges.size(1), device=backend) < 0.7
    arguments = x, adjacency(edges, 20), mask
    assert_close(aggregate(*arguments), reference.aggregate(*arguments), atol=2e-4, rtol=1e-4)


@pytest.mark.sanitized
@pytest.mark.parametrize("width", [5, 16])
def test_a_window_is_the_batch_of_its_graphs(backend, width):
    ptr = offsets([3, 0, 1, 9, 4], backend)
    edges, nodes = edges_within(ptr, 3), 17
    window = torch.tensor([*range(13, 17), 3, *range(3), -1, -1], device=backend)
    kept, weight = torch.rand(2, 51, device=backend) < 0.6, torch.rand(51, device=backend)
    x, affine = torch.randn(2, nodes, width, device=backend), torch.randn(2, 2, width, device=backend)
    matrix = gcn_matrix(Pattern(edges[1], edges[0], (nodes, nodes)), kept, weight, x)
    for whole in (matrix, matrix.T):
        actual = whole._replace(window=window).multiply(x[:, window], affine=affine)
        expected = whole @ (x * affine[:, :1] + affine[:, 1:])
        assert_close(actual[:, :8], expected[:, window[:8]])
        assert not actual[:, 8:].any()


def test_chosen_rows_of_a_matrix_that_is_not_square(backend):
    pattern = Pattern(*torch.tensor([[2, 0, 2, 2], [1, 3, 0, 1]], device=backend), (3, 4))
    matrix, rows = (
        SparseMatrix(pattern, torch.rand(2, 4, device=backend)),
        torch.tensor([2, 1], device=backend),
    )
    x = torch.randn(1, 4, 5, device=backend, requires_grad=True)
    actual, expected = matrix.product(x, rows), (matrix.to_dense() @ x)[:, rows]
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(out.square().sum(), x) for out in (actual, expected)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("norm", NORMS)
def test_equals_pyg_on_the_kept_edges(device, norm, weighted):
    edges, x = random_edges(30, 200, device), torch.randn(30, 4, device=device)
    # Of several loops at a node, PyG keeps the last on the CPU and any on CUDA.
    weight = (edges.sum(0) / 30 + 0.1) if weighted else None
    mask = torch.rand(200, device=device) < 0.5
    conv = GCNConv(4, 4, bias=False).to(device) if norm == "gcn" else SimpleConv(norm)
    expected = conv(x, edges[:, mask], None if weight is None else weight[mask])
    rows = conv.lin(x) if norm == "gcn" else x
    assert_close(aggregate(rows, adjacency(edges, 30), mask, weight, norm=norm), expected)


@pytest.mark.parametrize("norm", NORMS)
def test_first_and_second_derivatives(norm):
    edges = random_edges(5, 14)
    graph, mask = adjacency(edges, 5), torch.rand(2, 14) < 0.7
    inputs = [(torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_() for shape in ((5, 3), (14,))]
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x, weight: aggregate(x, graph, mask, weight, norm=norm), inputs)
        assert check(lambda x: aggregate(x, graph, mask, norm=norm), inputs[:1])


@pytest.mark.parametrize("norm", NORMS)
def test_under_torch_func(norm):
    graph, mask = adjacency(random_edges(5, 14), 5), torch.rand(14) < 0.7
    inputs = torch.rand(5, 3), torch.rand(14) + 0.5

    def derivatives(function):
        def loss(x, weight):
            return function(x, graph, mask, weight, norm=norm).square().sum()

        return torch.func.grad(loss, (0, 1))(*inputs), torch.func.jvp(loss, inputs, inputs)

    assert_close(derivatives(aggregate), derivatives(reference.aggregate), atol=1e-4, rtol=1e-4)


def test_a_dropped_edge_carries_no_nan(backend):
    edges, x = (
        torch.tensor([[0, 1], [2, 2]], device=backend),
        torch.tensor([[torch.nan], [1], [0]], device=backend),
    )
    assert aggregate(x, adjacency(edges, 3), edges[0] == 1).flatten().tolist() == [0, 0, 1]


def test_the_bits_do_not_depend_on_the_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    graph, x, results = adjacency(random_edges(3000, 40_000), 3000), torch.randn(3000, 150), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(aggregate(x, graph, norm="gcn"))
    assert_same(*results)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": torch.ones(4, 2)}, r"x must have shape \[3, width\]"),
        ({"x": torch.ones(3, 2).long()}, "x must have dtype float32.*got int64"),
        ({"mask": torch.ones(5).bool()}, r"mask must have shape \[6\]"),
        ({"mask": torch.ones(6)}, "mask must have dtype bool, got float32"),
        ({"x": torch.ones(2, 3, 2), "mask": torch.ones(3, 6).bool()}, "the 2 views of x, got 3"),
        ({"edge_weight": torch.ones(6, 1)}, r"edge_weight must have shape \[6\]"),
        ({"edge_weight": torch.ones(6, device="meta")}, "edge_weight must be on the device"),
        ({"norm": "max"}, "norm must be one of sum, mean, gcn"),
        ({"adjacency": random_edges(3, 6)}, r"result of engage_ops.adjacency\(edge_index"),
    ],
)
def test_a_wrong_argument_is_named(changes, message):
    with pytest.raises(RuntimeError, match=message):
        aggregate(**{"x": torch.ones(3, 2), "adjacency": adjacency(random_edges(3, 6), 3)} | changes)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([[0], [3]], "in the range"),
        ([[-1], [0]], "in the range"),
        ([[0, 1]], "shape"),
        ([[0.0], [1]], "dtype"),
    ],
)
def test_wrong_edges_are_refused(edges, message):
    with pytest.raises(RuntimeError, match=f"edge_index must.*{message}"):
        adjacency(torch.tensor(edges), 3)


@pytest.mark.sanitized
@pytest.mark.bad_values
@pytest.mark.parametrize("value", [-1, 99])
@pytest.mark.parametrize("field", ["target_offsets", "sources"])
def test_a_damaged_adjacency_reads_nothing_beyond_it(backend, field, value):
    if backend == "cuda":
        pytest.skip("a device-side assertion ends the process's use of the GPU")
    graph = adjacency(random_edges(3, 6), 3)
    getattr(graph, field)[1] = value
    with pytest.raises(RuntimeError, match="adjacency must be as"):
        aggregate(torch.ones(3, 4), graph)
