"""guided_features and guided_feature_mask."""

import pytest
import torch
from helpers import FLOATS, INF, assert_same, graph_sizes, laid_out, lambdas, layouts, offsets, seeds
from hypothesis import given
from hypothesis import strategies as st

import engage_ops
from engage_ops import reference


@pytest.mark.sanitized
@given(
    sizes=graph_sizes,
    per_graph=st.booleans(),
    width=st.sampled_from([0, 1, 2, 3, 16, 37, 1100]),
    lam=lambdas,
    dtype=st.sampled_from([*FLOATS, torch.int64, torch.int32, torch.int16, torch.uint8, torch.bool]),
    layout=layouts,
    seed=seeds,
)
def test_matches_reference(backend, sizes, per_graph, width, lam, dtype, layout, seed):
    torch.manual_seed(0)
    scores = laid_out(torch.rand(sum(sizes), device=backend), layout)
    x = laid_out((1 + 99 * torch.rand(sum(sizes), width, device=backend)).to(dtype), layout)
    options = {"ptr": offsets(sizes, backend) if per_graph else None, "seed": seed}
    original = x.clone()
    for name, features in (("guided_features", x), ("guided_feature_mask", width)):
        actual = getattr(engage_ops, name)(scores, features, lam, **options)
        assert_same(actual, getattr(reference, name)(scores, features, lam, **options))
    assert_same(x, original)


@pytest.mark.sanitized
@pytest.mark.parametrize("per_graph", [False, True])
def test_many_nodes(backend, per_graph):
    sizes = [3] * 300 + [9000, 0, 11]
    scores, ptr = torch.rand(sum(sizes), device=backend), offsets(sizes, backend) if per_graph else None
    actual = engage_ops.guided_feature_mask(scores, 3, 0.2, ptr=ptr, seed=1)
    assert_same(actual, reference.guided_feature_mask(scores, 3, 0.2, ptr=ptr, seed=1))


@pytest.mark.parametrize("value", [torch.nan, INF, -1.0])
def test_masked_entries_are_exactly_zero(backend, value):
    x = torch.full((4, 9), value, device=backend)
    dropped, kept = engage_ops.guided_features(torch.zeros(4, device=backend), x, INF)
    assert not dropped.view(torch.int32).any()
    assert_same(kept, x)


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", FLOATS)
def test_gradient_matches_reference(backend, dtype):
    scores, ptr = torch.rand(30, device=backend), offsets([10, 20], backend)
    x, *upstream = torch.randn(3, 30, 7, device=backend).to(dtype)
    x.requires_grad_()
    grads = [
        torch.autograd.grad(module.guided_features(scores, x, 0.3, ptr=ptr, seed=2), x, upstream)
        for module in (engage_ops, reference)
    ]
    assert_same(*grads)


def test_first_and_second_derivatives(device):
    scores, x = torch.rand(5, device=device), torch.randn(5, 3, dtype=torch.float64, device=device)

    def views(x):
        return engage_ops.guided_features(scores, x, seed=3)

    assert torch.autograd.gradcheck(views, x.requires_grad_())
    assert torch.autograd.gradgradcheck(views, x)


def test_backward_reuses_a_drawn_seed_and_allows_one_view_changed_in_place(device):
    x = torch.ones(50, 8, device=device, requires_grad=True)
    view, _ = engage_ops.guided_features(torch.rand(50, device=device), x)
    view.mul_(2).sum().backward()
    assert_same(x.grad, view.detach())
