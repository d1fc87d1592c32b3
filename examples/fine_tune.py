"""Pre-trains without labels, then fine-tunes on a few: ``python examples/fine_tune.py --root data``."""

import argparse
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_mean_pool

from engage_ops.train import Trainer, load_dataset, load_model


class Classifier(nn.Module):
    def __init__(self, encoder, width, classes):
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(width, classes)

    def forward(self, batch):
        return self.head(global_mean_pool(self.encoder(batch.x, batch.edge_index), batch.batch))


def fine_tune(model, train, test, epochs):
    """The test accuracy in percent, after training the model's encoder and a new head on `train`."""
    torch.manual_seed(0)
    classifier = Classifier(model.encoder, model.settings.widths[-1], train.num_classes).to(model.device)
    # The encoder already knows something, so it moves more slowly than the head.
    groups = [
        {"params": classifier.encoder.parameters(), "lr": 1e-3},
        {"params": classifier.head.parameters()},
    ]
    optimizer = torch.optim.Adam(groups, lr=1e-2)

    def batches(graphs, shuffle):
        # `transform` gives the features that the encoder was trained on.
        return (model.transform(batch).to(model.device) for batch in DataLoader(graphs, 32, shuffle))

    classifier.train()
    for _ in range(epochs):
        for batch in batches(train, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(classifier(batch), batch.y).backward()
            optimizer.step()
    classifier.eval()
    with torch.no_grad():
        right = sum(int((classifier(batch).argmax(1) == batch.y).sum()) for batch in batches(test, False))
    return 100 * right / len(test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", required=True)
    parser.add_argument("--dataset", default="MUTAG", help="a TU data set")
    parser.add_argument("--labelled", type=float, default=0.3, help="the share of graphs to fine-tune on")
    parser.add_argument("--epochs", type=int, default=30, help="of fine-tuning")
    options = parser.parse_args()

    graphs = load_dataset(options.dataset, options.root)
    order = torch.randperm(len(graphs), generator=torch.Generator().manual_seed(0))
    train, test = (graphs[part] for part in order.tensor_split([round(options.labelled * len(graphs))]))
    with tempfile.TemporaryDirectory() as folder:
        # The untrained encoder is the control: it shows what pre-training adds.
        for name, settings in (("pre-trained", {}), ("from scratch", {"epochs": 0})):
            checkpoint = Path(folder, f"{name}.pt")
            Trainer(graphs, encoder="gin", **settings).fit(checkpoint, progress=False)
            print(f"{name}: {fine_tune(load_model(checkpoint), train, test, options.epochs):.1f}%")


if __name__ == "__main__":
    main()
