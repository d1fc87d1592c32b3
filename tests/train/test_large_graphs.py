"""Sampled neighbourhoods, and scores in linear time."""

import math

import pytest
import torch
from torch_geometric.data import Data
from train_samples import SMALL, communities

from engage_ops import knn
from engage_ops.train import Trainer
from engage_ops.train.config.resolve import resolve_settings
from engage_ops.train.data.inputs import to_graph
from engage_ops.train.data.neighbor_sampler import FanoutSampler
from engage_ops.train.guides import search


@pytest.mark.parametrize(("fanout", "seeds"), [((3, 2), 3), ((3, 2), 100), ((2, 2, 50), 10), ((4,), 120)])
def test_a_sample_is_a_part_of_the_graph(fanout, seeds):
    data, seeds = communities(), torch.randperm(120)[:seeds]
    padded = FanoutSampler(to_graph(data), fanout).sample(seeds)
    nodes, edge_index, edges, _ = padded.trimmed()
    assert torch.equal(nodes[: len(seeds)], seeds) and len(nodes.unique()) == len(nodes)
    assert torch.equal(nodes[edge_index], data.edge_index[:, edges]) and len(edges.unique()) == len(edges)
    # Each node is expanded once, at the hop that first reaches it.
    limits, frontier, seen = torch.zeros_like(nodes), torch.arange(len(seeds)), torch.arange(len(seeds))
    for limit in fanout:
        limits[frontier] = limit
        reached = edge_index[0, torch.isin(edge_index[1], frontier)].unique()
        frontier = reached[~torch.isin(reached, seen)]
        seen = torch.cat([seen, frontier])
    degrees = data.edge_index[1].bincount(minlength=120)[nodes]
    assert len(seen) == len(nodes)
    assert torch.equal(edge_index[1].bincount(minlength=len(nodes)), degrees.minimum(limits))
    loops = padded.edge_index[:, len(edges) :]
    assert loops[0].equal(loops[1]) and ((len(nodes) <= loops) & (loops < len(padded.nodes))).all()


def test_every_neighbour_is_sampled_equally_often():
    star = Data(torch.ones(8, 1), torch.stack([torch.arange(1, 8), torch.zeros(7).long()]))
    sampler = FanoutSampler(to_graph(star), (3,))
    counts = torch.cat([sampler.sample(torch.tensor([0])).edges for _ in range(400)]).bincount()
    assert (counts - 400 * 3 / 7).abs().max() < 4 * math.sqrt(400 / 4)


def test_a_graph_without_edges_can_be_sampled():
    data = Data(torch.rand(30, 4), torch.empty(2, 0, dtype=torch.long))
    assert Trainer(data, fanout=(3, 2), batch_size=10, **SMALL).fit(progress=False).embed().isfinite().all()


@pytest.mark.parametrize(("epoch_steps", "steps", "seeds"), [(0, 12, 120), (3, 3, 30), (50, 12, 120)])
def test_an_epoch_has_distinct_seeds(epoch_steps, steps, seeds):
    batches = Trainer(
        communities(), fanout=(2,), batch_size=10, epoch_steps=epoch_steps, **SMALL
    )._state.batches
    picks = list(batches.epoch(torch.Generator()))
    assert len(picks) == batches.steps == steps and len(torch.cat(picks).unique()) == seeds


def test_a_sampled_graph_is_scored_as_seldom_as_a_whole_one():
    sizes = []

    def guide(graph, embed, settings):
        sizes.append(len(embed()))
        return torch.rand(graph.num_nodes)

    Trainer(communities(), guide=guide, fanout=(2,), batch_size=10, warmup=0, **SMALL).fit(progress=False)
    assert sizes == [120, 120]


def test_progress_counts_steps(capsys):
    Trainer(communities(), fanout=(2,), batch_size=10, **SMALL).fit()
    last = capsys.readouterr().err.strip().split("\r")[-1]
    assert "48/48" in last and "<00:00" in last and "epoch=4/4" in last


def test_a_bounded_search_finds_the_nearest_other_rows_of_its_base(monkeypatch):
    monkeypatch.setattr(search, "QUERIES", 70)
    z = torch.randn(200, 3)
    found = search.BoundedSearch(20)(z, 4)
    base = found.unique()
    distances = torch.cdist(z, z[base]).where(torch.arange(200)[:, None] != base, torch.inf)
    assert len(base) <= 20 and torch.equal(found, base[distances.topk(4, largest=False).indices])
    assert all(torch.equal(search.BoundedSearch(rows)(z, 4), knn(z, 4)) for rows in (0, 200))


def defaults(nodes, degree=2, **chosen):
    data = Data(torch.empty(nodes, 1, device="meta"), torch.empty(2, nodes * degree, device="meta"))
    return resolve_settings(data, chosen)


def test_default_steps_grow_no_faster_than_the_nodes():
    for nodes in (1_000, 50_000, 100_000, 100_001, 200_000, 1_000_000, 2_400_000):
        settings = defaults(nodes)
        steps = settings.epochs * (settings.epoch_steps if settings.fanout else 1)
        assert steps == pytest.approx(max(100, nodes / settings.batch_size), rel=0.03)


def test_many_edges_are_sampled_unless_epochs_are_chosen():
    assert defaults(50_000, degree=100).fanout and not defaults(50_000, degree=10).fanout
    assert not defaults(50_000, degree=100, epochs=20).fanout
    large = defaults(500_000, epochs=2)
    assert large.fanout and large.epoch_steps == 0
