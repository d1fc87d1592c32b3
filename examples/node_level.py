"""Node embeddings on Cora with guided views: ``python examples/node_level.py --root data``."""

import argparse

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from torch import Tensor, nn
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN
from tqdm import trange

import engage_ops  # noqa: F401  (registers torch.ops.engage)

ops = torch.ops.engage


def accuracy(z: Tensor, labels: Tensor, splits: int = 5) -> float:
    """Logistic regression on L2-normalised embeddings, fitted on a random 10% and tested on the rest."""
    points, classes = nn.functional.normalize(z).cpu().numpy(), labels.cpu().numpy()
    total = 0.0
    for seed in range(splits):
        train, test, y_train, y_test = train_test_split(points, classes, train_size=0.1, random_state=seed)
        model = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [1, 10, 100]}, cv=3)
        total += model.fit(train, y_train).score(test, y_test)
    return 100 * total / splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="PyG's data folder")
    parser.add_argument("--epochs", type=int, default=120)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    data = Planetoid(args.root, "Cora")[0].to(args.device)
    encoder = GCN(data.num_features, 512, num_layers=2, out_channels=256, act="prelu")
    head = nn.Sequential(nn.Linear(256, 128), nn.ELU(), nn.Linear(128, 128))
    optimizer = torch.optim.Adam(nn.ModuleList([encoder, head]).to(args.device).parameters(), lr=1e-3)
    with torch.no_grad():
        print(f"untrained: {accuracy(encoder(data.x, data.edge_index), data.y):.1f}%")

    for epoch in trange(args.epochs):
        if epoch % 10 == 0:  # scores change slowly
            with torch.no_grad():
                z = encoder(data.x, data.edge_index)
            scores = ops.sam_scores(z, ops.knn(z, 4))
        masks = ops.guided_edge_mask(scores, data.edge_index, lambda_e=2.0)
        edges1, edges2 = ops.select_edges(data.edge_index, *masks)
        x1, x2 = ops.guided_features(scores, data.x, lambda_f=2.0)
        loss = ops.info_nce(head(encoder(x1, edges1)), head(encoder(x2, edges2)), temperature=0.7)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    with torch.no_grad():
        print(f"trained: {accuracy(encoder(data.x, data.edge_index), data.y):.1f}%")


if __name__ == "__main__":
    main()
