"""The trainer, as a user calls it."""

import math
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn import GCNConv, GINEConv
from torch_geometric.utils import to_torch_csr_tensor
from train_samples import SMALL, communities, molecules, triangle

from engage_ops import reference
from engage_ops.train import Diverged, Objective, Trainer
from engage_ops.train.data.batches import StepBatch
from engage_ops.train.views.draw import draw_views


def fit(data, **options):
    return Trainer(data, **SMALL | options).fit(progress=False)


@pytest.mark.parametrize("guide", ["sam", "heatmap", "random", "shuffled"])
@pytest.mark.parametrize("objective", ["simclr", "simsiam"])
@pytest.mark.parametrize("encoder", ["gcn", "gat", "gin"])
def test_every_combination_learns(encoder, objective, guide):
    data = molecules() if encoder == "gin" else communities()
    options = {"epochs": 30, "lr": 0.01, "warmup": 0, "lambda_e": -1, "lambda_f": -1}
    trainer = fit(data, encoder=encoder, objective=objective, guide=guide, **options)
    losses = [entry["loss"] for entry in trainer.history]
    assert sum(losses[-5:]) < sum(losses[:5])
    z = trainer.embed()
    assert z.shape == ((24, 16) if encoder == "gin" else (120, 8))
    assert nn.functional.normalize(z).std(0).mean() > 0.02  # not collapsed


@pytest.mark.parametrize("objective", ["simclr", "simsiam"])
def test_losses_equal_their_equations(objective):
    trainer = Trainer(communities(), objective=objective, temperature=0.3, **SMALL)
    model, graph = trainer._state.model, trainer.graph
    views = draw_views(graph, None, trainer.settings)
    z1, z2 = (model.objective.projector(model.encoder.embed(view)) for view in views)
    if objective == "simclr":
        expected = reference.info_nce(z1, z2, 0.3)
    else:
        unit, predict = nn.functional.normalize, model.objective.predictor
        products = unit(predict(z1)) * unit(z2.detach()) + unit(predict(z2)) * unit(z1.detach())
        expected = -products.sum(1).mean() / 2
    loss = model(*views, StepBatch(graph))
    assert_close(loss, expected)
    assert_close(*(torch.autograd.grad(value, list(model.parameters())) for value in (loss, expected)))


@pytest.mark.parametrize(
    "data", [triangle(), [triangle()] * 2, Data(None, triangle().edge_index, num_nodes=3)]
)
def test_defaults_work_on_a_triangle(data):
    z = Trainer(data).fit(progress=False).embed()
    assert len(z) == (2 if isinstance(data, list) else 3) and z.isfinite().all()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (communities(), {"batch_size": 50}),
        (communities(), {"fanout": (3, 2)}),
        (molecules(), {"batch_size": 8}),
    ],
)
def test_the_seed_alone_decides_the_result(data, options):
    first = fit(data, **options).embed()
    state = torch.manual_seed(123).get_state()
    assert torch.equal(fit(data, **options).embed(), first)
    assert torch.equal(torch.get_rng_state(), state)
    assert not torch.equal(fit(data, seed=1, **options).embed(), first)


def test_scores_start_after_the_warmup_and_are_refreshed():
    seen = []

    def guide(graph, embed, settings):
        seen.append(len(trainer.history))
        return torch.rand(len(embed()))

    trainer = Trainer(communities(), **SMALL | {"guide": guide, "epochs": 10, "warmup": 0.3, "refresh": 3})
    trainer.fit(progress=False, on_epoch=lambda t: {"guided": t.scores is not None})
    assert seen == [3, 6, 9]
    assert [entry["guided"] for entry in trainer.history] == [0] * 3 + [1] * 7


def test_each_graph_of_a_mini_batch_gets_its_own_scores():
    class Check(Objective):
        def forward(self, encoder, view1, view2, batch):
            x = batch.graph.x
            assert torch.equal(view1.x, x * (x[:, :1] > 0))
            return encoder.embed(view1).square().mean()

    def guide(graph, embed, settings):
        return (graph.x[:, 0] > 0).float()

    assert fit(molecules(), objective=Check, guide=guide, warmup=0, batch_size=5, lambda_f=math.inf).history


@pytest.mark.parametrize(("batch_size", "tolerance"), [(0, 1e-4), (40, 0.1)])
def test_batch_norm_statistics_come_from_clean_data(batch_size, tolerance):
    graphs = molecules(120, features=False)  # sorted by class
    trainer = fit(graphs, batch_size=batch_size, max_degree=0, guide="random", edge_drop=0.8)
    norm, inputs = trainer.encoder.after[0][1], []
    norm.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    whole = trainer.embedder.transform(Batch.from_data_list(graphs))
    trainer.encoder(whole.x, whole.edge_index)
    assert_close(norm.running_mean, torch.cat(inputs).mean(0), rtol=1e-4, atol=1e-5)
    assert_close(norm.running_var, torch.cat(inputs).var(0), rtol=tolerance, atol=1e-5)


def test_embeddings_keep_the_order_and_serve_new_graphs():
    graphs = molecules(features=False)
    trainer = fit(graphs, batch_size=5)
    z = trainer.embed()
    assert_close(trainer.embed(graphs[::-1]), z.flip(0), atol=1e-4, rtol=1e-4)
    assert_close(trainer.embed(graphs[3]), z[3:4], atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="takes 65 features, got 5"):
        trainer.embed(molecules())


def test_the_encoder_is_an_ordinary_pyg_model():
    data = communities(features=200, density=0.05)
    trainer = fit(data)
    assert_close(trainer.encoder(data.x, data.edge_index), trainer.embed())


def test_fused_adam_handles_the_column_major_weight():
    trainer = Trainer(communities(features=200, density=0.05), **SMALL | {"epochs": 1, "weight_decay": 0})
    weight = trainer.encoder.convs[0].lin.weight
    before = weight.detach().clone()
    trainer.fit(progress=False)
    assert_close(weight, before - trainer.settings.lr * weight.grad / (weight.grad.abs() + 1e-8))


def test_own_encoder_with_lazy_layers_and_edge_attributes():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = GCNConv(-1, 6), GINEConv(nn.Linear(6, 7), edge_dim=2)

        def forward(self, x, edge_index, edge_attr, batch):
            assert torch.equal(edge_attr[:, 0], batch.bincount()[batch[edge_index[0]]].float())
            return self.second(self.first(x, edge_index), edge_index, edge_attr)

    graphs = molecules()
    for graph in graphs:
        graph.edge_attr = torch.full((graph.num_edges, 2), float(graph.num_nodes))
    net = Net()
    before = net.second.nn.weight.detach().clone()
    trainer = fit(graphs, encoder=net, batch_size=8)
    assert trainer.encoder is net and not torch.equal(net.second.nn.weight, before)
    assert trainer.embed().shape == (24, 7)


def test_own_loader():
    data = communities()
    trainer = fit(
        data, loader=RandomNodeLoader(data, num_parts=2, shuffle=True), epochs=15, lr=0.01, warmup=0
    )
    assert trainer.history[-1]["loss"] < trainer.history[0]["loss"]
    assert trainer.embed().shape == (120, 8)


def test_subgraphs_without_features_keep_their_degrees():
    edges = triangle().edge_index
    part = Data(edge_index=edges[:, :2], n_id=torch.tensor([0, 1]), num_nodes=2)
    trainer = Trainer(Data(edge_index=edges, num_nodes=3), loader=[part], **SMALL)
    batch = trainer._state.batches.first()
    assert batch.graph.x.argmax(1).tolist() == [2, 2] and part.x is None


@pytest.mark.filterwarnings("ignore:Sparse")
def test_other_forms_of_the_same_data():
    data = communities()
    data.x = data.x.half().float()
    expected = fit(data, epochs=0).embed()
    forms = [
        Data(data.x.half(), data.edge_index.int()),
        Data(data.x.double().to_sparse(), data.edge_index),
        Data(data.x, adj_t=to_torch_csr_tensor(data.edge_index, size=(120, 120))),
        [data],
    ]
    for form in forms:
        assert_close(fit(form, epochs=0).embed(), expected)
    assert torch.equal(fit(Batch.from_data_list(molecules())).embed(), fit(molecules()).embed())


def test_graphs_without_edges_or_with_one_node():
    lonely = [Data(torch.ones(nodes, 5), torch.empty(2, 0).long()) for nodes in (1, 3, 1)]
    for data in (lonely, lonely[1]):
        assert fit(data, per_graph=True).embed().isfinite().all()


@pytest.mark.parametrize("encoder", ["gcn", "gat", "gin"])
def test_bfloat16_stays_close_to_float32(encoder):
    data = molecules() if encoder == "gin" else communities()
    runs = [fit(data, encoder=encoder, guide="random", precision=p) for p in ("float32", "bfloat16")]
    losses = [[entry["loss"] for entry in run.history] for run in runs]
    assert losses[0] != losses[1] and losses[0] == pytest.approx(losses[1], rel=0.03)
    assert fit(data, encoder=encoder, precision="bfloat16").embed().dtype == torch.float32


@pytest.mark.parametrize("guide", ["sam", "random"])
def test_divergence_names_its_cause(guide):
    with pytest.raises(Diverged, match=r"diverged.*Lower lr"):
        fit(molecules(), guide=guide, lr=1e30, warmup=0)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (triangle(), {"encoder": "gnc"}, "unknown encoder 'gnc'.*gcn, gat, gin"),
        (triangle(), {"objective": "simsam"}, "Did you mean 'simsiam'"),
        (triangle(), {"epoch": 3}, "unknown setting 'epoch'. Did you mean 'epochs'"),
        (triangle(), {"epochs": 2.5}, "epochs must be of type int"),
        (triangle(), {"widths": 64}, "widths must be a list"),
        (triangle(), {"edge_drop": 40}, "edge_drop must be between 0 and 1, got 40"),
        (triangle(), {"batch_size": 1}, "at least 2"),
        (triangle(), {"encoder": GCNConv(3, 2, cached=True)}, "cached=True"),
        (triangle(), {"seed": -1}, "seed must be"),
        (triangle(), {"device": "cuda:99"}, "not available"),
        (triangle(), {"encoder": "gat", "heads": 3}, "multiples of heads=3"),
        (triangle(), {"loader": iter([triangle()])}, "anew for each epoch"),
        (triangle(), {"guide": lambda *_: torch.rand(2)}, "must return 3 scores"),
        (molecules(), {"fanout": (2,)}, "one large graph"),
        (Data(torch.eye(2), triangle().edge_index), {}, "nodes 0 to 1, got 0 to 2"),
        (Data(torch.eye(3), triangle().edge_index.T), {}, r"shape \[2, E\]"),
        (Data(torch.eye(3).log(), triangle().edge_index), {}, "NaN or infinity, first at node 0"),
        (Data(torch.eye(3), triangle().edge_index, edge_weight=-torch.ones(6)), {}, "edge_weight"),
        (Data(torch.eye(3)), {}, "no edge_index"),
        (HeteroData(), {}, "got HeteroData"),
        ([], {}, "no graphs"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(data, **options)


def test_a_large_graph_is_sampled_unless_told_otherwise():
    data = Data(torch.ones(100_001, 1), triangle().edge_index)
    sampled, whole = (Trainer(data, widths=(2,), **options).settings for options in ({}, {"fanout": ()}))
    assert sampled.fanout and not whole.fanout
    assert (sampled.epochs, sampled.epoch_steps) == (whole.epochs, 1)  # as many steps on either side


def test_names_match_in_any_case():
    settings = Trainer(
        triangle(), encoder="GAT", objective="SimSiam", guide="SAM", activation="PReLU"
    ).settings
    assert (settings.encoder, settings.objective, settings.guide) == ("gat", "simsiam", "sam")
    assert settings.activation == "prelu"


def test_importing_the_package_loads_no_trainer():
    code = "import engage_ops, sys; assert not {'engage_ops.train', 'engage_ops.cli'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "arguments", "printed"),
    [("train_own_data", [], "[200, 32]"), ("train_large_graph", ["--nodes", "2000"], "peak memory")],
)
def test_examples_run(name, arguments, printed, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
