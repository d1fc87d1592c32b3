import shutil
from pathlib import Path
from urllib.error import URLError

import pytest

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
