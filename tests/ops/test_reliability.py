"""Generated bad input, concurrency, loader workers and very large tensors."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import INF, assert_same, random_edges
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

import engage_ops
from benchmarks.measure import busy_core
from engage_ops import reference
from engage_ops.reference import philox

BAD_INDICES = [-1, -(2**31), 2**31 - 1, 2**32, -(2**63), 2**63 - 1, 12, 13]
BAD_FLOATS = [torch.nan, INF, -INF, -1.0, 1.5, 3e38, 1e-44]


@pytest.mark.sanitized
@pytest.mark.bad_values
@settings(max_examples=150)
@given(data=st.data())
def test_damaged_input_is_refused_or_right(knn_route, data):
    if knn_route == "cuda":
        pytest.skip("a device-side assertion ends the process; see test_errors.py")
    torch.manual_seed(0)
    name = data.draw(st.sampled_from(sorted(set(reference.__all__) - {"rescale"})))
    op = getattr(torch.ops.engage, name).default
    values = {name: torch.rand(12, 3) for name in ("z", "z1", "z2", "x")} | {
        "scores": torch.rand(12),
        "edge_index": random_edges(12, 40),
        "mask1": torch.rand(40) < 0.5,
        "mask2": torch.rand(40) < 0.5,
        "num_features": 3,
        "k": 2,
        "adjacency": list(engage_ops.adjacency(random_edges(12, 40), 12)),
        "mask": torch.rand(40) < 0.5,
        "seed": torch.tensor([1]),
        "neighbors": torch.randint(12, (12, 2)),
    }
    if data.draw(st.booleans()):
        values |= {"ptr": torch.tensor([0, 5, 5, 12]), "neighbors": torch.randint(3, (3, 2))}
    inputs = {arg.name: values[arg.name] for arg in op._schema.arguments if arg.name in values}
    victim = data.draw(st.sampled_from([key for key, value in inputs.items() if torch.is_tensor(value)]))
    tensor, damage = inputs[victim], data.draw(st.sampled_from(["value", "value", "shape", "dtype"]))
    if damage == "value":
        position = data.draw(st.integers(0, tensor.numel() - 1))
        tensor.view(-1)[position] = data.draw(
            st.sampled_from(BAD_FLOATS if tensor.is_floating_point() else BAD_INDICES)
        )
    elif damage == "shape":
        inputs[victim] = data.draw(
            st.sampled_from([tensor[:-1], tensor[:0], tensor[0], tensor[None], tensor[..., :0]])
        )
    else:
        inputs[victim] = tensor.to(
            data.draw(st.sampled_from([torch.uint8, torch.int16, torch.cfloat, torch.double]))
        )

    try:
        actual = op(**inputs)
    except RuntimeError as error:
        assert " must " in str(error)
        return
    expected = getattr(reference, name)(**inputs)
    if tensor.is_floating_point() and tensor.isfinite().all() and tensor.max() > 1e30:
        return  # float32 ties, or overflows, where the reference's float64 does not
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3, equal_nan=True)


def test_concurrent_calls_from_threads_and_streams(device):
    z, edges = torch.randn(700, 24, device=device), random_edges(700, 30_000, device)

    def work(seed):
        stream = torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else contextlib.nullcontext()
        with stream:
            views = engage_ops.guided_views(z, engage_ops.knn(z, 1 + seed % 5), z, edges, seed=seed)
            results = *views, *engage_ops.select_edges(edges, *views[:2]), engage_ops.info_nce(*views[2:4])
            return [result.cpu() for result in results]

    torch.get_device_module(device).synchronize()
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(work, range(24)))
    torch.testing.assert_close(together, [work(seed) for seed in range(24)])


def test_bits_do_not_depend_on_a_busy_core():
    """There the kernels leave the thread pool for a while."""
    z, edges = torch.randn(700, 24), random_edges(700, 30_000)

    def work():
        return *engage_ops.guided_views(z, engage_ops.knn(z, 3), z, edges, seed=0), engage_ops.info_nce(z, -z)

    alone = work()
    with busy_core():
        for _ in range(50):
            assert_same(work(), alone)


class Views(torch.utils.data.Dataset):
    def __init__(self):
        self.data, self.z = Data(torch.rand(3000, 8), random_edges(3000, 9000)), torch.randn(3000, 8)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return engage_ops.GuidedAugment()(self.data, self.z)[0]


def test_loader_workers_draw_differently_and_reproducibly():
    views = Views()
    views[0]  # the parent's thread pool is running when the workers fork

    def epoch():
        torch.manual_seed(1)
        return torch.stack([batch.x for batch in DataLoader(views, num_workers=2, timeout=60)])

    first = epoch()
    assert len(first.unique(dim=0)) == 4
    assert_same(epoch(), first)


@pytest.mark.skipif("ENGAGE_HUGE" not in os.environ, reason="takes 7 GB; set ENGAGE_HUGE=1")
def test_more_than_two_billion_feature_elements(device):
    nodes, width = 2**16 + 3, 2**15 + 1
    scores, x = torch.rand(nodes, device=device), torch.ones(nodes, width, dtype=torch.uint8, device=device)
    view1, view2 = engage_ops.guided_features(scores, x, INF, seed=5)
    last = torch.arange((nodes - 1) * width, nodes * width, device=device)
    draws = philox.uniform(torch.tensor(5, device=device), philox.FEATURES, last // 4).gather(
        1, last[:, None] % 4
    )
    assert_same(view1[-1].bool(), draws[:, 0] < scores[-1])
    assert view1.add_(view2).equal(x)
