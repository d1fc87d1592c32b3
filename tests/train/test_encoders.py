"""The sparse path of training computes what PyG's layers do."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool
from train_samples import communities, molecules

from engage_ops.train import Settings
from engage_ops.train.config.parts import ENCODERS
from engage_ops.train.data.inputs import to_graph
from engage_ops.train.data.sparse import Pattern, SparseMatrix
from engage_ops.train.views.draw import draw_views


@pytest.fixture(params=["bag", "csr"], autouse=True)
def product(request, monkeypatch):
    """Runs every test with the product that GPUs use, too."""
    if request.param == "csr":
        monkeypatch.setattr(Pattern, "_bag_product", Pattern._csr_product)


def awkward_graph(features, density):
    """Directed, unsorted and weighted, with repeated edges, self-loops and an isolated node."""
    edges = torch.randint(39, (2, 150))
    edges = edges[:, edges[0] != edges[1]]
    edges = torch.cat([edges, edges[:, :5], torch.arange(6).expand(2, 6)], dim=1)
    return Data(communities(40, features, density).x, edges, edge_weight=torch.rand(edges.size(1)) + 0.5)


@pytest.mark.parametrize(("features", "density"), [(4, 1.0), (200, 0.03)], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gcn", {}),
        ("gcn", {"hops": 2, "activation": "prelu"}),
        ("gat", {"activation": "elu"}),
        ("gat", {"heads": 2}),
        ("gin", {}),
        ("gin", {"recompute": True}),
    ],
)
def test_values_and_gradients_equal_pyg(name, options, features, density):
    graph = to_graph(awkward_graph(features, density))
    assert (graph.sparse_x is not None) == (density < 1)
    settings = Settings(widths=(10, 6), **options)
    encoder = ENCODERS[name](features, settings)
    view, _ = draw_views(graph, torch.rand(40), settings)
    kept, direction = view.edge_mask, torch.randn(40, 6)

    ours = encoder.layers(view)[-1]
    theirs = encoder(view.dense_x(), graph.edge_index[:, kept], graph.edge_weight[kept])
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(z, list(encoder.parameters()), direction) for z in (ours, theirs)]
    assert_close(*gradients, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("density", [1.0, 0.03])
def test_anchors_are_rows_of_the_last_layer(name, density):
    view, anchors = to_graph(awkward_graph(200, density)).view(), torch.tensor([7, 0, 39])
    encoder = ENCODERS[name](200, Settings(widths=(10, 16)))
    assert_close(encoder.embed(view, anchors), encoder.layers(view)[-1][anchors])


@pytest.mark.parametrize("readout", ["sum", "mean", "mean-size", "asinh"])
def test_a_graph_is_its_nodes_pooled_in_every_layer(readout):
    empty = Data(torch.empty(0, 5), torch.empty(2, 0, dtype=torch.long), y=torch.tensor([0]), num_nodes=0)
    batch = Batch.from_data_list([*molecules(), empty, *molecules(2), empty])
    view, encoder = to_graph(batch).view(), ENCODERS["gin"](5, Settings(widths=(6, 4)))
    encoder.readout = readout
    sums = global_add_pool(torch.cat(encoder.layers(view), dim=1), batch.batch, batch.num_graphs)
    sizes = batch.ptr.diff().clamp(min=1)[:, None]
    expected = {
        "sum": sums,
        "mean": sums / sizes,
        "mean-size": sums / sizes + sizes.log() / 4,
        "asinh": sums.asinh(),
    }[readout]
    actual, direction = encoder.embed(view), torch.randn_like(sums)
    assert_close(actual, expected)
    gradients = [torch.autograd.grad(z, list(encoder.parameters()), direction) for z in (actual, expected)]
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_a_pattern_with_more_rows_than_16_bits_count():
    rows, dense = torch.tensor([2**16, 3, 0, 2**16]), torch.randn(4, 2)
    matrix = SparseMatrix(Pattern(rows, torch.arange(4), (2**16 + 1, 4)), torch.rand(4))
    assert_close(matrix @ dense, matrix.to_dense() @ dense)


def test_sparse_product_gradients():
    pattern = Pattern(torch.tensor([2, 0, 2, 2]), torch.tensor([1, 3, 0, 1]), (3, 4))
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((4,), (4, 5))]
    assert torch.autograd.gradcheck(lambda values, dense: SparseMatrix(pattern, values) @ dense, inputs)
