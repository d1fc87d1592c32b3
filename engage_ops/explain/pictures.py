"""Graphs coloured by importance beside their two views, and sparsity over training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor
from torch_geometric.utils import subgraph

import engage_ops
from engage_ops.explain.reach import distances, reach
from engage_ops.model_arguments import accepted
from engage_ops.train import Trainer
from engage_ops.train.seeding import seeded
from engage_ops.train.views.draw import draw_views

# Without the ends: white means masked, and labels must stay readable.
COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.12, 0.82, 256)))
# Beyond this a drawing is a blot, and its layout slow.
MAX_NODES = 300


def draw_explanations(
    trainer: Trainer, items: Sequence[int], names: Sequence[str] = (), seed: int = 0
) -> Figure:
    """A row for each chosen graph, or for the surroundings of each chosen node.

    Colours are the scores of the run's guide (SAM's if its views are random). ``names`` label the
    nodes by their largest feature.
    """
    graph, kind = trainer.graph, trainer.level
    if wrong := [item for item in items if not 0 <= item < graph.num_items]:
        raise ValueError(f"there is no {kind} {wrong[0]}: the data has {kind}s 0 to {graph.num_items - 1}")
    if names and len(names) != graph.x.size(1):
        raise ValueError(f"there must be a name for each of the {graph.x.size(1)} features, got {len(names)}")
    if "diffusion" in (trainer.settings.view1, trainer.settings.view2):
        raise ValueError("this run has a diffusion view, whose added edges cannot be drawn on the graph")
    with seeded(graph.x.device, seed, "picture"):
        scores = trainer.current_scores()
        views = draw_views(graph, scores, trainer.settings)
    guide = trainer.settings.guide
    if scores is None:
        z, guide = trainer.node_embeddings().to(graph.x.device), "sam"
        scores = engage_ops.sam(z, trainer.settings.k, ptr=graph.ptr)

    figure = Figure(figsize=(10.5, 0.5 + 3 * len(items)), layout="constrained")
    grid = figure.subplots(len(items), 3, squeeze=False)
    features = [view.dense_x() for view in views]
    for row, item in zip(grid, items, strict=True):
        shown = _nodes_to_show(trainer, item)
        edges, _, chosen = subgraph(shown, graph.edge_index, relabel_nodes=True, return_edge_mask=True)
        x = graph.x[shown]
        labels = [names[feature] for feature in x.argmax(dim=1).tolist()] if names else []
        centre = int(shown[:item].sum()) if kind == "node" else None
        drawing = _Drawing(edges, scores[shown], labels, centre)
        drawing.draw(
            row[0], f"{kind} {item}", torch.ones_like(edges[0], dtype=torch.bool), x.new_ones(len(x))
        )
        for number, (view, masked) in enumerate(zip(views, features, strict=True), start=1):
            kept_share = (masked[shown].count_nonzero(dim=1) / x.count_nonzero(dim=1)).nan_to_num(1.0)
            if view.kept_nodes is not None:
                kept_share = kept_share * view.kept_nodes[shown]
            drawing.draw(row[number], f"view {number}", view.edge_values()[chosen] > 0, kept_share)
        figure.colorbar(drawing.scale, ax=row, label=f"importance ({guide})", shrink=0.8)
    figure.supxlabel(
        "Dotted edges are dropped. A node fades to white as its features are masked.", fontsize=10
    )
    return figure


def _nodes_to_show(trainer: Trainer, item: int) -> Tensor:
    """The whole graph, or all that reaches the node; if that is too much, what is nearest its start."""
    graph = trainer.graph
    if graph.ptr is None:
        start = graph.edge_index.new_tensor([item])
        extras = accepted(trainer.encoder, vars(graph))
        shown = reach(trainer.encoder, start, graph.x, graph.edge_index, extras)
    else:
        start, shown = graph.ptr[[item]], graph.batch == item
    nearest = distances(start, graph.edge_index, graph.num_nodes).argsort(stable=True)
    return torch.zeros_like(shown).index_fill_(0, nearest[shown[nearest]][:MAX_NODES], True)


def _layout(graph: nx.Graph) -> dict[int, np.ndarray]:
    if len(graph) < 3 or not nx.is_connected(graph):
        return nx.spring_layout(graph, seed=0)
    # Starting from classical scaling leaves rings untwisted. The jitter parts nodes that are alike.
    centring = np.eye(len(graph)) - 1 / len(graph)
    values, vectors = np.linalg.eigh(centring @ nx.floyd_warshall_numpy(graph) ** 2 @ centring / -2)
    start = vectors[:, -2:] * np.abs(values[-2:]) ** 0.5
    start += np.random.default_rng(0).normal(scale=0.05, size=start.shape)
    return nx.kamada_kawai_layout(graph, pos=dict(enumerate(start)))


class _Drawing:
    """One layout, shared by a graph and its views."""

    def __init__(self, edges: Tensor, scores: Tensor, labels: list[str], centre: int | None) -> None:
        self.edges, self.labels, self.centre = edges.cpu(), labels, centre
        # Its own scale: a few nodes of the data set often score far above all the others.
        self.scale = ScalarMappable(Normalize(0, scores.max().item() or 1), COLOURS)
        self.colours = torch.from_numpy(self.scale.to_rgba(scores.cpu().numpy())[:, :3])
        self.graph = nx.empty_graph(len(scores))
        self.graph.add_edges_from(self.edges.T.tolist())
        self.positions = _layout(self.graph)

    def draw(self, axes: Axes, title: str, kept_edges: Tensor, kept_features: Tensor) -> None:
        size = min(260, 7000 / len(self.graph))
        for marks, style in (
            (~kept_edges, {"style": ":", "edge_color": "0.65"}),
            (kept_edges, {"width": 1.4}),
        ):
            pairs = {tuple(sorted(pair)) for pair in self.edges[:, marks.cpu()].T.tolist()}
            nx.draw_networkx_edges(
                self.graph, self.positions, sorted(pairs), ax=axes, node_size=size, **style
            )
        share = kept_features.cpu()[:, None]
        nx.draw_networkx_nodes(
            self.graph,
            self.positions,
            ax=axes,
            node_size=[size * (2.5 if node == self.centre else 1) for node in self.graph],
            node_color=(share * self.colours + (1 - share)).clamp(0, 1).numpy(),
            edgecolors="0.35",
        )
        nx.draw_networkx_labels(
            self.graph, self.positions, dict(enumerate(self.labels)), ax=axes, font_size=8
        )
        axes.set_title(title)
        axes.set_axis_off()


def draw_sparsity(curves: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """The paper's Fig. 4: a panel for each data set, with each named run's sparsity per epoch."""
    figure = Figure(figsize=(0.4 + 3.3 * len(curves), 3), layout="constrained")
    for axes, (dataset, runs) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        for label, values in runs.items():
            axes.plot(range(len(values)), values, label=label)
        axes.set(title=dataset, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].set_ylabel("sparsity")
    figure.axes[0].legend()
    return figure


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
