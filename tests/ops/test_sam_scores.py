import pytest
import torch
from helpers import FLOATS, assert_same, floats, graph_sizes, index_types, laid_out, layouts, offsets
from hypothesis import given
from hypothesis import strategies as st

import engage_ops
from engage_ops import reference


def assert_matches(z, neighbors, ptr=None):
    expected = reference.sam_scores(z, neighbors, ptr=ptr)
    torch.testing.assert_close(engage_ops.sam_scores(z, neighbors, ptr=ptr), expected, rtol=0, atol=2e-6)


@pytest.mark.sanitized
@given(
    sizes=graph_sizes,
    graph_level=st.booleans(),
    width=st.sampled_from([0, 1, 3, 8, 24, 37, 264]),
    k=st.sampled_from([0, 1, 4, 7]),
    dtype=floats,
    index_type=index_types,
    layout=layouts,
)
def test_matches_reference(backend, sizes, graph_level, width, k, dtype, index_type, layout):
    torch.manual_seed(0)
    ptr = laid_out(offsets(sizes, backend).to(index_type), layout) if graph_level else None
    rows = len(sizes) if graph_level else sum(sizes)
    z = laid_out(torch.randn(sum(sizes), width, device=backend).to(dtype), layout)
    neighbors = torch.randint(max(rows, 1), (rows, k), dtype=index_type, device=backend)
    assert_matches(z, laid_out(neighbors, layout), ptr)


def test_worked_example(backend):
    z = torch.tensor([[3.0, 0], [0, 4], [-3, 0]], device=backend)
    # The sums (3, 4), (3, 4) and (0, 0) give raw scores of 9/5, 16/5 and 0.
    scores = engage_ops.sam_scores(z, torch.tensor([[1], [0], [0]], device=backend))
    torch.testing.assert_close(scores.cpu(), torch.tensor([9 / 16, 1, 0]))


@pytest.mark.sanitized
def test_a_huge_graph_among_small_ones(backend):
    sizes = [3, 0, 1021, 2600, 1, 0, 40, 1500, 0]
    z = torch.randn(sum(sizes), 4, device=backend) + 0.2
    assert_matches(z, torch.randint(len(sizes), (len(sizes), 2), device=backend), offsets(sizes, backend))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sizes", [None, [1, 7, 50, 3]])
def test_identical_embeddings_score_one_half(backend, dtype, sizes):
    z = torch.rand(1, 19, device=backend).to(dtype).repeat(61, 1)
    ptr = sizes and offsets(sizes, backend)
    assert_same(engage_ops.sam(z, 2, ptr=ptr), torch.full((61,), 0.5, device=backend))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scale_does_not_matter(backend, scale):
    z, neighbors = torch.randn(40, 16, device=backend), torch.randint(40, (40, 3), device=backend)
    torch.testing.assert_close(
        engage_ops.sam_scores(z * scale, neighbors), engage_ops.sam_scores(z, neighbors)
    )


@pytest.mark.parametrize("scale", [1e-60, 1e-200])
@pytest.mark.parametrize("sizes", [None, [4, 5]])
def test_float64_below_the_range_of_the_scores_is_refused(backend, scale, sizes):
    if backend == "cuda":
        pytest.skip("a device-side assertion ends the process")
    z = torch.randn(9, 4, dtype=torch.float64)
    with pytest.raises(RuntimeError, match="z must not lie wholly below float32's range"):
        engage_ops.sam(z * scale, 1, ptr=sizes and offsets(sizes))
    z[3] *= scale
    assert_matches(z, reference.knn(z, 2))


def test_has_no_gradient(device):
    z = torch.randn(9, 4, device=device, requires_grad=True)
    assert not engage_ops.sam(z).requires_grad
    assert not engage_ops.sam(z, ptr=offsets([4, 5], device)).requires_grad


def test_sam_pools_and_searches(backend):
    sizes = [4, 9, 1, 6, 30, 2]
    z, ptr = torch.randn(sum(sizes), 8, device=backend), offsets(sizes, backend)
    pooled = torch.stack([part.mean(dim=0) for part in z.split(sizes)])
    expected = reference.sam_scores(z, reference.knn(pooled, 2), ptr=ptr)
    torch.testing.assert_close(engage_ops.sam(z, 2, ptr=ptr), expected)
    torch.testing.assert_close(engage_ops.sam(z), reference.sam_scores(z, reference.knn(z, 4)))


def test_rescale():
    assert_same(engage_ops.rescale(torch.tensor([2, 10, 4])), torch.tensor([0, 1, 0.25]))
    assert_same(engage_ops.rescale(torch.tensor([-3e38, 3e38, 0])), torch.tensor([0, 1, 0.5]))
    assert_same(engage_ops.rescale(torch.ones(2, dtype=torch.float16)), torch.tensor([0.5, 0.5]))
    assert_same(engage_ops.rescale(torch.empty(0)), torch.empty(0))
    with pytest.raises(RuntimeError, match="values must be finite"):
        engage_ops.rescale(torch.tensor([1, torch.nan]))
