import shutil
from pathlib import Path
from urllib.error import URLError

import pytest

from engage_ops.cli import main

pytest.importorskip("torch_geometric")
pytest.importorskip("sklearn")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    from torch_geometric.datasets import Amazon, Planetoid, TUDataset, WikiCS

    def download(self):
        raise URLError("no network")

    for kind in (Amazon, Planetoid, TUDataset, WikiCS):
        monkeypatch.setattr(kind, "download", download)


@pytest.fixture
def tiny_root(tmp_path):
    """A data folder with the TU data set "Tiny": 24 generated graphs without features."""
    return shutil.copytree(Path(__file__).parent / "format_v1" / "root", tmp_path / "root")


@pytest.fixture
def quick_evaluation(monkeypatch):
    from engage_ops.train.evaluation import protocols as evaluation

    monkeypatch.setitem(evaluation.PENALTIES, "graph", (1,))
    monkeypatch.setattr(evaluation, "GRAPH_FOLDS", 2)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def train(tiny_root, out):
    def run(*flags, dataset="tiny"):
        where = ["--dataset", dataset, "--root", str(tiny_root), "--out", str(out), "--device", "cpu"]
        return main(["train", *where, "--epochs", "2", "--widths", "8", "8", *flags])

    return run
