import pytest
import torch
from helpers import (
    INF,
    assert_same,
    edges_within,
    floats,
    graph_sizes,
    index_types,
    laid_out,
    lambdas,
    layouts,
    offsets,
    random_edges,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st

import engage_ops
from engage_ops import reference


def assert_matches(scores, edge_index, lam, seed=5, **options):
    actual = engage_ops.guided_edge_mask(scores, edge_index, lam, seed=seed, **options)
    assert_same(actual, reference.guided_edge_mask(scores, edge_index, lam, seed=seed, **options))


@pytest.mark.sanitized
@given(
    sizes=graph_sizes,
    per_graph=st.booleans(),
    edges=st.sampled_from([0, 1, 3, 130, 1025, 4099]),
    lam=lambdas,
    undirected=st.booleans(),
    dtype=floats,
    index_type=index_types,
    layout=layouts,
    seed=seeds,
)
def test_matches_reference(
    backend, sizes, per_graph, edges, lam, undirected, dtype, index_type, layout, seed
):
    torch.manual_seed(0)
    scores = laid_out(torch.rand(sum(sizes), device=backend).to(dtype), layout)
    edge_index = laid_out(random_edges(sum(sizes), edges, backend).to(index_type), layout)
    ptr = laid_out(offsets(sizes, backend).to(index_type), layout) if per_graph else None
    assert_matches(scores, edge_index, lam, seed, ptr=ptr, undirected=undirected)


@pytest.mark.parametrize("sizes", [[7] * 5000, [3] * 50 + [20000] + [0, 5] * 50], ids=["tiny", "huge"])
def test_thresholds_per_graph_in_any_edge_order(backend, sizes):
    ptr = offsets(sizes, backend)
    scores, edge_index = torch.rand(sum(sizes), device=backend), edges_within(ptr, 3)
    assert_matches(scores, edge_index, 0.4, ptr=ptr)
    assert_matches(scores, edge_index[:, torch.randperm(edge_index.size(1))], 0.4, ptr=ptr)


@pytest.mark.parametrize("per_graph", [False, True])
@pytest.mark.parametrize(("centre", "spread"), [(0, 1e-12), (0.5, 1e-4), (1, -1e-4)])
def test_scores_closer_together_than_the_parked_importance(backend, per_graph, centre, spread):
    scores = centre + spread * torch.rand(300, device=backend)
    ptr = offsets([100, 200], backend) if per_graph else None
    assert_matches(scores, random_edges(300, 2000, backend), 0.3, ptr=ptr)


@pytest.mark.parametrize("per_graph", [False, True])
@pytest.mark.parametrize("lam", [-1e30, -1.0, 0.0, 2.0])
@pytest.mark.parametrize("value", [-0.0, 0.1, 0.7, 1.0])
def test_no_finite_lambda_protects_equal_scores(backend, per_graph, lam, value):
    scores, ptr = torch.full((50,), value, device=backend), offsets([20, 30], backend) if per_graph else None
    mask1, mask2 = engage_ops.guided_edge_mask(scores, random_edges(50, 3001, backend), lam, ptr=ptr)
    assert_same(mask2, ~mask1)


def test_minus_infinity_protects_everything(backend):
    masks = engage_ops.guided_edge_mask(torch.zeros(5, device=backend), random_edges(5, 9, backend), -INF)
    assert_same(masks, (torch.ones(9, dtype=torch.bool, device=backend),) * 2)


def test_directions_and_duplicates_agree_in_any_order(backend):
    scores, half = torch.rand(60, device=backend), random_edges(60, 500, backend)
    edge_index, order = torch.cat([half, half.flip(0), half], dim=1), torch.randperm(1500)
    masks = engage_ops.guided_edge_mask(scores, edge_index, seed=1)
    shuffled = engage_ops.guided_edge_mask(scores, edge_index[:, order], seed=1)
    for mask, other in zip(masks, shuffled, strict=True):
        assert (mask.view(3, -1) == mask[:500]).all()
        assert_same(other, mask[order])


def test_a_self_loop_is_one_edge(backend):
    edge_index = torch.tensor([[0, 0, 1], [0, 1, 0]], device=backend)
    for mask in engage_ops.guided_edge_mask(torch.tensor([0.4, 0.6], device=backend), edge_index):
        assert mask.shape == (3,)
        assert mask[1] == mask[2]


def test_a_lone_backward_edge_is_like_any_other(device):
    scores, edge = torch.tensor([0.2, 0.6], device=device), torch.tensor([[1], [0]], device=device)
    masks = torch.tensor([engage_ops.guided_edge_mask(scores, edge, seed=seed) for seed in range(1000)])
    assert masks[:, 0].float().mean() == pytest.approx(0.4, abs=0.06)
    assert_same(masks[:, 1], ~masks[:, 0])
