"""Guided SimCLR training as a careful PyTorch user would write it, without this package.

PyG's layers and loader, TF32, fused Adam, and the search, masks and dense loss of peers.py on the device.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, GINConv, SGConv, global_add_pool

from benchmarks import peers
from engage_ops.train import Settings


class PlainTrainer(nn.Module):
    def __init__(self, graphs: Sequence[Data], settings: Settings, device: torch.device) -> None:
        super().__init__()
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        self.graphs, self.settings, self.device = graphs, settings, device
        self.data, self.graph_level = self.prepared(Batch.from_data_list(list(graphs))), len(graphs) > 1
        self.convs, self.norms = nn.ModuleList(), nn.ModuleList()
        for inputs, width in pairwise((self.data.num_features, *settings.widths)):
            if self.graph_level:
                mlp = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
                self.convs.append(GINConv(mlp))
            else:
                hops = settings.hops
                self.convs.append(GCNConv(inputs, width) if hops == 1 else SGConv(inputs, width, hops))
            self.norms.append(nn.BatchNorm1d(width) if self.graph_level else nn.Identity())
        width, hidden = sum(settings.widths) if self.graph_level else settings.widths[-1], settings.head_width
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.ELU(), nn.Linear(hidden, hidden))
        self.optimizer = torch.optim.Adam(
            self.to(device).parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
        )

    def prepared(self, batch: Batch) -> Batch:
        batch.x = torch.ones(batch.num_nodes, 1) if batch.x is None else batch.x.float()
        batch.edge_index = batch.edge_index.long()
        return batch.to(self.device)

    def fit(self) -> "PlainTrainer":
        for epoch in range(self.settings.epochs):
            self.epoch(epoch)
        return self

    def epoch(self, number: int) -> None:
        if number % self.settings.refresh == 0:
            self.scores = self.score()
        size, data = self.settings.batch_size, self.data
        if not self.graph_level:
            self.step(data, self.scores, torch.randperm(data.num_nodes)[:size] if size else slice(None))
        elif not 0 < size < len(self.graphs):
            self.step(data, self.scores, slice(None))
        else:
            scores = self.scores.split(data.ptr.diff().tolist())
            for chosen in DataLoader(range(len(self.graphs)), size, shuffle=True):
                batch = self.prepared(Batch.from_data_list([self.graphs[i] for i in chosen.tolist()]))
                self.step(batch, torch.cat([scores[i] for i in chosen.tolist()]), slice(None))

    def step(self, data: Batch, scores: Tensor, anchors: Tensor | slice) -> None:
        self.optimizer.zero_grad()
        masks = peers.guided_edge_mask(scores, data.edge_index, self.settings.lambda_e)
        features = peers.guided_features(scores, data.x, self.settings.lambda_f)
        with self.autocast():
            z1, z2 = (
                self.head(self.pooled(x, data.edge_index[:, kept], data)[anchors])
                for x, kept in zip(features, masks, strict=True)
            )
            loss = peers.info_nce(z1, z2, self.settings.temperature)
        loss.backward()
        self.optimizer.step()

    def layers(self, x: Tensor, edge_index: Tensor) -> list[Tensor]:
        layers = []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, edge_index).relu())
            layers.append(x)
        return layers

    def pooled(self, x: Tensor, edge_index: Tensor, data: Batch) -> Tensor:
        layers = self.layers(x, edge_index)
        if not self.graph_level:
            return layers[-1]
        return torch.cat([global_add_pool(layer, data.batch, data.num_graphs) for layer in layers], dim=1)

    @torch.no_grad()
    def score(self) -> Tensor:
        data, k = self.data, self.settings.k
        with self.autocast():
            z = self.layers(data.x, data.edge_index)[-1].float()
            if not self.graph_level:
                return peers.sam_scores(z, peers.knn(z, k))
            neighbors = peers.knn(peers.segment_mean(z, data.batch, data.num_graphs), k)
            return peers.graph_sam_scores(z, neighbors, data.batch)

    @torch.no_grad()
    def embed(self) -> Tensor:
        return self.pooled(self.data.x, self.data.edge_index, self.data).cpu()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.settings.precision == "bfloat16")
