import math

import pytest
import torch
from helpers import FLOATS, assert_same, laid_out, layouts
from hypothesis import given, settings
from hypothesis import strategies as st

import engage_ops
from benchmarks.measure import peak_bytes
from engage_ops import reference


def loss_and_gradient(info_nce, z1, z2, temperature):
    z1, z2 = z1.detach().requires_grad_(), z2.detach().requires_grad_()
    loss = info_nce(z1, z2, temperature)
    return loss, torch.cat(torch.autograd.grad(loss, (z1, z2)))


def assert_close_to_float64(z1, z2, temperature):
    """The documented accuracy: 0.1% on the loss and 1% on the gradient."""
    loss, gradient = loss_and_gradient(engage_ops.info_nce, z1, z2, temperature)
    true_loss, true_gradient = loss_and_gradient(reference.info_nce, z1.double(), z2.double(), temperature)
    assert gradient.dtype == z1.dtype
    assert loss.item() == pytest.approx(true_loss.item(), rel=1e-3, abs=1e-14)
    assert (gradient - true_gradient).norm() <= 1e-2 * true_gradient.norm() + 1e-12


def two_views(rows, width, noise, device):
    z = torch.randn(rows, width, device=device)
    return z, z + noise * torch.randn_like(z)


@pytest.mark.sanitized
@pytest.mark.library_product
@settings(max_examples=25)
@given(
    rows=st.sampled_from([1, 2, 7, 16, 53]),
    width=st.sampled_from([2, 8, 37]),
    temperature=st.sampled_from([0.01, 0.1, 0.5, 5.0, 1e35]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    layout=layouts,
)
def test_matches_reference(small_tiles, rows, width, temperature, dtype, layout):
    torch.manual_seed(0)
    z1, z2 = (laid_out(z.to(dtype), layout) for z in two_views(rows, width, 2, small_tiles))
    assert_close_to_float64(z1, z2, temperature)


@pytest.mark.sanitized
@pytest.mark.library_product
def test_one_tile_wider_than_a_warp(backend):
    assert_close_to_float64(*two_views(150, 16, 1, backend), 0.3)


@pytest.mark.parametrize("temperature", [0.01, 0.4])
def test_many_tiles(device, temperature):
    assert_close_to_float64(*two_views(3100, 24, 1, device), temperature)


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
    z1, z2 = (z.requires_grad_() for z in two_views(20, 4, 1, device))
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        assert not engage_ops.info_nce(z1, z2).requires_grad
    names = {event.name for event in profile.function_events}
    assert "engage::_info_nce_sums" in names
    assert "engage::_info_nce_weights" not in names


def test_memory_is_linear(device):
    def peak(rows):
        z1, z2 = two_views(rows, 16, 1, device)
        return peak_bytes(lambda: loss_and_gradient(engage_ops.info_nce, z1, z2, 0.5), torch.device(device))

    small, large = peak(10_000), peak(20_000)
    assert 0 < large <= 2 * small
    assert large < 1e9
