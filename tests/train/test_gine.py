"""GIN with edge features."""

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINConv

from engage_ops.train import Trainer, View, load_model


def graphs(edge_features=3):
    """Directed, with loops and repeated edges."""
    return Batch.from_data_list(
        [
            Data(
                x=torch.randn(n, 4),
                edge_index=torch.randint(n, (2, 2 * n)),
                edge_attr=torch.randn(2 * n, edge_features),
            )
            for n in range(1, 13)
        ]
    )


def trained(data, **settings):
    settings = {"encoder": "gine", "widths": (8, 8), "epochs": 2, "batch_size": 5} | settings
    return Trainer(data, device="cpu", **settings).fit(progress=False)


@pytest.mark.parametrize("recompute", [False, True])
def test_a_view_equals_the_module_on_the_kept_edges(recompute):
    data = graphs()
    trainer = trained(data, recompute=recompute)
    encoder, kept = trainer.encoder, torch.rand(data.num_edges) < 0.6
    ours = encoder.layers(View(trainer.graph, trainer.graph.x, kept))[-1]
    plain = encoder(data.x, data.edge_index[:, kept], data.edge_attr[kept])
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    weights = torch.randn_like(ours)
    grads = [torch.autograd.grad((z * weights).sum(), list(encoder.parameters())) for z in (ours, plain)]
    torch.testing.assert_close(*grads, atol=1e-3, rtol=1e-3)


def test_a_message_is_the_neighbour_plus_the_embedded_edge():
    data = graphs()
    encoder = trained(data, widths=(8,)).encoder
    first, activation, second = encoder.convs[0].nn
    embedded = encoder.edge_layers[0](torch.cat([data.edge_attr, torch.ones(data.num_edges, 1)], 1))
    sums = GINConv(torch.nn.Identity())(data.x, data.edge_index)
    expected = encoder.after[0](second(activation(first(sums).index_add(0, data.edge_index[1], embedded))))
    torch.testing.assert_close(
        encoder(data.x, data.edge_index, data.edge_attr), expected, atol=1e-4, rtol=1e-4
    )
    assert encoder(data.x, data.edge_index).equal(encoder(data.x, data.edge_index, 0 * data.edge_attr))


@pytest.mark.parametrize("method", [None, "GraphCL", "BGRL", "LaGraph"])
def test_it_trains_and_loads_without_its_data(method, tmp_path):
    data = graphs()
    trainer = trained(data, method=method)
    assert trained(data, method=method).embed().equal(trainer.embed())
    trainer.save(tmp_path / "run.pt")
    model = load_model(tmp_path / "run.pt", device="cpu")
    assert model.embed(data).equal(trainer.embed())
    data.edge_attr = data.edge_attr.flip(0)
    assert not torch.allclose(model.embed(data), trainer.embed(), atol=1e-3)
    with pytest.raises(ValueError, match="takes 3 edge features, got 2"):
        model.embed(graphs(2))


def test_trained_with_edge_features_it_needs_them():
    data = graphs()
    trainer = trained(data)
    del data.edge_attr
    with pytest.raises(ValueError, match="edge_attr"):
        trainer.embed(data)
    assert trained(data).embed().isfinite().all()
