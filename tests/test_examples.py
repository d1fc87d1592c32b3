"""The examples and the demo, run as users run them."""

import re
import subprocess
import sys

import pytest
import torch
from native_build import ROOT
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset
from torch_geometric.nn import global_add_pool

import engage_ops
from examples import graph_level

pytestmark = pytest.mark.slow


def run(*arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)


def percent(label, output):
    return float(re.search(rf"\b{label}: ([\d.]+)%", output)[1])


def test_cora_reaches_82_percent(data_root):
    output = run("examples/node_level.py", "--root", data_root)
    assert percent("trained", output) >= 82 > percent("untrained", output)


def test_a_gcn_on_masks_learns(data_root):
    output = run("-m", "examples.masked_layers", "--root", data_root)
    assert percent("trained", output) > percent("untrained", output) + 8


def test_mutag_example(data_root):
    output = run("examples/graph_level.py", "--root", data_root)
    first, last = map(float, re.search(r"loss: from ([\d.]+) to ([\d.]+)", output).groups())
    assert last < first - 0.5
    assert percent("trained", output) > 80


@pytest.mark.parametrize("learns", [True, False], ids=["trained", "only the head trained"])
def test_the_mutag_encoder_learns_to_match_views(data_root, learns):
    """Its accuracy is that of an untrained encoder, and a head alone lowers the loss. So ask the encoder."""
    dataset = TUDataset(data_root, "MUTAG")
    graphs, encoder = Batch.from_data_list(list(dataset)), graph_level.make_encoder(dataset.num_features)
    scores = torch.rand(graphs.num_nodes)
    masks = engage_ops.guided_edge_mask(scores, graphs.edge_index, -1.0)
    features = engage_ops.guided_features(scores, graphs.x, -1.0)

    @torch.no_grad()
    def loss():
        z1, z2 = (
            global_add_pool(encoder(x, graphs.edge_index[:, kept]), graphs.batch)
            for x, kept in zip(features, masks, strict=True)
        )
        return engage_ops.info_nce(z1 - z1.mean(0), z2 - z1.mean(0)).item()

    before = loss()
    graph_level.train(encoder.requires_grad_(learns), dataset, 50 if learns else 3, "cpu")
    assert (loss() < before - 0.05) == learns


def test_the_demo_beats_its_controls():
    output = run("-m", "examples.demo")
    assert percent("trained", output) > 92
    assert percent("trained", output) > max(percent("untrained", output), percent("PCA", output)) + 5
    assert re.search(r"whole step .* [\d.]+x", output)
