"""Learns to describe each of scikit-learn's handwritten digits by 8 numbers, and times a step.

Each image is a node, linked to the images most like it. Run ``make demo``; nothing is downloaded.
The digits are by Alpaydin and Kaynak (1998), from the UCI repository.
"""

from collections.abc import Callable

import torch
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from torch import Tensor
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected
from tqdm import trange

import engage_ops
from benchmarks import measure, peers
from examples.node_level import accuracy

WIDTH, EPOCHS, NEIGHBORS, LAMBDA, TEMPERATURE = 8, 150, 4, 2.0, 0.5
Views = tuple[Tensor, Tensor, Tensor, Tensor]


def fused_views(z: Tensor, x: Tensor, edges: Tensor) -> Views:
    mask1, mask2, x1, x2, _ = engage_ops.guided_views(
        z, engage_ops.knn(z, NEIGHBORS), x, edges, LAMBDA, LAMBDA
    )
    return x1, x2, *engage_ops.select_edges(edges, mask1, mask2)


def plain_views(z: Tensor, x: Tensor, edges: Tensor) -> Views:
    mask1, mask2, x1, x2, _ = peers.guided_views(z, peers.knn(z, NEIGHBORS), x, edges, LAMBDA)
    return x1, x2, edges[:, mask1], edges[:, mask2]


def main() -> None:
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    x = (pixels / 16).float().to(device)
    alike = engage_ops.knn(x, 5)
    sources = torch.arange(len(x), device=device)[:, None].expand_as(alike)
    edges = to_undirected(torch.stack([sources.flatten(), alike.flatten()]))
    print(f"{len(x)} digits, {edges.size(1)} edges; {measure.describe(device)}")

    encoder = GCN(64, 128, num_layers=2, out_channels=WIDTH, act="prelu").to(device)
    optimizer = torch.optim.Adam(encoder.parameters(), lr=3e-3)

    @torch.no_grad()
    def embed() -> Tensor:
        return encoder(x, edges)

    def step(make_views: Callable[..., Views], info_nce: Callable[..., Tensor]) -> Tensor:
        x1, x2, edges1, edges2 = make_views(embed(), x, edges)
        loss = info_nce(encoder(x1, edges1), encoder(x2, edges2), TEMPERATURE)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    untrained = embed()
    for _ in (progress := trange(EPOCHS, desc="training without labels")):
        progress.set_postfix(loss=f"{step(fused_views, engage_ops.info_nce).item():.3f}", refresh=False)
    z = embed()
    print(f"\nAccuracy from {WIDTH} numbers for each image, and 10% of the labels")
    principal = torch.tensor(PCA(WIDTH).fit_transform(pixels.numpy()))
    for name, rows in {"PCA": principal, "untrained": untrained, "trained": z}.items():
        print(f"{name:>12}: {accuracy(rows, labels):.1f}%")

    races = {
        "guided views": (lambda: fused_views(z, x, edges), lambda: plain_views(z, x, edges)),
        "whole step": (
            lambda: step(fused_views, engage_ops.info_nce),
            lambda: step(plain_views, peers.info_nce),
        ),
    }
    print(f"\n{'':14}{'engage_ops':>12}{'PyTorch':>12}{'speed-up':>10}")
    for name, (fused, plain) in races.items():
        ours, theirs = measure.seconds_per_call({"fused": fused, "plain": plain}, device, rounds=9).values()
        print(f"{name:14}{ours * 1e3:9.2f} ms{theirs * 1e3:9.2f} ms{theirs / ours:9.1f}x")


if __name__ == "__main__":
    main()
