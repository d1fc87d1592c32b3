"""The Triton kernels as programs for a GPU. The `backend` fixture checks their results."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from helpers import run_python

import engage_ops
from engage_ops.ops import native, tiling

# What one block may have, from the CUDA C++ Programming Guide. sm_89 is built and bounded like sm_86.
SHARED_KIB = {75: 64, 80: 163, 86: 99, 90: 227, 100: 227, 120: 99}
WIDTHS = [64, 128, 512]
NO_LAUNCH = {"empty", "new_empty", "empty_strided", "slice", "as_strided", "view", "alias", "detach"}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", SHARED_KIB)
def test_kernels_build_once_for_each_width_and_fit(architecture):
    command = [
        sys.executable,
        Path(__file__).with_name("triton_build.py"),
        str(architecture),
        *map(str, WIDTHS),
    ]
    result = subprocess.run(
        command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    kernels = [json.loads(line) for line in result.stdout.splitlines()]
    for width in WIDTHS:
        last = "weighted_sums" if width <= 128 and architecture >= 80 else "weights"
        names = [kernel["name"] for kernel in kernels if kernel["width"] == width]
        assert names == ["engage_knn_minima", "engage_loss_sums", f"engage_loss_{last}"]
    assert max(kernel["shared"] for kernel in kernels) <= SHARED_KIB[architecture] * 1024
    assert {kernel["tensor_cores"] for kernel in kernels} == {architecture >= 80}


@pytest.mark.slow
def test_the_cpu_needs_no_triton():
    result = run_python(
        """
        import sys
        sys.modules["triton"] = None
        import torch, engage_ops
        z = torch.randn(600, 8, requires_grad=True)
        engage_ops.knn(z, 2)
        engage_ops.info_nce(z, z + 1).backward()
        """
    )
    assert result.returncode == 0, result.stderr


def loss_call(pairs, width, device, dtype, negatives, learns):
    inputs = [torch.randn(pairs, width, dtype=dtype, device=device, requires_grad=True) for _ in range(2)]
    inputs += [torch.tensor(0.3, device=device, requires_grad=True)] * learns
    upstream = torch.ones((), device=device)
    return lambda: torch.autograd.grad(engage_ops.info_nce(*inputs, negatives=negatives), inputs, upstream)


VARIANTS = [(torch.float32, "both", False), (torch.bfloat16, "other", True)]


@pytest.mark.parametrize("backend", ["host_threads"], indirect=True)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    ("pairs", "width", "launches"), [(128, 128, 5), (8192, 16, 5), (128, 512, 6), (4096, 512, 6)]
)
def test_launches_of_a_loss_with_its_gradient(backend, monkeypatch, pairs, width, launches, variant):
    """Counts the calls that would each be one launch, and runs none of them."""
    from engage_ops.ops.fused import loss

    call, launch = loss_call(pairs, width, backend, *variant), Mock()
    state = [torch.empty(()) for _ in range(4)]
    launch._info_nce_prepare.default.return_value = *state[:3], torch.empty(2 * pairs, 1), state[3]
    launch._info_nce_margins.default.return_value = torch.empty(()), torch.empty(2 * pairs, 1)
    launch._info_nce_gradient.default.return_value = (
        *torch.empty(2, pairs, width, dtype=variant[0]),
        torch.empty(1),
    )
    monkeypatch.setattr(native, "kernels", launch)
    monkeypatch.setattr(tiling, "add_product", launch.add_product)
    for kernel in (loss.engage_loss_sums, loss.engage_loss_weights, loss.engage_loss_weighted_sums):
        monkeypatch.setattr(kernel, "run", launch.triton)
    with torch.autograd.profiler.profile() as profile:
        call()
    assert len(launch.mock_calls) == launches
    others = {event.name[6:] for event in profile.function_events if event.name.startswith("aten::")}
    assert others <= NO_LAUNCH


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("variant", VARIANTS)
def test_launches_on_cuda(variant):
    call = loss_call(1000, 128, "cuda", *variant)
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    assert sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()) == 5


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("width", [64, 256])
def test_a_cuda_graph_follows_its_temperature_across_both_routes(width):
    z1, z2 = (torch.randn(700, width, device="cuda", requires_grad=True) for _ in range(2))
    temperature, graph = torch.tensor(0.5, device="cuda", requires_grad=True), torch.cuda.CUDAGraph()

    def step():
        loss = engage_ops.info_nce(z1, z2, temperature)
        return loss.detach(), *torch.autograd.grad(loss, (z1, z2, temperature))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        step()
    with torch.cuda.graph(graph, stream=stream):
        outputs = step()
    for value in (0.5, 0.02):
        temperature.detach().fill_(value)
        graph.replay()
        torch.testing.assert_close(outputs, step())
