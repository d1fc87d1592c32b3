"""The package as users get it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import run_python
from native_build import ROOT, TOOLS


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as if there were no nvcc."""
    folder = tmp_path_factory.mktemp("install")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "data", "runs")
    source = shutil.copytree(ROOT, folder / "source", ignore=ignored)
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source]
    subprocess.run(command, env=os.environ | TOOLS | {"ENGAGE_CUDA": "0"}, check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_serves_every_python(wheel):
    assert "-cp310-abi3-" in wheel.name
    names = zipfile.ZipFile(wheel).namelist()
    assert "engage_ops/py.typed" in names
    assert any(name.endswith("LICENSE") for name in names)
    assert not any("_cuda" in name for name in names)


def test_the_wheel_works_outside_the_checkout_with_only_torch(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    result = run_python(
        """
        import os, sys
        sys.modules.update(dict.fromkeys(["numpy", "torch_geometric", "sklearn", "faiss", "tqdm"]))
        import torch, engage_ops
        assert engage_ops.__file__.startswith(os.getcwd())
        assert not any(name.startswith(("engage_ops.train", "engage_ops.explain")) for name in sys.modules)
        z, edges = torch.rand(3, 2, requires_grad=True), torch.tensor([[0, 1, 2], [1, 2, 0]])
        mask1, mask2, x1, x2, scores = engage_ops.guided_views(z, engage_ops.knn(z, 1), z, edges)
        engage_ops.info_nce(x1, x2).backward()
        engage_ops.select_edges(edges, *engage_ops.guided_edge_mask(engage_ops.sam(z), edges))
        engage_ops.guided_features(scores, engage_ops.guided_feature_mask(scores, 2)[0])

        # What the dispatcher does with a CUDA tensor.
        cuda = torch.DispatchKeySet(torch.DispatchKey.CUDA)
        torch.ops.engage._sam_scores.default.redispatch(cuda, z, edges.T, None)
        """,
        cwd=tmp_path,
    )
    assert "built without nvcc, so it cannot take CUDA tensors. Install the CUDA toolkit" in result.stderr


def test_too_old_a_torch():
    result = run_python(
        """
        import torch
        torch.__version__ = type(torch.__version__)("2.9.1+cu128")
        import engage_ops
        """
    )
    assert "needs torch 2.11 or later, found 2.9.1+cu128. Upgrade it with: pip install" in result.stderr


def test_a_source_folder_that_was_not_built(tmp_path):
    shutil.copytree(
        ROOT / "engage_ops", tmp_path / "engage_ops", ignore=shutil.ignore_patterns("*.so", "__pycache__")
    )
    result = run_python("import sys; del sys.meta_path[4:]; import engage_ops", cwd=tmp_path)
    assert "has not been built" in result.stderr


@pytest.mark.skipif(os.environ.get("ENGAGE_CUDA") != "1", reason="the CUDA library was not demanded")
def test_the_cuda_library_was_built_and_loads():
    (library,) = Path(ROOT / "engage_ops").glob("_cuda*.so")
    result = run_python(f"import ctypes, os, torch; ctypes.CDLL({str(library)!r}, os.RTLD_LAZY)")
    assert result.returncode == 0, result.stderr
