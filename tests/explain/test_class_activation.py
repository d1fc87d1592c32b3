import pytest
import torch
from explain_samples import explainer, ring
from torch import nn
from torch_geometric.data import Batch
from torch_geometric.nn import GCN, GIN, GraphConv, global_add_pool, global_max_pool, global_mean_pool

from engage_ops.explain import ClassActivation, LinearProbe, at_sparsity

CLASSES = "multiclass_classification"


@pytest.fixture
def batch(device):
    graphs = Batch.from_data_list([ring(nodes) for nodes in range(4, 16)])
    graphs.y = torch.arange(12) % 3
    return graphs.to(device)


class EveryLayerPooled(nn.Module):
    def __init__(self, outputs=3, pool=global_add_pool, finish=lambda logits: logits):
        super().__init__()
        self.convs = nn.ModuleList([GraphConv(5, 5), GraphConv(5, 5)])
        self.head, self.pool, self.finish = nn.Linear(15, outputs), pool, finish

    def layers(self, x, edge_index):
        layers = [x]
        for conv in self.convs:
            layers.append(conv(layers[-1], edge_index).relu_())
        return torch.cat(layers, dim=1)

    def forward(self, x, edge_index, batch=None):
        return self.finish(self.head(self.pool(self.layers(x, edge_index), batch)))


def explain(model, batch, mode=CLASSES, target=None, index=None, **options):
    algorithm = ClassActivation(options.pop("layer", None), options.pop("output", None))
    options["explanation_type"] = "model" if target is None else "phenomenon"
    return explainer(model, algorithm, "graph", mode, **options)(
        batch.x, batch.edge_index, batch=batch.batch, target=target, index=index
    )


@pytest.mark.parametrize("layers", [[], ["convs.0", "convs.1"]])
def test_a_linear_probe_gives_the_papers_map(batch, device, layers):
    encoder = GIN(5, 8, 2).to(device)
    probe = LinearProbe(encoder, batch, layers=layers)
    z = encoder(batch.x, batch.edge_index)
    if layers:
        z = torch.cat([encoder.convs[0](batch.x, batch.edge_index), z], dim=1)
    expected = (z * probe.weight[batch.y[batch.batch]]).sum(dim=1)
    explanation = explain(probe, batch, target=batch.y)
    torch.testing.assert_close(explanation.contribution, expected, atol=1e-4, rtol=1e-4)
    largest = global_max_pool(expected.relu(), batch.batch)[batch.batch]
    mask = (expected.relu() / largest).nan_to_num()
    torch.testing.assert_close(explanation.node_mask[:, 0], mask, atol=1e-3, rtol=0)
    torch.testing.assert_close(explanation.edge_mask, mask[batch.edge_index].mean(dim=0), atol=1e-3, rtol=0)
    assert all(parameter.grad is None for parameter in encoder.parameters())


@pytest.mark.parametrize("pool", [global_add_pool, global_mean_pool, global_max_pool])
def test_contributions_sum_to_the_target_when_every_layer_is_pooled(batch, device, pool):
    model = EveryLayerPooled(pool=pool).to(device)
    with torch.no_grad():
        explanation = explain(model, batch, "regression", output=2)
    expected = model(batch.x, batch.edge_index, batch.batch)[:, 2] - model.head.bias[2]
    torch.testing.assert_close(global_add_pool(explanation.contribution, batch.batch), expected)
    assert explanation.ranking.equal(explanation.contribution.abs())


@pytest.mark.parametrize(
    ("mode", "returned", "finish"),
    [
        (CLASSES, "probs", lambda logits: logits.softmax(dim=1)),
        (CLASSES, "log_probs", lambda logits: logits.log_softmax(dim=1)),
        ("binary_classification", "probs", torch.sigmoid),
    ],
)
def test_the_form_of_the_output_does_not_matter(batch, device, mode, returned, finish):
    model = EveryLayerPooled(3 if mode == CLASSES else 1, global_mean_pool).to(device)
    raw = explain(model, batch, mode)
    model.finish = finish
    torch.testing.assert_close(
        explain(model, batch, mode, return_type=returned).contribution, raw.contribution
    )


def test_each_class_has_its_own_map(batch, device):
    model, ones = EveryLayerPooled(1).to(device), torch.ones_like(batch.y)
    yes, no = (explain(model, batch, "binary_classification", target) for target in (ones, 1 - ones))
    assert yes.contribution.equal(-no.contribution)
    model = EveryLayerPooled().to(device)
    assert explain(model, batch, output=1).contribution.equal(explain(model, batch, target=ones).contribution)
    assert not explain(model, batch, output=1).node_mask.equal(explain(model, batch, output=2).node_mask)


def test_evidence_against_is_ranked_last(batch, device):
    explanation = explain(EveryLayerPooled().to(device), batch, target=batch.y, index=11)
    values, kept = explanation.contribution[-15:], at_sparsity(explanation, 0.2).node_mask[-15:, 0].bool()
    assert values[kept].min() > values[~kept].max()
    assert not explanation.contribution[:-15].any()


def test_a_nodes_prediction_is_shared_among_its_neighbours():
    data, model = ring(20), GCN(5, 8, 2, out_channels=1, bias=False)
    output = model(data.x, data.edge_index)[:, 0]
    one = explainer(model, ClassActivation(), "node")(data.x, data.edge_index, index=10)
    assert one.contribution.nonzero()[:, 0].tolist() == [8, 9, 10, 11, 12]
    torch.testing.assert_close(one.contribution.sum(), output[10])
    own = explainer(model, ClassActivation("convs.1"), "node")(data.x, data.edge_index)
    torch.testing.assert_close(own.contribution, output)


def test_the_features_as_the_layer(batch, device):
    model, x = EveryLayerPooled(1).to(device), batch.x.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(model(x, batch.edge_index, batch.batch).sum(), x)
    explanation = explain(model, batch, "regression", layer="x")
    torch.testing.assert_close(explanation.contribution, (gradient * x).sum(dim=1))


def test_a_data_set_costs_one_more_pass(batch, device):
    model, calls = EveryLayerPooled().to(device), []
    model.register_forward_hook(lambda *_: calls.append(1))
    explain(model, batch, target=batch.y)
    assert len(calls) == 1


def test_what_cannot_be_explained_says_why(batch, device):
    model = EveryLayerPooled().to(device)
    with pytest.raises(ValueError, match=r"3 outputs: choose one with ClassActivation\(output="):
        explain(model, batch, "regression")
    with pytest.raises(ValueError, match="one number from 0 to 2"):
        explain(model, batch, target=batch.y - 1)
    with pytest.raises(ValueError, match="no gradient leads"):
        explain(model, batch, layer="head")
    with pytest.raises(ValueError, match=r"a row for each of 12 graphs.*LinearProbe"):
        explain(GCN(5, 8, 2).to(device), batch)
    certain = EveryLayerPooled(1, finish=lambda logits: (logits + 50).sigmoid()).to(device)
    with pytest.raises(ValueError, match="return logits"):
        explain(certain, batch, "binary_classification", return_type="probs")
