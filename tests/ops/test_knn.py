import pytest
import torch
from helpers import assert_same, floats, laid_out, layouts
from hypothesis import given, settings
from hypothesis import strategies as st

import engage_ops
from engage_ops import reference
from engage_ops.ops import native, tiling


def clusters(rows, width, count, distance, spread):
    centres = distance * torch.randn(count, width)
    return centres[torch.randint(count, (rows,))] + spread * torch.randn(rows, width)


# What encoders really produce, and what breaks a shortlist in low precision.
EMBEDDINGS = {
    "far from the origin": lambda rows, width: torch.randn(rows, width) + 1e4,
    "tight clusters": lambda rows, width: clusters(rows, width, 5, 1e3, 1e-2),
    "duplicates": lambda rows, width: clusters(rows, width, 4, 1, 0),
    "half dead": lambda rows, width: torch.randn(rows, width) * (torch.rand(rows, 1) < 0.5),
    "heavy tails": lambda rows, width: torch.randn(rows, width) * (3 * torch.randn(rows, 1)).exp(),
    "integer grid": lambda rows, width: torch.randint(-1, 2, (rows, width)).float(),
    "sorted line": lambda rows, width: torch.rand(rows, 1).sort(dim=0).values * torch.randn(width),
    "float64 offset": lambda rows, width: torch.randn(rows, width, dtype=torch.float64) + 1e10,
}


def assert_exact(z, k, base=None):
    """The true neighbours in order, but for distances that float32 cannot tell apart."""
    actual, expected = engage_ops.knn(z, k, base=base), reference.knn(z, k, base=base)
    assert (actual.shape, actual.dtype) == (expected.shape, torch.int64)
    assert (actual.sort().values.diff() != 0).all()
    candidates = (z if base is None else base).double()
    got, best = ((candidates[found] - z.double()[:, None]).norm(dim=2) for found in (actual, expected))
    torch.testing.assert_close(got, best, rtol=2e-7, atol=0)
    assert ((actual <= expected) | (got != best)).all(), "an exact tie goes to the lower index"


@pytest.mark.sanitized
@pytest.mark.library_product
@settings(max_examples=20)
@given(
    rows=st.sampled_from([0, 1, 2, 9, 32, 70]),
    width=st.sampled_from([0, 1, 7, 40, 300]),
    k=st.sampled_from([0, 1, 3]),
    dtype=floats,
    layout=layouts,
)
def test_matches_reference(small_tiles, rows, width, k, dtype, layout):
    torch.manual_seed(0)
    assert_exact(laid_out(torch.randn(rows, width, device=small_tiles).to(dtype), layout), k)


@pytest.mark.parametrize("kind", EMBEDDINGS)
def test_hard_embeddings_on_small_tiles(small_tiles, kind):
    assert_exact(EMBEDDINGS[kind](135, 9).to(small_tiles), 2)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=[pytest.mark.sanitized] * (kind == "integer grid")) for kind in EMBEDDINGS],
)
@pytest.mark.parametrize(("rows", "width", "k"), [(2, 1, 1), (5, 0, 2), (45, 37, 4), (40, 3, 20)])
def test_few_rows(backend, kind, rows, width, k):
    assert_exact(laid_out(EMBEDDINGS[kind](rows, width).to(backend), "strided"), k)


@pytest.mark.parametrize("count", [12, 40])
def test_as_many_far_clusters_as_anchors_and_more(device, count):
    assert_exact(clusters(2500, 24, count, 1e3, 1e-2).to(device), 4)


@pytest.mark.sanitized
@pytest.mark.library_product
def test_one_tile_wider_than_a_warp(knn_route):
    z = torch.randn(150, 20, device=knn_route)
    is_direct = (
        tiling.PLANS["knn", "cpu"].direct_work > 0
    )  # which measures every pair, slowly on host threads
    assert_exact(z[:5], 1, z) if is_direct else assert_exact(z, 1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", EMBEDDINGS)
@pytest.mark.parametrize(("width", "k"), [(2, 4), (33, 64), (130, 4)])
def test_hard_embeddings_at_size(device, kind, width, k):
    assert_exact(EMBEDDINGS[kind](2100, width).to(device), k)


def test_many_tiles(device):
    z = torch.randn(9000, 6, device=device)
    assert_same(
        engage_ops.knn(z, 3), torch.cdist(z.double(), z.double()).topk(4, largest=False).indices[:, 1:]
    )


@pytest.mark.parametrize("scale", [1e-30, 1e-17, 1e16, 1e30])
def test_extreme_scales(knn_route, scale):
    z = torch.randn(20, 5, device=knn_route)
    assert_exact(z * scale, 2)
    assert_exact(torch.cat([z, z[:3] * scale]), 2)


def test_every_other_row(device):
    assert_exact(torch.randn(300, 4, device=device), 299)


@pytest.mark.sanitized
@pytest.mark.library_product
def test_eight_identical_rows(knn_route):
    found = engage_ops.knn(torch.ones(8, 3, device=knn_route), 3)
    assert found.tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3]] + [[0, 1, 2]] * 5


def test_fewer_rows_than_k(knn_route):
    z = torch.tensor([[0.0], [1], [3]], device=knn_route)
    assert engage_ops.knn(z, 5).tolist() == [[1, 2], [0, 2], [1, 0]]


@pytest.mark.parametrize("row", [0, 77, 599])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_bad_row_among_many_is_named(row, value):
    z = torch.randn(600, 8)
    z[row] = value
    with pytest.raises(RuntimeError, match=rf"z must be finite.*z\[{row}, 0\]"):
        engage_ops.knn(z, 4)


def test_global_settings_do_not_matter(device, set_backend_flag):
    z = clusters(600, 64, 40, 30, 0.3).to(device)
    set_backend_flag(torch.backends.mkldnn.matmul, "fp32_precision", "bf16")
    set_backend_flag(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    set_backend_flag(torch.backends.cuda.matmul, "allow_fp16_accumulation", True)
    with torch.autocast(device):
        found = engage_ops.knn(z, 4)
    assert_same(found, reference.knn(z, 4))


@pytest.mark.sanitized
@pytest.mark.library_product
@pytest.mark.parametrize(("rows", "others", "k"), [(0, 3, 2), (3, 0, 2), (1, 1, 1), (1, 70, 3), (37, 5, 9)])
def test_a_separate_base(knn_route, rows, others, k):
    z, base = torch.randn(rows, 7, device=knn_route), torch.randn(others, 7, device=knn_route)
    assert_exact(laid_out(z, "strided"), k, laid_out(base, "sliced"))


@pytest.mark.parametrize("kind", EMBEDDINGS)
def test_a_hard_base_on_small_tiles(small_tiles, kind):
    points = EMBEDDINGS[kind](140, 9).to(small_tiles)
    assert_exact(points[95:], 2, points[:100])


@pytest.mark.parametrize("kind", EMBEDDINGS)
def test_a_hard_base_at_size(device, kind):
    points = EMBEDDINGS[kind](5000, 20).to(device)
    assert_exact(points[4400:], 5, points[:4500])
    assert_exact(points[:300] + 50, 5, points[:700])


def test_a_base_leaves_no_row_out_and_may_differ_in_dtype(knn_route):
    z = torch.tensor([[0.0], [1], [1]], device=knn_route)
    assert engage_ops.knn(z.half(), 9, base=z.double()).tolist() == [[0, 1, 2], [1, 2, 0], [1, 2, 0]]


@pytest.mark.parametrize("rows", [9, 600])
@pytest.mark.parametrize("name", ["z", "base"])
def test_a_bad_row_is_named_with_a_base(rows, name):
    inputs = {"z": torch.randn(rows, 8), "base": torch.randn(rows, 8)}
    inputs[name][7, 2] = torch.nan
    with pytest.raises(RuntimeError, match=rf"must be finite.*got {name}\[7, 2\]"):
        engage_ops.knn(k=4, **inputs)


@pytest.mark.parametrize("scale", [2.0**-530, 2.0**-660, 2.0**-1000])
def test_float64_rows_whose_squares_underflow(knn_route, scale):
    z = torch.randn(20, 5, dtype=torch.float64, device=knn_route)
    z[7] = z[2]
    expected = reference.knn(z, 3)
    assert_same(engage_ops.knn(z * scale, 3), expected)
    assert_same(engage_ops.knn(torch.cat([z * scale, z]), 3)[:20], expected)


@pytest.mark.parametrize("kind", ["tight clusters", "sorted line"])
def test_every_kind_of_tile(library_products, kind):
    points = EMBEDDINGS[kind](100, 70).to(library_products)
    assert_exact(points, 2)
    assert_exact(points[:35], 1, points[30:])


@pytest.mark.parametrize("backend", ["host_threads"], indirect=True)
@pytest.mark.parametrize(("kind", "anchors"), [("far from the origin", 1), ("tight clusters", 3)])
def test_a_gpu_takes_more_anchors_only_for_tight_clusters(backend, kind, anchors):
    bounds = native.kernels._knn_setup(EMBEDDINGS[kind](256, 40), None, 1, 128, 64, torch.float16)[1]
    assert bounds[-1].view(torch.int32) == anchors


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["far from the origin", "tight clusters", "sorted line"])
def test_more_rows_than_one_cuda_launch_takes(kind):
    z = EMBEDDINGS[kind](40_000, 16).cuda()
    rows, found = torch.arange(0, len(z), 157, device="cuda"), engage_ops.knn(z, 3)
    expected = reference.knn(z[rows], 4, base=z)[:, 1:]
    got, best = (
        (z.double()[indices] - z.double()[rows, None]).norm(dim=2) for indices in (found[rows], expected)
    )
    torch.testing.assert_close(got, best, rtol=2e-7, atol=0)
    assert_exact(z[rows], 3, z)
