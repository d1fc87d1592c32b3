"""What does a classifier of MUTAG take a mutagen to look like? XGNN grows molecules for each class."""

import argparse
from pathlib import Path

import torch
from torch_geometric.data import Batch
from torch_geometric.nn import GCN, MLP, global_mean_pool

from engage_ops.explain import XGNN, pictures
from engage_ops.train import load_dataset

VALENCE = {"C": 4, "N": 3, "O": 2, "F": 1, "I": 1, "Cl": 1, "Br": 1}  # in the order of MUTAG's features
CLASSES = {1: "mutagenic", 0: "not mutagenic"}


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convs, self.head = GCN(len(VALENCE), 48, num_layers=3), MLP([48, 32, 2], norm=None)

    def forward(self, x, edge_index, batch=None):
        return self.head(global_mean_pool(self.convs(x, edge_index).relu(), batch))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("data"), help="where the data sets are")
    parser.add_argument("--out", type=Path, default=Path("class_graphs.png"))
    parser.add_argument("--atoms", nargs="+", choices=VALENCE, default=["C", "N", "O"], help="to build from")
    parser.add_argument("--size", type=int, default=7, help="atoms in a molecule")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    graphs, model = Batch.from_data_list(list(load_dataset("MUTAG", options.root))), Classifier()
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    for _ in range(200):
        logits = model(graphs.x, graphs.edge_index, graphs.batch)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, graphs.y).backward()
        optimizer.step()
    print(f"training accuracy: {(logits.argmax(dim=1) == graphs.y).float().mean():.1%}")

    def is_full_size(candidates):
        return candidates.batch.bincount() == options.size

    kinds = torch.eye(len(VALENCE))[[list(VALENCE).index(atom) for atom in options.atoms]]
    valence = [VALENCE[atom] for atom in options.atoms]
    xgnn = XGNN(model, kinds, valence=valence, max_nodes=options.size, rule=is_full_size)
    found = {name: xgnn.generate(label, first_type=0) for label, name in CLASSES.items()}
    titles = [f"{name}: {graph.probability:.1%}" for name in found for graph in found[name]]
    print(*titles, sep="\n")
    figure = pictures.draw_graphs([graph for name in found for graph in found[name]], options.atoms, titles)
    pictures.save(figure, options.out)


if __name__ == "__main__":
    main()
