"""The guided SimCLR step as a careful PyTorch user would write it, without this package.

PyG layers, TF32, fused Adam, search and masks on the device, and the dense loss.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, GINConv, global_add_pool, global_mean_pool

from engage_ops.train import Settings


class BaselineStep(nn.Module):
    def __init__(self, data: Data, settings: Settings, device: torch.device) -> None:
        super().__init__()
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        self.data, self.settings, self.device = data.to(device), settings, device
        self.x = torch.ones(data.num_nodes, 1, device=device) if data.x is None else self.data.x
        self.graphs = data.num_graphs if isinstance(data, Batch) else 0
        self.convs, self.norms = nn.ModuleList(), nn.ModuleList()
        for inputs, width in pairwise((self.x.size(1), *settings.widths)):
            if self.graphs:
                mlp = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
                self.convs.append(GINConv(mlp))
            else:
                self.convs.append(GCNConv(inputs, width))
            self.norms.append(nn.BatchNorm1d(width) if self.graphs else nn.Identity())
        width, hidden = sum(settings.widths) if self.graphs else settings.widths[-1], settings.head_width
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.ELU(), nn.Linear(hidden, hidden))
        self.optimizer = torch.optim.Adam(
            self.to(device).parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
        )

    def forward(self) -> None:
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, self.settings.precision == "bfloat16"):
            scores = self.scores()
            edges = self.data.edge_index
            edge_scores = (scores[edges[0]] + scores[edges[1]]) / 2
            edge_masks = masks(edge_scores, edge_scores.shape, self.settings.lambda_e)
            feature_masks = masks(scores[:, None], self.x.shape, self.settings.lambda_f)
            views = zip(feature_masks, edge_masks, strict=True)
            loss = self.loss(*(self.project(self.x * features, edges[:, kept]) for features, kept in views))
        loss.backward()
        self.optimizer.step()

    def encode(self, x: Tensor, edge_index: Tensor) -> list[Tensor]:
        layers = []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, edge_index).relu())
            layers.append(x)
        return layers

    def project(self, x: Tensor, edge_index: Tensor) -> Tensor:
        layers = self.encode(x, edge_index)
        if not self.graphs:
            return self.head(layers[-1])
        return self.head(torch.cat([global_add_pool(h, self.data.batch, self.graphs) for h in layers], dim=1))

    @torch.no_grad()
    def scores(self) -> Tensor:
        z = self.encode(self.x, self.data.edge_index)[-1]
        items = global_mean_pool(z, self.data.batch, self.graphs) if self.graphs else z
        distances = torch.addmm(items.square().sum(1), items, items.T, alpha=-2)
        nearest = distances.topk(self.settings.k + 1, largest=False).indices
        weights = F.normalize(items[nearest].sum(1))
        raw = (z * (weights[self.data.batch] if self.graphs else weights)).sum(1).relu().float()
        lowest, highest = raw.aminmax()
        return (raw - lowest) / (highest - lowest)

    def loss(self, z1: Tensor, z2: Tensor) -> Tensor:
        z = F.normalize(torch.cat([z1, z2]))
        logits = (z / self.settings.temperature) @ z.T
        partners = torch.arange(len(z), device=z.device).roll(len(z1))
        return F.cross_entropy(logits.fill_diagonal_(-torch.inf), partners)


def masks(scores: Tensor, shape: torch.Size, strictness: float) -> tuple[Tensor, Tensor]:
    protected = scores > scores.mean() + strictness * scores.std()
    drawn = torch.rand(shape, device=scores.device) < scores
    return protected | drawn, protected | ~drawn
