"""The sparse path of training computes what PyG's layers do."""

import copy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool
from train_samples import SMALL, communities, molecules

from engage_ops.train import Settings, Trainer
from engage_ops.train.config.parts import ENCODERS
from engage_ops.train.data.inputs import to_graph
from engage_ops.train.views.draw import draw_views


def awkward_graph(features, density):
    """Directed, unsorted and weighted, with repeated edges, self-loops and an isolated node."""
    edges = torch.randint(39, (2, 150))
    edges = edges[:, edges[0] != edges[1]]
    edges = torch.cat([edges, edges[:, :5], torch.arange(8).remainder(6).expand(2, 8)], dim=1)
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
@pytest.mark.parametrize("options", [{"widths": (10, 16)}, {"widths": (16,)}, {"widths": (16,), "heads": 2}])
def test_anchors_are_rows_of_the_last_layer(name, density, options):
    settings, anchors = Settings(**options), torch.tensor([7, 0, 39])
    view, _ = draw_views(to_graph(awkward_graph(200, density)), torch.rand(40), settings)
    encoder, direction = ENCODERS[name](200, settings), torch.randn(3, 16)
    actual, expected = encoder.embed(view, anchors), encoder.layers(view)[-1][anchors]
    assert_close(actual, expected)
    gradients = [torch.autograd.grad(z, list(encoder.parameters()), direction) for z in (actual, expected)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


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


@pytest.mark.parametrize("level", ["node", "graph"])
@pytest.mark.parametrize(("features", "density"), [(5, 1.0), (200, 1.0), (200, 0.03)])
@pytest.mark.parametrize("name", ENCODERS)
def test_both_views_together_equal_each_in_turn(name, features, density, level):
    data = awkward_graph(features, density)
    graph = to_graph(
        data if level == "node" else Batch.from_data_list([data, awkward_graph(features, density)])
    )
    settings, anchors = Settings(widths=(10, 6)), torch.tensor([7, 0, 39]) if level == "node" else None
    encoder, views = ENCODERS[name](features, settings), draw_views(graph, None, settings)
    with torch.no_grad():
        encoder.embed(views[0])  # shapes lazy layers
    twin = copy.deepcopy(encoder)
    together, apart = (
        encoder.embed_both(*views, anchors),
        torch.stack([twin.embed(v, anchors) for v in views]),
    )
    assert_close(together, apart, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(together)
    gradients = [
        torch.autograd.grad(z, list(m.parameters()), direction)
        for z, m in ((together, encoder), (apart, twin))
    ]
    assert_close(*gradients, atol=2e-3, rtol=1e-3)
    assert_close(encoder.state_dict(), twin.state_dict())


@pytest.mark.parametrize("training", [True, False])
def test_every_layer_of_gin_has_pygs_gradient_and_running_statistics(training):
    graph, encoder = to_graph(awkward_graph(4, 1.0)), ENCODERS["gin"](4, Settings(widths=(10, 6, 3)))
    twin, theirs, x = copy.deepcopy(encoder.train(training)), [], graph.x
    for conv, after in zip(twin.convs, twin.after, strict=True):
        theirs.append(x := after(conv(x, graph.edge_index)))
    ours, directions = encoder.layers(graph.view()), [torch.randn_like(layer) for layer in theirs]
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert_close(encoder.state_dict(), twin.state_dict())
    expected = torch.autograd.grad(theirs, list(twin.parameters()), directions)
    for _ in range(2):  # the first pass must leave the graph and the directions as they were
        actual = torch.autograd.grad(ours, list(encoder.parameters()), directions, retain_graph=True)
        assert_close(actual, expected, atol=2e-3, rtol=1e-3)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(ours, list(encoder.parameters()), directions, create_graph=True)


def test_bfloat16_leaves_gin_exact_on_graphs_without_features():
    view = to_graph(Batch.from_data_list(molecules(features=False))).view()
    encoder = ENCODERS["gin"](1, Settings(widths=(8, 8)))
    with torch.autocast("cpu", torch.bfloat16):
        low = encoder.embed(view)
    assert torch.equal(low, encoder.embed(view))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["gcn", "gat", "gin"])
def test_a_repeated_self_loop_embeds_as_in_pyg(name, weighted):
    edges = torch.tensor([[0, 0, 0, 1, 2], [0, 0, 1, 2, 0]])
    data = Data(torch.eye(3), edges, edge_weight=torch.tensor([2.0, 3, 1, 1, 1]) if weighted else None)
    trainer = Trainer(data, encoder=name, **SMALL).fit(progress=False)
    assert_close(trainer.encoder(data.x, edges, data.edge_weight), trainer.embed(), atol=1e-4, rtol=1e-4)
