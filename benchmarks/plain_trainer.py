"""Guided SimCLR training as a careful PyTorch user would write it, without this package.

PyG's layers and loader, TF32, fused Adam, and the search, masks and dense loss of peers.py on the device.
With `compiled`, the draws, the encoder with its loss, and the scoring pass go through `torch.compile`. Edges
are filtered between them, so that none has a graph break, and the sizes that vary are marked as dynamic.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, GINConv, SimpleConv, global_add_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import degree, one_hot

from benchmarks import peers
from engage_ops.train import Settings

ACTIVATIONS = {"relu": nn.ReLU, "prelu": nn.PReLU, "elu": nn.ELU}


class View(NamedTuple):
    x: Tensor
    edges: tuple[Tensor, ...]  # edge_index, and GCN's weights


class Hops(nn.Module):
    """PyG's `SGConv`, on weights that are normalised already."""

    def __init__(self, inputs: int, width: int, hops: int) -> None:
        super().__init__()
        self.spread, self.lin, self.hops = SimpleConv(), nn.Linear(inputs, width), hops

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        for _ in range(self.hops):
            x = self.spread(x, edge_index, edge_weight)
        return self.lin(x)


class PlainTrainer(nn.Module):
    """GIN on a set of graphs, and GCN on a single one."""

    def __init__(
        self, graphs: Sequence[Data], settings: Settings, device: torch.device, compiled: bool = False
    ) -> None:
        super().__init__()
        ours = settings.encoder, settings.objective, settings.guide
        if ours != ("gin" if len(graphs) > 1 else "gcn", "simclr", "sam"):
            raise ValueError(f"the plain trainer would not do the same work as ours with {ours}")
        self.settings, self.device, self.compiled = settings, device, compiled
        self.graphs = [_with_features(graph, settings.max_degree) for graph in graphs]
        self.data, self.graph_level = Batch.from_data_list(self.graphs).to(device), len(graphs) > 1
        self.mini_batches = 0 < settings.batch_size < len(graphs) and self.graph_level
        self.scores: Tensor | None = None
        self.convs, self.after = nn.ModuleList(), nn.ModuleList()
        for inputs, width in pairwise((self.data.num_features, *settings.widths)):
            if self.graph_level:
                mlp = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
                conv, after = GINConv(mlp), nn.Sequential(nn.ReLU(), nn.BatchNorm1d(width))
            else:
                hops, after = settings.hops, ACTIVATIONS[settings.activation]()
                conv = GCNConv(inputs, width, normalize=False) if hops == 1 else Hops(inputs, width, hops)
            self.convs.append(conv)
            self.after.append(after)
        width, hidden = sum(settings.widths) if self.graph_level else settings.widths[-1], settings.head_width
        self.head = nn.Sequential(nn.Linear(width, hidden), nn.ELU(), nn.Linear(hidden, hidden))
        self.optimizer = torch.optim.Adam(
            self.to(device).parameters(), settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        if compiled:
            self.draw, self.loss, self.last_layer = map(
                torch.compile, (self.draw, self.loss, self.last_layer)
            )

    def fit(self) -> "PlainTrainer":
        for epoch in range(self.settings.epochs):
            self.epoch(epoch)
        return self

    @peers.tf32()
    def epoch(self, number: int) -> Tensor:
        """Gives the last step's loss."""
        settings, data = self.settings, self.data
        since_warmup = number - round(settings.warmup * settings.epochs)
        if since_warmup >= 0 and since_warmup % settings.refresh == 0:
            self.scores = self.score()
        if not self.mini_batches:
            size = 0 if self.graph_level else settings.batch_size
            anchors = torch.randperm(data.num_nodes, device=self.device)[:size] if size else None
            return self.step(data, self.scores, anchors)
        scores = None if self.scores is None else self.scores.split(data.ptr.diff().tolist())
        for chosen in DataLoader(range(len(self.graphs)), settings.batch_size, shuffle=True):
            batch = Batch.from_data_list([self.graphs[i] for i in chosen.tolist()]).to(self.device)
            loss = self.step(batch, scores and torch.cat([scores[i] for i in chosen.tolist()]), None)
        return loss

    def step(self, data: Batch, scores: Tensor | None, anchors: Tensor | None) -> Tensor:
        self.optimizer.zero_grad()
        sizes = data.ptr.diff()
        if self.mini_batches:
            self.mark_varying(data.x, data.edge_index, data.batch, sizes, scores)
        masks, features = self.draw(data.x, data.edge_index, scores)
        views = [self.view(x, data.edge_index[:, kept]) for x, kept in zip(features, masks, strict=True)]
        self.mark_varying(*views[0].edges, *views[1].edges, *(features if self.mini_batches else ()))
        with self.autocast():
            loss = self.loss(views, data.batch, sizes, anchors)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def mark_varying(self, *tensors: Tensor | None) -> None:
        """Their count of nodes, edges or graphs differs from step to step."""
        for tensor in tensors if self.compiled else ():
            if tensor is not None:
                is_edge_index = tensor.dim() == 2 and not tensor.is_floating_point()
                torch._dynamo.maybe_mark_dynamic(tensor, int(is_edge_index))

    def draw(self, x: Tensor, edge_index: Tensor, scores: Tensor | None) -> tuple[peers.Pair, peers.Pair]:
        settings = self.settings
        if scores is None:
            return peers.random_views(x, edge_index, settings.edge_drop, settings.feature_drop)
        masks = peers.guided_edge_mask(scores, edge_index, settings.lambda_e)
        return masks, peers.guided_features(scores, x, settings.lambda_f)

    def view(self, x: Tensor, edge_index: Tensor) -> View:
        return View(x, (edge_index,) if self.graph_level else gcn_norm(edge_index, num_nodes=len(x)))

    def loss(self, views: list[View], batch: Tensor, sizes: Tensor, anchors: Tensor | None) -> Tensor:
        rows = [self.rows(view, batch, sizes) for view in views]
        z1, z2 = (self.head(z if anchors is None else z[anchors]) for z in rows)
        return peers.info_nce(z1, z2, self.settings.temperature)

    def layers(self, view: View) -> list[Tensor]:
        layers = [view.x]
        for conv, after in zip(self.convs, self.after, strict=True):
            layers.append(after(conv(layers[-1], *view.edges)))
        return layers[1:]

    def last_layer(self, view: View) -> Tensor:
        return self.layers(view)[-1].float()

    def rows(self, view: View, batch: Tensor, sizes: Tensor) -> Tensor:
        """One for each node, or for each graph."""
        layers, readout = self.layers(view), self.settings.readout
        if not self.graph_level:
            return layers[-1]
        sums = torch.cat([global_add_pool(layer, batch, sizes.size(0)) for layer in layers], dim=1)
        if readout in ("sum", "asinh"):
            return sums if readout == "sum" else sums.asinh()
        means = sums / sizes[:, None]
        return means if readout == "mean" else means + sizes[:, None].log() / 4

    @torch.no_grad()
    def score(self) -> Tensor:
        data, k = self.data, self.settings.k
        with self.autocast():
            z = self.last_layer(self.view(data.x, data.edge_index))
            if not self.graph_level:
                return peers.sam_scores(z, peers.knn(z, k))
            neighbors = peers.knn(peers.segment_mean(z, data.batch, data.num_graphs), k)
            return peers.graph_sam_scores(z, neighbors, data.batch)

    @peers.tf32()
    @torch.no_grad()
    def embed(self) -> Tensor:
        data = self.data
        return self.rows(self.view(data.x, data.edge_index), data.batch, data.ptr.diff()).cpu()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.settings.precision == "bfloat16")


def _with_features(graph: Data, max_degree: int) -> Data:
    """Only what training needs, so that no batch collates labels. Degrees stand in for absent features."""
    edge_index, x = graph.edge_index.long(), graph.x
    if x is None:
        x = one_hot(degree(edge_index[1], graph.num_nodes, torch.long).clamp(max=max_degree), max_degree + 1)
    return Data(x.float(), edge_index)
