import dataclasses
import functools
import os
import shutil
from pathlib import Path

import hypothesis
import pytest
import torch
from native_build import SANITIZE, kernels

from engage_ops.ops import native, tiling

# Triton reads this when it is first imported. With a GPU, its kernels run there instead.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    """Each real device."""
    return request.param


@pytest.fixture
def set_backend_flag(request):
    """Sets an attribute of torch.backends for one test. monkeypatch cannot undo those."""

    def set_flag(owner, name, value):
        request.addfinalizer(functools.partial(setattr, owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    return set_flag


@pytest.fixture(params=["cpu", "host_threads", CUDA])
def backend(request, monkeypatch, set_backend_flag):
    """Each real device, and the GPU's kernels on host threads and in Triton's interpreter.

    Gives the device for the tensors."""
    if request.param == "cpu" and SANITIZE:
        monkeypatch.setattr(native, "kernels", kernels("sanitized_cpu")[0])
    if request.param != "host_threads":
        return request.param
    monkeypatch.setattr(native, "kernels", kernels("host_threads")[0])
    if torch.cuda.is_available():  # one process cannot both interpret Triton's kernels and compile them
        monkeypatch.setattr(
            tiling.Plan, "is_fused", property(lambda _: pytest.skip("runs on the GPU instead"))
        )
    monkeypatch.setattr(tiling, "triton_multiplies", lambda _: True)
    for op in ("knn", "info_nce"):
        monkeypatch.setitem(tiling.PLANS, (op, "cpu"), tiling.PLANS[op, "cuda"])
    # The CPU has no float16 product with float32 results; this setting takes the equivalent route.
    set_backend_flag(torch.backends.cuda.matmul, "allow_fp16_accumulation", True)
    return "cpu"


@pytest.fixture
def small_tiles(backend, monkeypatch):
    """A backend on which a hundred rows already span tiles of every kind."""
    small = {"rows": 32, "columns": 64, "whole": 0, "kept": 96, "direct_work": 0}
    small |= {"block": 32, "span": 2, "precise_rows": 0}
    for key, plan in tiling.PLANS.items():
        monkeypatch.setitem(tiling.PLANS, key, dataclasses.replace(plan, **small))
    return backend


@pytest.fixture(params=["own products", "library products"])
def library_products(request, small_tiles, monkeypatch):
    """Small tiles, on which the Triton kernels also start from cuBLAS's products, as they do before sm_80."""
    if request.param == "library products":
        monkeypatch.setattr(tiling, "triton_multiplies", lambda _: False)
    return small_tiles


@pytest.fixture(params=["direct", "tiled"])
def knn_route(request, backend, monkeypatch):
    """A backend on which knn takes the one route or the other, at any size."""
    for key, plan in tiling.PLANS.items():
        limit = 2**62 if request.param == "direct" else 0
        monkeypatch.setitem(tiling.PLANS, key, dataclasses.replace(plan, direct_work=limit))
    return backend


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    """A PyG root folder that holds the real data sets."""
    if "ENGAGE_DATA" not in os.environ:
        pytest.skip("set ENGAGE_DATA to a folder with the data sets")
    root = Path(os.environ["ENGAGE_DATA"])
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return root
    # PyG does not write its caches atomically, so each worker keeps its own.
    own, caches = tmp_path_factory.mktemp("data") / "root", shutil.ignore_patterns("processed*")
    return shutil.copytree(root.resolve(), own, copy_function=os.symlink, ignore=caches)
