"""Graph embeddings on MUTAG with guided views: ``python examples/graph_level.py --root data``."""

import argparse

import torch
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GIN, global_add_pool, global_mean_pool
from tqdm import trange

import engage_ops  # noqa: F401  (registers torch.ops.engage)

ops = torch.ops.engage


@torch.no_grad()
def accuracy(encoder: nn.Module, graphs: Batch) -> float:
    """Ten-fold SVM, with C chosen inside each training fold."""
    # One batch of all the clean graphs, so BatchNorm uses their statistics and not those of the views.
    z: Tensor = global_add_pool(encoder(graphs.x, graphs.edge_index), graphs.batch)
    model = make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [0.1, 1, 10, 100]}))
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return 100 * cross_val_score(model, z.cpu().numpy(), graphs.y.cpu().numpy(), cv=folds).mean()


def make_encoder(num_features: int) -> nn.Module:
    return GIN(num_features, 32, num_layers=3, norm="batch_norm", jk="cat")


def train(encoder: nn.Module, dataset: TUDataset, epochs: int, device: str) -> list[float]:
    """Gives each epoch's mean loss."""
    head = nn.Sequential(nn.Linear(32, 32), nn.ELU(), nn.Linear(32, 32)).to(device)
    optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=1e-3)
    loader = DataLoader(dataset, batch_size=64, shuffle=True)
    losses = torch.zeros(epochs, device=device)
    for epoch in trange(epochs):
        for batch in loader:
            batch = batch.to(device)
            with torch.no_grad():
                z = encoder(batch.x, batch.edge_index)
            neighbors = ops.knn(global_mean_pool(z, batch.batch), 4)
            mask1, mask2, x1, x2, _ = ops.guided_views(
                z, neighbors, batch.x, batch.edge_index, lambda_e=-1.0, lambda_f=-1.0, ptr=batch.ptr
            )
            edges1, edges2 = ops.select_edges(batch.edge_index, mask1, mask2)
            z1 = global_add_pool(encoder(x1, edges1), batch.batch)
            z2 = global_add_pool(encoder(x2, edges2), batch.batch)
            loss = ops.info_nce(head(z1), head(z2))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses[epoch] += loss.detach() / len(loader)
    return losses.tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="PyG's data folder")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    dataset = TUDataset(args.root, "MUTAG")
    everything = Batch.from_data_list(list(dataset)).to(args.device)
    encoder = make_encoder(dataset.num_features).to(args.device)
    print(f"untrained: {accuracy(encoder, everything):.1f}%")
    if losses := train(encoder, dataset, args.epochs, args.device):
        print(f"loss: from {losses[0]:.2f} to {losses[-1]:.2f}")
    print(f"trained: {accuracy(encoder, everything):.1f}%")


if __name__ == "__main__":
    main()
