import pytest
import torch
from helpers import assert_same, edges_within, floats, graph_sizes, lambdas, offsets, random_edges, seeds
from hypothesis import given
from hypothesis import strategies as st

import engage_ops
from engage_ops import reference


@given(
    sizes=graph_sizes,
    level=st.sampled_from(["node", "graph", "per graph"]),
    lambda_e=lambdas,
    lambda_f=lambdas,
    undirected=st.booleans(),
    dtype=floats,
    seed=seeds,
)
def test_equals_the_three_ops(backend, sizes, level, lambda_e, lambda_f, undirected, dtype, seed):
    torch.manual_seed(0)
    nodes, ptr = sum(sizes), None if level == "node" else offsets(sizes, backend)
    rows, graphs = nodes if ptr is None else len(sizes), ptr if level == "per graph" else None
    z, x = torch.randn(nodes, 12, device=backend).to(dtype), torch.randn(nodes, 5, device=backend).to(dtype)
    neighbors, edges = (
        torch.randint(max(rows, 1), (rows, 3), device=backend),
        random_edges(nodes, 300, backend),
    )
    fused = engage_ops.guided_views(
        z,
        neighbors,
        x,
        edges,
        lambda_e,
        lambda_f,
        ptr=ptr,
        per_graph=graphs is not None,
        undirected=undirected,
        seed=seed,
    )
    scores = engage_ops.sam_scores(z, neighbors, ptr=ptr)
    masks = engage_ops.guided_edge_mask(scores, edges, lambda_e, ptr=graphs, undirected=undirected, seed=seed)
    assert_same(
        fused, (*masks, *engage_ops.guided_features(scores, x, lambda_f, ptr=graphs, seed=seed), scores)
    )


@pytest.mark.sanitized
@pytest.mark.parametrize("per_graph", [False, True])
def test_values_and_gradient_match_reference(backend, per_graph):
    ptr = offsets([30, 0, 50, 1], backend)
    z, x = torch.randn(2, 81, 6, device=backend, requires_grad=True)
    inputs = z, torch.randint(4, (4, 2), device=backend), x, edges_within(ptr, 4), 0.5, -0.2
    actual = engage_ops.guided_views(*inputs, ptr=ptr, per_graph=per_graph, seed=7)
    expected = reference.guided_views(*inputs, ptr=ptr, per_graph=per_graph, seed=7)
    torch.testing.assert_close(actual, expected)
    assert [output.requires_grad for output in actual] == [False, False, True, True, False]
    upstream = list(torch.randn(2, 81, 6, device=backend))
    assert_same(
        torch.autograd.grad(actual[2:4], x, upstream), torch.autograd.grad(expected[2:4], x, upstream)
    )
