import dataclasses
import math

import pytest
import torch
from helpers import FLOATS, assert_same, laid_out, layouts
from hypothesis import given, settings
from hypothesis import strategies as st

import engage_ops
from benchmarks.measure import peak_bytes
from engage_ops import reference
from engage_ops.ops import tiling
from engage_ops.ops.loss_layout import Layout

NEGATIVES = ["both", "other"]


def loss_and_gradient(info_nce, z1, z2, temperature, **options):
    z1, z2 = z1.detach().requires_grad_(), z2.detach().requires_grad_()
    loss = info_nce(z1, z2, temperature, **options)
    return loss, torch.cat(torch.autograd.grad(loss, (z1, z2)))


def assert_close(actual, expected):
    """The documented accuracy: 0.1% on the loss and 1% on the gradient."""
    assert actual[0].item() == pytest.approx(expected[0].item(), rel=1e-3, abs=1e-14)
    assert (actual[1] - expected[1]).norm() <= 1e-2 * expected[1].norm() + 1e-12


def assert_close_to_float64(z1, z2, temperature, **options):
    actual = loss_and_gradient(engage_ops.info_nce, z1, z2, temperature, **options)
    assert actual[1].dtype == z1.dtype
    assert_close(
        actual, loss_and_gradient(reference.info_nce, z1.double(), z2.double(), temperature, **options)
    )


def assert_temperature_learns(z1, z2, value, **options):
    results = []
    for module, dtype in ((engage_ops, z1.dtype), (reference, torch.float64)):
        temperature = torch.tensor(value, device=z1.device, requires_grad=True)
        inputs = [z.detach().to(dtype).requires_grad_() for z in (z1, z2)]
        loss = module.info_nce(*inputs, temperature, **options)
        *gradients, slope = torch.autograd.grad(3 * loss, [*inputs, temperature])
        results.append((loss, torch.cat(gradients), slope.item()))
    assert_close(*results)
    assert results[0][2] == pytest.approx(results[1][2], rel=1e-2, abs=0)


def two_views(rows, width, noise, device):
    z = torch.randn(rows, width, device=device)
    return z, z + noise * torch.randn_like(z)


@pytest.mark.sanitized
@pytest.mark.library_product
@settings(max_examples=25)
@given(
    rows=st.sampled_from([1, 2, 7, 16, 53]),
    width=st.sampled_from([2, 8, 37, 130]),
    negatives=st.sampled_from(NEGATIVES),
    temperature=st.sampled_from([0.01, 0.1, 0.5, 5.0, 1e35]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    layout=layouts,
)
def test_matches_reference(small_tiles, rows, width, negatives, temperature, dtype, layout):
    torch.manual_seed(0)
    z1, z2 = (laid_out(z.to(dtype), layout) for z in two_views(rows, width, 2, small_tiles))
    assert_close_to_float64(z1, z2, temperature, negatives=negatives)


@pytest.mark.sanitized
@pytest.mark.library_product
def test_one_tile_wider_than_a_warp(backend):
    assert_close_to_float64(*two_views(150, 16, 1, backend), 0.3)


@pytest.mark.parametrize(("temperature", "negatives"), [(0.01, "both"), (0.4, "both"), (0.2, "other")])
def test_many_tiles(device, temperature, negatives):
    rows, width = (3100, 24) if device == "cpu" else (8300, 130)
    assert_close_to_float64(*two_views(rows, width, 3, device), temperature, negatives=negatives)


@pytest.mark.parametrize("temperature", [0.01, 0.1])
@pytest.mark.parametrize(("offset", "noise"), [(0, 0.3), (0, 3), (1e4, 1)])
def test_wide_embeddings(device, temperature, offset, noise):
    """Where the CPU multiplies in fixed point, and just beyond."""
    z1, z2 = two_views(300, 260, noise, device)
    z1[0] = z2[0] = torch.eye(260)[3]
    assert_close_to_float64(z1 + offset, z2 + offset, temperature)


def test_worked_example(backend):
    z = torch.eye(2, device=backend)
    # Each anchor has its twin at cosine 1 and two negatives at cosine 0.
    assert engage_ops.info_nce(z, 3 * z).item() == pytest.approx(math.log(1 + 2 * math.exp(-2)), rel=1e-6)


@pytest.mark.parametrize("temperature", [0.01, 0.5])
@pytest.mark.parametrize("spread", [1e-2, 1e-4])
def test_nearly_collapsed_embeddings(small_tiles, temperature, spread):
    centre = torch.randn(32, device=small_tiles)
    assert_close_to_float64(*(centre + spread * z for z in two_views(50, 32, 0.5, small_tiles)), temperature)


def test_two_tight_clusters(small_tiles):
    centres = torch.randn(2, 128, device=small_tiles)[(torch.arange(60) < 6).long()]
    assert_close_to_float64(*(centres + 0.03 * z for z in two_views(60, 128, 0.5, small_tiles)), 0.1)


def test_pairs_so_well_separated_that_the_loss_is_tiny(small_tiles):
    z1, z2 = two_views(40, 64, 0.3, small_tiles)
    assert engage_ops.info_nce(z1, z2, 0.03) < 1e-6
    assert_close_to_float64(z1, z2, 0.03)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_zero_row_at_low_temperature(small_tiles, dtype):
    z1, z2 = (z.to(dtype) for z in two_views(40, 16, 1, small_tiles))
    z1[3] = 0
    assert_close_to_float64(z1, z2, 0.01)


def test_gradcheck(device):
    z1, z2 = (z.double().requires_grad_() for z in two_views(19, 3, 1, device))
    assert torch.autograd.gradcheck(lambda a, b: engage_ops.info_nce(a, b, 0.2), (z1, z2))


def test_backward_twice_gives_the_same_gradient(device):
    z1, z2 = two_views(20, 4, 1, device)
    loss = engage_ops.info_nce(z1.requires_grad_(), z2)
    assert_same(torch.autograd.grad(loss, z1, retain_graph=True), torch.autograd.grad(loss, z1))


def test_autocast_and_loss_scaling_change_nothing(device):
    z1, z2 = two_views(60, 16, 1, device)
    loss, gradient = loss_and_gradient(engage_ops.info_nce, z1, z2, 0.2)
    with torch.autocast(device):
        scaled = loss_and_gradient(lambda *inputs: 2**16 * engage_ops.info_nce(*inputs), z1, z2, 0.2)
    assert_same(scaled, (2**16 * loss, 2**16 * gradient))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_overflow_reaches_the_loss_scaler(small_tiles, value):
    z1, z2 = two_views(20, 4, 1, small_tiles)
    z1[2, 1] = value
    loss, gradient = loss_and_gradient(engage_ops.info_nce, z1, z2, 0.5)
    assert loss.isnan()
    assert gradient.isnan().any()


def test_no_gradient_work_under_no_grad(device):
    z1, z2 = (z.requires_grad_() for z in two_views(20, 130, 1, device))
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        assert not engage_ops.info_nce(z1, z2).requires_grad
    names = {event.name for event in profile.function_events}
    assert "engage::_info_nce_margins" in names
    assert not {"engage::_info_nce_weights", "aten::addmm", "aten::addmm_", "aten::add_"} & names


@pytest.mark.slow
def test_memory_is_linear(device):
    def peak(rows):
        z1, z2 = two_views(rows, 16, 1, device)
        return peak_bytes(lambda: loss_and_gradient(engage_ops.info_nce, z1, z2, 0.5), torch.device(device))

    small, large = peak(10_000), peak(20_000)
    assert 0 < large <= 2 * small
    assert large < 1e9


@pytest.mark.parametrize("negatives", NEGATIVES)
@pytest.mark.parametrize("temperature", [0.02, 0.3])
@pytest.mark.parametrize("width", [40, 130])
def test_every_kind_of_tile(library_products, width, temperature, negatives):
    z1, z2 = two_views(70, width, 3, library_products)
    assert_close_to_float64(z1, z2, temperature, negatives=negatives)


@pytest.mark.parametrize("negatives", NEGATIVES)
@pytest.mark.parametrize("width", [100, 130])
def test_the_plain_route_in_blocks_of_full_size(backend, monkeypatch, width, negatives):
    for key, plan in tiling.PLANS.items():
        monkeypatch.setitem(tiling.PLANS, key, dataclasses.replace(plan, precise_rows=0))
    assert_close_to_float64(*two_views(135, width, 2, backend), 0.1, negatives=negatives)


def test_negatives_from_the_other_view_give_the_loss_of_clip(device):
    z1, z2 = two_views(50, 8, 1, device)
    logits = torch.cosine_similarity(z1[:, None], z2, dim=2) / 0.2
    expected = -(logits.log_softmax(0).diag().mean() + logits.log_softmax(1).diag().mean()) / 2
    for module in (engage_ops, reference):
        torch.testing.assert_close(module.info_nce(z1, z2, 0.2, negatives="other"), expected)


@pytest.mark.sanitized
@pytest.mark.library_product
@pytest.mark.parametrize(("value", "negatives"), [(0.02, "both"), (0.5, "other")])
def test_a_temperature_that_learns(library_products, value, negatives):
    z1, z2 = two_views(35, 12, 1, library_products)
    z1[3] = 0
    assert_temperature_learns(z1, z2, value, negatives=negatives)


@pytest.mark.parametrize("value", [0.01, 0.5])
def test_the_temperature_learns_from_nearly_collapsed_embeddings(small_tiles, value):
    centre = torch.randn(32, device=small_tiles)
    assert_temperature_learns(*(centre + 1e-3 * z for z in two_views(40, 32, 0.5, small_tiles)), value)


def test_a_temperature_of_any_shape_dtype_and_device_may_learn_alone(device):
    z1, z2 = two_views(300, 260, 2, device)
    log_scale = torch.tensor([1.0], dtype=torch.float64, requires_grad=True)
    actual, expected = (
        torch.autograd.grad(module.info_nce(z1, z2, (-log_scale).exp().to(place)), log_scale)
        for module, place in ((engage_ops, "cpu"), (reference, device))
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize("value", [0.0, -1.0, torch.nan, torch.inf])
def test_a_temperature_that_left_its_range_is_refused(backend, value):
    if backend == "cuda":
        pytest.skip("a device-side assertion ends the process")
    with pytest.raises(RuntimeError, match="temperature must be positive"):
        engage_ops.info_nce(*two_views(3, 2, 1, backend), torch.tensor(value))
    with pytest.raises(RuntimeError, match=r"temperature must have one element, got \[2\]"):
        engage_ops.info_nce(*two_views(3, 2, 1, backend), torch.ones(2))


def test_the_lowest_temperature(small_tiles):
    """A float32 logit is then off by up to 0.1, and so are the weights."""
    z1, z2 = two_views(40, 8, 3, small_tiles)
    loss, gradient = loss_and_gradient(engage_ops.info_nce, z1, z2, 1e-6)
    true_loss, true_gradient = loss_and_gradient(reference.info_nce, z1.double(), z2.double(), 1e-6)
    assert loss.item() == pytest.approx(true_loss.item(), rel=1e-3)
    assert (gradient - true_gradient).norm() < 0.1 * true_gradient.norm()


@pytest.mark.parametrize("negatives", NEGATIVES)
@pytest.mark.parametrize("temperature", [0.02, 0.5])
def test_shares_add_up_to_the_loss(small_tiles, temperature, negatives):
    """As those of several processes do, one of which has no rows."""

    def in_shares(z1, z2, temperature, negatives):
        return sum(
            torch.ops.engage._info_nce_share(
                z1.roll(-first, 0), z2.roll(-first, 0), count, temperature, negatives
            )
            for first, count in ((0, 5), (5, 0), (5, 35))
        )

    z1, z2 = two_views(40, 6, 1, small_tiles)
    assert_close(
        loss_and_gradient(in_shares, z1, z2, temperature, negatives=negatives),
        loss_and_gradient(reference.info_nce, z1.double(), z2.double(), temperature, negatives=negatives),
    )


@pytest.mark.parametrize("negatives", NEGATIVES)
def test_a_share_visits_its_own_rows_alone(negatives):
    def entries(anchors):
        layout = Layout.of(torch.empty(32768, 0), negatives == "other", anchors, True)
        return sum(len(rows) * len(columns) for rows, columns in tiling.cut(layout.regions(), 512, 4096))

    assert entries(4096) / entries(None) == pytest.approx(1 - (7 / 8) ** 2, rel=0.02)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        (torch.float64, 2.0**-700),
        (torch.float64, 2.0**700),
        (torch.float32, 2.0**-122),
        (torch.float32, 2.0**120),
    ],
)
def test_the_length_of_rows_does_not_matter(backend, dtype, scale):
    z1, z2 = (z.to(dtype) for z in two_views(9, 5, 1, backend))
    loss, gradient = loss_and_gradient(engage_ops.info_nce, z1 * scale, z2 * scale, 0.3)
    assert_close((loss, gradient * scale), loss_and_gradient(reference.info_nce, z1, z2, 0.3))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_views(backend, shape):
    z = torch.zeros(shape, device=backend)
    actual, expected = (loss_and_gradient(module.info_nce, z, z, 0.5) for module in (engage_ops, reference))
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_views_of_two_dtypes(backend):
    z1, z2 = two_views(9, 5, 1, backend)
    assert_close_to_float64(z1, z2.bfloat16(), 0.3)
