"""Any graph, as discs and lines."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from torch import Tensor

from engage_ops.explain.drawing.panel import Panel, line_style


class Network:
    """One layout, which several panels can share. The nodes in `centres` are larger."""

    def __init__(
        self, edge_index: Tensor, nodes: int, labels: Sequence[str] = (), centres: Sequence[int] = ()
    ) -> None:
        graph = nx.empty_graph(nodes)
        graph.add_edges_from(edge_index.T.tolist())
        layout = _layout(graph)
        self.positions = np.array([layout[node] for node in range(nodes)]).reshape(nodes, 2)
        self.labels = labels
        self.shrink = min(1.0, 27 / max(nodes, 1)) ** 0.5  # of discs and lines, so that many fit
        self.sizes = np.full(nodes, 260 * self.shrink**2)
        self.sizes[list(centres)] *= 2.5

    def draw(self, axes: Axes, panel: Panel) -> None:
        for dropped in (True, False):
            if edges := {pair: w for pair, w in panel.weights.items() if (w < 0) == dropped}:
                styles = [line_style(weight) for weight in edges.values()]
                by_name = {name: [style[name] for style in styles] for name in styles[0]}
                by_name["linewidth"] = np.multiply(by_name["linewidth"], self.shrink).tolist()
                axes.add_collection(LineCollection(list(self.positions[list(edges)]), zorder=1, **by_name))
        x, y = self.positions.T
        axes.scatter(x, y, s=self.sizes, c=panel.colours, edgecolors="0.35", zorder=2, clip_on=False)
        for (across, up), label in zip(self.positions, self.labels, strict=False):
            axes.text(across, up, label, size=8, ha="center", va="center_baseline", parse_math=False)
        axes.margins(0.08)
        axes.set_aspect("equal", "datalim")


def _layout(graph: nx.Graph) -> dict[int, np.ndarray]:
    if len(graph) < 3 or not nx.is_connected(graph):
        return nx.spring_layout(graph, seed=0)
    # Starting from classical scaling leaves rings untwisted. The jitter parts nodes that are alike.
    centring = np.eye(len(graph)) - 1 / len(graph)
    values, vectors = np.linalg.eigh(centring @ nx.floyd_warshall_numpy(graph) ** 2 @ centring / -2)
    start = vectors[:, [-1, -2]] * np.abs(values[[-1, -2]]) ** 0.5  # the long side lies across
    start += np.random.default_rng(0).normal(scale=0.05, size=start.shape)
    return nx.kamada_kawai_layout(graph, pos=dict(enumerate(start)))
