"""A GCN of your own on masks, which filters no edges: ``python -m examples.masked_layers``."""

import argparse

import torch
from torch import Tensor, nn
from torch_geometric.datasets import Planetoid
from tqdm import trange

import engage_ops
from examples.node_level import accuracy


class MaskedGCN(nn.Module):
    def __init__(self, features: int, width: int, adjacency: engage_ops.Adjacency) -> None:
        super().__init__()
        self.first, self.second, self.adjacency = (
            nn.Linear(features, width),
            nn.Linear(width, width),
            adjacency,
        )

    def forward(self, x: Tensor, masks: Tensor | None = None) -> Tensor:
        """`x` is `[N, D]`, or `[2, N, D]` with `masks` of shape `[2, E]`."""
        x = engage_ops.aggregate(self.first(x), self.adjacency, masks, norm="gcn").relu()
        return engage_ops.aggregate(self.second(x), self.adjacency, masks, norm="gcn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="PyG's data folder")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    data = Planetoid(args.root, "Cora")[0].to(args.device)
    adjacency = engage_ops.adjacency(data.edge_index, data.num_nodes)  # sorted once, for every view
    encoder = MaskedGCN(data.num_features, 128, adjacency).to(args.device)
    head = nn.Sequential(nn.Linear(128, 128), nn.ELU(), nn.Linear(128, 128)).to(args.device)
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=3e-3)
    print(f"untrained: {accuracy(encoder(data.x).detach(), data.y):.1f}%")

    for _ in trange(40):
        with torch.no_grad():
            scores = engage_ops.sam(encoder(data.x))
        masks = torch.stack(engage_ops.guided_edge_mask(scores, data.edge_index, lambda_e=2.0))
        x = torch.stack(engage_ops.guided_features(scores, data.x, lambda_f=2.0))
        optimizer.zero_grad()
        engage_ops.info_nce(*head(encoder(x, masks)), temperature=0.7).backward()
        optimizer.step()

    print(f"trained: {accuracy(encoder(data.x).detach(), data.y):.1f}%")


if __name__ == "__main__":
    main()
