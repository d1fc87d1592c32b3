"""Each loss against its equation, written out term by term."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from train_samples import SMALL, communities, molecules

from engage_ops.train import Settings, Trainer
from engage_ops.train.config.parts import OBJECTIVES
from engage_ops.train.config.presets import METHODS
from engage_ops.train.data.batches import StepBatch
from engage_ops.train.data.graph import Graph, View
from engage_ops.train.encoders.custom import Custom

WIDTH, GRAPHS = 4, [[0, 1], [2, 3, 4], [5, 6]]


class Rowwise(torch.nn.Linear):
    def forward(self, x, edge_index):
        return super().forward(x)


def setup(name, level, **settings):
    """An encoder that ignores edges, so that the node embeddings h1 and h2 are plain to compute."""
    ptr = torch.tensor([0, 2, 5, 7]) if level == "graph" else None
    graph = Graph(torch.randn(7, 3), torch.empty(2, 0, dtype=torch.long), ptr)
    views = [View(graph, graph.x), View(graph, torch.randn(7, 3), hidden_nodes=torch.arange(7) % 3 == 0)]
    encoder = Custom(Rowwise(3, WIDTH))
    encoder.num_features = 3
    objective = OBJECTIVES[name](encoder, WIDTH, Settings(head_width=5, **settings))
    h1, h2 = (encoder.module(view.x, None) for view in views)
    return objective, encoder, lambda: objective(encoder, *views, StepBatch(graph)), views, h1, h2


def embedded(h, level):
    return h if level == "node" else torch.stack([h[nodes].sum(0) for nodes in GRAPHS])


def mean(terms):
    return torch.stack(list(terms)).mean()


def jensen_shannon(true_logits, false_logits):
    return -mean(d.sigmoid().log() for d in true_logits) - mean((1 - d.sigmoid()).log() for d in false_logits)


def test_jse_within_one_graph(monkeypatch):
    objective, _, loss, _, h1, h2 = setup("jse", "node")
    monkeypatch.setattr(torch.Tensor, "argsort", lambda *_, **__: torch.tensor([0, 0, 1, 1, 2, 2, 3]))
    terms = []
    for nodes, other in ((h1, h2), (h2, h1)):
        summary = objective.bilinear.weight @ other.mean(0).sigmoid()
        terms.append(jensen_shannon(nodes @ summary, nodes[[0, 0, 1, 1, 2, 2, 3]] @ summary))
    assert_close(loss(), mean(terms))


def test_jse_across_graphs():
    objective, _, loss, _, h1, h2 = setup("jse", "graph")
    terms = []
    for nodes, other in ((h1, h2), (h2, h1)):
        pairs = {True: [], False: []}
        for members in GRAPHS:
            summary = objective.bilinear.weight @ other[members].mean(0) / math.sqrt(WIDTH)
            for node in range(7):
                pairs[node in members].append(nodes[node] @ summary)
        terms.append(jensen_shannon(pairs[True], pairs[False]))
    assert_close(loss(), mean(terms))


@pytest.mark.parametrize("level", ["node", "graph"])
def test_bgrl(level):
    objective, encoder, loss, views, *_ = setup("bgrl", level, target_decay=0.75)
    old = encoder.module.weight.detach().clone()
    with torch.no_grad():
        encoder.module.weight.add_(1)
    online, target = (
        [embedded(net.module(v.x, None), level) for v in views] for net in (encoder, objective.target)
    )
    distances = [
        (F.normalize(objective.predictor(online[v])) - F.normalize(target[1 - v])).square().sum(1)
        for v in (0, 1)
    ]
    assert_close(loss(), torch.cat(distances).mean())
    loss().backward()
    assert objective.target.module.weight.grad is None
    objective.after_step(encoder)
    assert_close(objective.target.module.weight, old + 0.25)


@pytest.mark.parametrize("level", ["node", "graph"])
def test_cca_ssg(level):
    _, _, loss, _, h1, h2 = setup("cca-ssg", level, regularization=0.3)
    correlations = torch.corrcoef(torch.cat([embedded(h1, level), embedded(h2, level)], dim=1).T)
    invariance = (2 - 2 * correlations.diagonal(WIDTH)).sum()
    blocks = correlations[:WIDTH, :WIDTH], correlations[WIDTH:, WIDTH:]
    assert_close(loss(), invariance + 0.3 * sum(2 * block.triu(1).square().sum() for block in blocks))


@pytest.mark.parametrize("level", ["node", "graph"])
def test_lagraph(level):
    objective, _, loss, views, h1, h2 = setup("lagraph", level, regularization=0.3)
    z1, z2 = embedded(h1, level), embedded(h2, level)
    moved = (z1 - z2)[[0, 3, 6] if level == "node" else slice(None)] / (
        z1 - z1.mean(0)
    ).square().mean().sqrt()
    reconstruction = (objective.decoder(h1) - views[0].x).norm() ** 2 / 7
    assert_close(loss(), reconstruction + 0.3 * moved.norm() / math.sqrt(3))


@pytest.mark.parametrize("level", ["node", "graph"])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_no_objective_ignores_a_view(name, level):
    _, _, loss, views, *_ = setup(name, level)
    inputs = [view.x.requires_grad_() for view in views]
    assert all(gradient.abs().max() > 1e-4 for gradient in torch.autograd.grad(loss(), inputs))


@pytest.mark.parametrize("guide", [None, "sam"])
@pytest.mark.parametrize("level", ["node", "graph"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_a_short_run_learns_and_does_not_collapse(method, level, guide):
    data = communities() if level == "node" else molecules(40)
    settings = SMALL | {"epochs": 60, "widths": (16, 16), "lr": 5e-3, "warmup": 0}
    trainer = Trainer(data, method=method, guide=guide, **settings).fit(progress=False)
    losses = torch.tensor([epoch["loss"] for epoch in trainer.history])
    assert losses[-10:].mean() < losses[:5].mean()
    z = trainer.embed()
    spread = torch.linalg.svdvals(z - z.mean(0))
    assert spread[0] > 0.05 * z.norm()
    assert spread[2] > 0.02 * spread[0]


@pytest.mark.parametrize("method", ["BGRL", "MVGRL", "LaGraph"])
def test_a_saved_run_keeps_its_heads_and_views(method, tmp_path):
    trainer = Trainer(molecules(), method=method.lower(), batch_size=8, **SMALL).fit(
        tmp_path / "run.pt", progress=False
    )
    loaded = Trainer.load(tmp_path / "run.pt", molecules(), device="cpu")
    assert loaded.settings == trainer.settings
    assert_close(loaded._state.model.objective.state_dict(), trainer._state.model.objective.state_dict())
    assert_close(loaded.embed(), trainer.embed())


def test_one_flag_guides_a_method():
    def parts(**choices):
        settings = Trainer(communities(), **choices, **SMALL).settings
        return settings.objective, settings.guide, settings.view1, settings.view2

    assert parts(method="dgi") == ("jse", "random", "clean", "clean")
    assert parts(method="dgi", guide="SAM") == ("jse", "sam", "mask", "mask")
    assert (
        parts(method="GCA", guide="degree")
        == parts(method="gca")
        == ("simclr", "degree", "adaptive", "adaptive")
    )
    assert parts(method="GraphCL", guide="sam", view1="mask") == ("simclr", "sam", "mask", "subgraph")
    with pytest.raises(ValueError, match=r"unknown method 'grase'\. Did you mean 'GRACE'"):
        parts(method="grase")
