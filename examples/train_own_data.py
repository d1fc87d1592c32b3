"""Embeds unlabelled graphs with an encoder of your own."""

import torch
from torch_geometric.datasets import FakeDataset
from torch_geometric.nn import GraphSAGE

from engage_ops.train import Trainer

torch.manual_seed(0)
graphs = FakeDataset(num_graphs=200, avg_num_nodes=20, avg_degree=4, num_channels=16, num_classes=0)
encoder = GraphSAGE(graphs.num_features, hidden_channels=32, num_layers=2)

trainer = Trainer(graphs, encoder=encoder, epochs=10).fit()
print("embeddings:", list(trainer.embed().shape))
print(f"loss: {trainer.history[0]['loss']:.2f} -> {trainer.history[-1]['loss']:.2f}")
