"""The oracle's views keep what it marks, and its control keeps as much."""

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import is_undirected, to_undirected

from benchmarks import oracle
from engage_ops.train import Trainer


def words():
    torch.manual_seed(0)
    x, edges = (torch.rand(80, 200) < 0.05).float(), to_undirected(torch.randint(80, (2, 300)))
    data, typical = oracle.typical_words(Data(x, edges, y=torch.arange(80) % 4))
    return data, typical._replace(edges=oracle.same_class_edges(data)[1].edges)


CASES = pytest.mark.parametrize("make", [words, lambda: oracle.motifs(None, 0)], ids=["nodes", "graphs"])


@CASES
def test_the_control_keeps_as_much_of_other_things(make):
    data, protected = make()
    control = protected.at_random(data, seed=0)
    assert control.features.sum() == protected.features.sum() > 0 and data.x[control.features].all()
    assert int(control.edges.sum()) == pytest.approx(int(protected.edges.sum()), rel=0.05)
    assert is_undirected(data.edge_index[:, control.edges], num_nodes=data.num_nodes)
    assert not control.edges.equal(protected.edges) and not control.features.equal(protected.features)


@CASES
def test_both_views_keep_the_marks_and_share_out_the_rest(make):
    (data, protected), steps = make(), []

    class Watching(protected.objective(torch.device("cpu"))):
        def forward(self, encoder, view1, view2, batch):
            steps.append((batch, *(protected.restore(view, batch) for view in (view1, view2))))
            return super().forward(encoder, view1, view2, batch)

    Trainer(data, objective=Watching, guide="even", features="given", warmup=0, device="cpu").train_epoch()
    batch, first, second = steps[0]
    edges, nodes = (slice(None) if ids is None else ids for ids in (batch.edge_ids, batch.node_ids))
    assert (first.edge_mask & second.edge_mask).equal(protected.edges[edges])
    assert (first.dense_x() * second.dense_x()).bool().equal(protected.features[nodes])
    assert (first.edge_mask | second.edge_mask).all()
