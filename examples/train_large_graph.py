"""Trains on sampled subgraphs of a synthetic graph with a million nodes, and reports the peak memory."""

import argparse
import resource
import time

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from engage_ops.train import Trainer, evaluate

COMMUNITIES, FEATURES, EDGES_PER_NODE = 10, 64, 5


def communities(num_nodes: int) -> Data:
    """Most edges stay within a community, and each node has a noisy copy of its community's features."""
    labels = torch.arange(num_nodes) % COMMUNITIES
    sources = torch.randint(num_nodes, (num_nodes * EDGES_PER_NODE,))
    inside = torch.randint_like(sources, num_nodes // COMMUNITIES) * COMMUNITIES + labels[sources]
    targets = inside.where(torch.rand(len(sources)) < 0.7, torch.randint_like(sources, num_nodes))
    x = torch.randn(num_nodes, FEATURES).add_(torch.randn(COMMUNITIES, FEATURES)[labels], alpha=0.1)
    return Data(x, to_undirected(torch.stack([sources, targets])), y=labels)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--nodes", type=int, default=1_000_000)
torch.manual_seed(0)
data = communities(parser.parse_args().nodes)
print(f"{data.num_nodes:,} nodes, {data.num_edges:,} edges")

trainer = Trainer(data, widths=(64,), head_width=64, fanout=(5, 3), batch_size=512, epochs=1, warmup=0)
sample = torch.randperm(data.num_nodes)[:20_000]
untrained = evaluate(trainer.embed()[sample], data.y[sample], "node").test
started = time.perf_counter()
embeddings = trainer.fit().embed()
print(f"one guided epoch and all embeddings: {time.perf_counter() - started:.0f} s")
trained = evaluate(embeddings[sample], data.y[sample], "node").test
print(f"accuracy on {len(sample):,} nodes: {trained:.1f}% (untrained: {untrained:.1f}%)")
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
