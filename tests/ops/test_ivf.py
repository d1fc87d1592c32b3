import sys

import pytest
import torch
from helpers import assert_same, random_edges, run_python
from torch_geometric.data import Data

import engage_ops
from engage_ops import IVFSearch


@pytest.fixture
def faiss_device(device):
    faiss = pytest.importorskip("faiss")
    if device == "cuda" and not hasattr(faiss, "StandardGpuResources"):
        pytest.skip("needs faiss-gpu")
    return device


def clustered(rows, device):
    return (4 * torch.randn(30, 16)[torch.randint(30, (rows,))] + torch.randn(rows, 16)).to(device)


def assert_valid(found, rows, k):
    assert (found.shape, found.dtype) == ((rows, k), torch.int64)
    assert ((found >= 0) & (found < rows) & (found != torch.arange(rows, device=found.device)[:, None])).all()
    assert (found.sort().values.diff() != 0).all()


@pytest.mark.parametrize("offset", [0, 1e4])
def test_finds_nearly_all_neighbors(faiss_device, offset):
    z = clustered(4000, faiss_device) + offset
    found, exact = IVFSearch()(z, 4), engage_ops.knn(z, 4)
    assert_valid(found, 4000, 4)
    assert (found[:, :, None] == exact[:, None]).any(dim=2).float().mean() > 0.98
    assert (engage_ops.sam(z, search=IVFSearch()) - engage_ops.sam(z)).abs().mean() < 0.01


def test_lists_with_too_few_points_give_no_minus_one(faiss_device):
    assert_valid(IVFSearch(lists=50, probes=1)(clustered(2000, faiss_device), 200), 2000, 200)


def test_duplicates_never_return_the_row_itself(faiss_device):
    z = clustered(40, faiss_device).half().repeat(50, 1)
    found = IVFSearch(probes=2)(z, 3)
    assert_valid(found, 2000, 3)
    assert (z[found] == z[:, None]).all()


def test_small_inputs_are_searched_exactly(faiss_device):
    for rows in (0, 1, 3, 100):
        z = torch.randn(rows, 4, device=faiss_device)
        assert_same(IVFSearch()(z, 5), engage_ops.knn(z, 5))


def test_guided_augment_uses_the_search(faiss_device):
    z, search = clustered(2000, faiss_device), IVFSearch(probes=1)
    data = Data(z, random_edges(2000, 5000, faiss_device))
    view, _ = engage_ops.GuidedAugment(search=search)(data, z, seed=1)
    expected, _ = engage_ops.GuidedAugment()(data, scores=engage_ops.sam(z, search=search), seed=1)
    assert_same(view.to_dict(), expected.to_dict())


def test_nan_is_refused(faiss_device):
    z = clustered(2000, faiss_device)
    z[5] = torch.nan
    with pytest.raises(RuntimeError, match="z must be finite"):
        IVFSearch()(z, 4)


def test_says_what_to_install(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match=f"pip install faiss-{'gpu' if device == 'cuda' else 'cpu'}"):
        IVFSearch()(torch.randn(9, 2, device=device), 2)


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e-25, torch.float32), (1e25, torch.float32), (1e-200, torch.float64)]
)
def test_scale_does_not_matter(faiss_device, scale, dtype):
    z = clustered(2000, faiss_device)
    found = IVFSearch()(z.to(dtype) * scale, 4)
    assert (found == engage_ops.knn(z, 4)).float().mean() > 0.98


@pytest.mark.parametrize("size", [1e8, 1e30])
def test_an_outlier_does_not_blur_the_rest(faiss_device, size):
    z = clustered(2000, faiss_device)
    z[0] *= size
    assert (IVFSearch()(z, 4) == engage_ops.knn(z, 4)).float().mean() > 0.98


def test_queries_in_parts_find_the_same(faiss_device, monkeypatch):
    z = clustered(2000, faiss_device)
    whole = IVFSearch()(z, 4)
    monkeypatch.setattr(engage_ops.ivf, "PROBES_AT_ONCE", 8 * 700)
    assert (IVFSearch()(z, 4) == whole).float().mean() > 0.999


@pytest.mark.slow
def test_faiss_is_left_as_it_was(faiss_device):
    result = run_python(
        f"""
        import faiss, torch, engage_ops
        def state():
            return faiss.IndexFlatL2.search, faiss.IndexIVFFlat.add, faiss.omp_get_max_threads()
        z = torch.randn(2000, 4, device="{faiss_device}").mul(2)
        before = state()
        engage_ops.IVFSearch()(z, 4)
        assert state() == before
        """
    )
    assert result.returncode == 0, result.stderr
