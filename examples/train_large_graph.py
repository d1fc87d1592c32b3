"""Trains with the default settings on a synthetic graph of a million nodes, and reports the peak memory."""

import argparse
import resource
import time

import torch
from torch_geometric.data import Data

from engage_ops.train import Trainer, evaluate

COMMUNITIES = 10


def communities(nodes: int, degree: int = 10, features: int = 64) -> Data:
    """Most edges stay within a community, and each node has a noisy copy of its community's features."""
    torch.manual_seed(0)
    labels, edge_index = (
        torch.arange(nodes) % COMMUNITIES,
        torch.empty(2, 2, nodes * degree // 2, dtype=torch.long),
    )
    sources, targets = edge_index[0, 0].random_(nodes), edge_index[1, 0].random_(nodes // COMMUNITIES)
    inside = torch.rand(len(sources)) < 0.7
    targets.mul_(COMMUNITIES).add_(labels[sources].where(inside, torch.randint_like(sources, COMMUNITIES)))
    edge_index[0, 1], edge_index[1, 1] = targets, sources
    x = torch.randn(nodes, features).add_(torch.randn(COMMUNITIES, features)[labels], alpha=0.1)
    return Data(x, edge_index.flatten(1), y=labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    data = communities(parser.parse_args().nodes)
    print(f"{data.num_nodes:,} nodes, {data.num_edges:,} edges")

    sample = torch.randperm(data.num_nodes)[:20_000]
    trainer = Trainer(data)
    untrained = trainer.embed()[sample]
    started = time.perf_counter()
    trained = trainer.fit().embed()[sample]
    print(f"training and all embeddings: {time.perf_counter() - started:.0f} s")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
    after, before = (evaluate(z, data.y[sample], "node").test for z in (trained, untrained))
    print(f"accuracy on {len(sample):,} nodes: {after:.1f}% (untrained: {before:.1f}%)")


if __name__ == "__main__":
    main()
