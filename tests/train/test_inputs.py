"""Every graph and every attribute reaches the encoder as it was given, or is refused."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn import GCNConv, GraphSAGE, RGCNConv
from torch_geometric.transforms import AddSelfLoops
from train_samples import SMALL, communities, molecules, triangle

from engage_ops.train import Objective, Trainer, load_model, shuffled
from engage_ops.train.config.presets import METHODS


def fit(data, **options):
    return Trainer(data, **SMALL | options).fit(progress=False)


def changed(number, **values):
    graphs = molecules()
    for name, value in values.items():
        graphs[number][name] = value(graphs[number])
    return graphs


def with_swapped_weights():
    graphs = molecules()
    for graph, extra in zip(graphs, [0, 1, -1] + [0] * 21, strict=True):
        graph.edge_weight = torch.ones(graph.num_edges + extra)
    return graphs


def joined_batch():
    batch = Batch.from_data_list(molecules())
    batch.edge_index[:, 0] = torch.tensor([0, 4])
    return batch


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (changed(13, edge_index=lambda g: g.edge_index + 1), "graph 13 must hold nodes 0 to 9"),
        (changed(13, edge_index=lambda g: g.edge_index - 1), "graph 13 must hold nodes 0 to 9"),
        (changed(0, y=lambda g: None), "graph 1 has y, but graph 0 has none"),
        (changed(5, x=lambda g: None), "graph 0 has x, but graph 5 has none"),
        (changed(3, edge_weight=lambda g: torch.ones(g.num_edges)), "graph 3 has edge_weight, but graph 0"),
        (changed(2, x=lambda g: g.x[:, :4]), r"shape \[5\] in graph 0, but \[4\] in graph 2"),
        (with_swapped_weights(), "graph 1 has .* edges, but .* rows of edge_weight"),
        (joined_batch(), "edge 0 joins graph 0 to graph 1"),
    ],
)
def test_a_wrong_graph_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        Trainer(data, **SMALL)


@pytest.mark.parametrize("options", [{"batch_size": 5}, {"batch_size": 5, "method": "MVGRL"}])
def test_edges_need_not_be_grouped_by_graph(options):
    graphs = molecules()
    for graph in graphs:
        graph.edge_weight = torch.rand(graph.num_edges)
    ungrouped, grouped = AddSelfLoops()(Batch.from_data_list(graphs)), list(map(AddSelfLoops(), graphs))
    assert_close(*(fit(data, encoder="gcn", **options).embed() for data in (ungrouped, grouped)))


class Typed(nn.Module):
    """Checks that each optional argument belongs to the nodes and edges that it comes with."""

    def __init__(self):
        super().__init__()
        self.conv = RGCNConv(5, 4, num_relations=3)

    def forward(self, x, edge_index, edge_type, node_type, edge_attr, batch):
        real = edge_attr[:, 0] > 0  # diffusion adds edges
        assert edge_type[real].equal(node_type[edge_index[0, real]]) and len(batch) == len(x)
        return self.conv(x, edge_index, edge_type)


def typed(graph):
    graph.x, graph.node_type = graph.x[:, :5], torch.randint(3, (graph.num_nodes,))
    graph.edge_type, graph.edge_attr = graph.node_type[graph.edge_index[0]], torch.ones(graph.num_edges, 1)
    return graph


@pytest.mark.parametrize(
    "wrap", [lambda net: net, lambda net: torch.compile(net, disable=True), nn.DataParallel]
)
@pytest.mark.parametrize("options", [{}, {"view1": "subgraph", "view2": "diffusion"}, {"fanout": (3,)}])
def test_types_reach_an_encoder_that_names_them(wrap, options):
    data = typed(communities()) if "fanout" in options else list(map(typed, molecules()))
    assert fit(data, encoder=wrap(Typed()), batch_size=12, epochs=1, **options).embed().isfinite().all()


@pytest.mark.slow
def test_a_compiled_encoder_gets_its_arguments():
    data = communities()
    data.edge_weight = torch.rand(data.num_edges)
    conv = GCNConv(12, 4)
    z = fit(data, encoder=torch.compile(conv, backend="eager"), epochs=0).embed()
    assert_close(z, conv(data.x, data.edge_index, data.edge_weight))


def test_attributes_that_do_not_fit_are_refused_where_they_are_read():
    stale = AddSelfLoops()(Batch.from_data_list(list(map(typed, molecules()))))
    with pytest.warns(UserWarning, match="is left out"):
        assert fit(stale, encoder="gin").embed().isfinite().all()
        with pytest.raises(ValueError, match=r"reads edge_.*a row for each edge"):
            fit(stale, encoder=Typed())
    trainer = fit(list(map(typed, molecules())), encoder=Typed(), epochs=0)
    with pytest.raises(ValueError, match="the encoder reads"):
        trainer.embed(molecules())


class Lookup(nn.Module):
    def __init__(self, embedding):
        super().__init__()
        self.table, self.conv = nn.Embedding(7, 7) if embedding else None, GCNConv(7, 4)

    def forward(self, x, edge_index):
        return self.conv(self.table(x) if self.table else nn.functional.one_hot(x, 7).float(), edge_index)


@pytest.mark.parametrize("embedding", [True, False])
def test_integer_features_arrive_as_given(embedding, tmp_path):
    data = communities()
    data.x = torch.randint(7, (120,))
    trainer = Trainer(data, encoder=Lookup(embedding), **SMALL).fit(tmp_path / "run.pt", progress=False)
    assert_close(trainer.embed(), trainer.encoder(data.x, data.edge_index))
    assert (
        load_model(tmp_path / "run.pt", encoder=Lookup(embedding), device="cpu")
        .embed(data)
        .equal(trainer.embed())
    )


def test_integer_counts_reach_a_linear_layer_as_floats():
    data = communities()
    data.x = torch.randint(7, (120, 3))
    trainer = fit(data, encoder=GraphSAGE(3, 4, 2))
    assert_close(trainer.embed(), trainer.encoder(data.x.float(), data.edge_index))


@pytest.mark.parametrize("batch_size", [10, 0])  # with 0, a subgraph has all nodes, in another order
def test_a_guide_may_give_the_whole_graphs_scores_to_subgraphs(batch_size):
    class Check(Objective):
        def forward(self, encoder, view1, view2, batch):
            x = batch.graph.x
            assert torch.equal(view1.x, x * (x[:, :1] > 0))
            return encoder.embed(view1).square().mean()

    data = communities()
    scores = (data.x[:, 0] > 0).float()
    options = {"fanout": (2,), "batch_size": batch_size, "warmup": 0, "lambda_f": torch.inf}
    assert len(fit(data, objective=Check, guide=lambda *_: scores, **options).history) == 4


@pytest.mark.parametrize("guide", ["degree", lambda graph, *_: graph.x[:, 0].sigmoid()])
def test_any_guide_can_be_shuffled(guide):
    true, control = (fit(communities(), guide=g).scores for g in (guide, shuffled(guide)))
    assert not true.equal(control) and true.sort().values.equal(control.sort().values)


def test_the_even_guide_runs_no_encoder():
    trainer = Trainer(communities(), guide="even", **SMALL)
    trainer.embedder.node_embeddings = None
    assert trainer.fit(progress=False).scores.tolist() == [0.5] * 120


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "gin", "hops": 3}, "hops=3 would have no effect"),
        ({"encoder": "gcn", "heads": 2}, "heads=2 would have no effect"),
        ({"encoder": "gin", "activation": "elu"}, "of gcn and gat"),
        ({"readout": "mean"}, "not pooled"),
        ({"guide": "sam", "view1": "clean", "view2": "diffusion"}, "ignore scores"),
    ],
)
def test_a_setting_without_effect_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Trainer(communities(), **options)


def test_a_guide_that_nobody_chose_is_not_recorded_for_views_that_ignore_it():
    assert Trainer(communities(), view1="clean", view2="hide-nodes").settings.guide == "random"


@pytest.mark.parametrize(
    "options", [{"guide": "degree"}, {"encoder": "gat"}, *({"method": m} for m in METHODS)]
)
@pytest.mark.parametrize("data", [communities(), molecules(features=False)], ids=["nodes", "graphs"])
def test_the_default_type_changes_nothing(data, options, request):
    expected = fit(data, epochs=2, **options).embed()
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    assert_close(fit(data, epochs=2, **options).embed(), expected)
    assert torch.get_default_dtype() == torch.float64


def test_an_own_encoder_in_float64():
    trainer = fit(communities(), encoder=GraphSAGE(12, 4, 2).double())
    assert trainer.embed().dtype == torch.float32


def test_a_loaders_batches_get_the_fitted_features():
    data = communities()
    data.x[:, 0] *= 1e4
    trainer = Trainer(data, loader=RandomNodeLoader(data, num_parts=2), **SMALL)
    assert trainer._state.batches.first().graph.x.abs().max() < 10


@pytest.mark.parametrize("objective", ["simclr", "jse"])
def test_a_loss_that_stays_at_chance_is_noted(objective, recwarn):
    alike = [Data(torch.ones(3, 1), triangle().edge_index)] * 12
    with pytest.warns(UserWarning, match="the loss stayed at chance"):
        fit(alike, objective=objective, batch_size=5, view1="clean", view2="clean")
    fit(molecules(), objective=objective, epochs=30, lr=0.01, lambda_e=-1, lambda_f=-1)
    assert not any("chance" in str(warning.message) for warning in recwarn)


def test_edge_features_are_read_by_default(tmp_path):
    graphs, others = molecules(), molecules()
    for graph in graphs + others:
        graph.edge_attr = torch.randint(3, (graph.num_edges, 2))
    trainer = Trainer(graphs, **SMALL).fit(tmp_path / "run.pt", progress=False)
    model = load_model(tmp_path / "run.pt", device="cpu")
    assert model.embed(graphs).equal(trainer.embed()) and not model.embed(others).equal(trainer.embed())
    with pytest.raises(ValueError, match="edge_attr"):
        model.embed(molecules())
