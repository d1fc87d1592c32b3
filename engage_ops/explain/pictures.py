"""Pictures of any explanation, of generated graphs, and of sparsity over training."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.explain import Explanation
from torch_geometric.explain.config import ModelTaskLevel
from torch_geometric.utils import subgraph

from engage_ops.explain.algorithm import chosen_items
from engage_ops.explain.drawing.molecule import Molecule
from engage_ops.explain.drawing.network import Network
from engage_ops.explain.drawing.panel import colour_scale, panel
from engage_ops.explain.drawing.sentence import Sentence
from engage_ops.explain.reach import distances
from engage_ops.explain.scores import node_importance

# Beyond this a drawing is a blot, and its layout slow.
MAX_NODES = 300
MAX_PANELS, COLUMNS = 60, 3


def draw_explanation(
    explanation: Explanation,
    items: Sequence[int] | None = None,
    *,
    titles: Sequence[str] | None = None,
    names: Sequence[str] = (),
    smiles: Sequence[str] | None = None,
    words: Sequence[Sequence[str]] | None = None,
) -> Figure:
    """A panel for each explained graph or node, from any PyG explainer.

    Nodes are coloured by the explanation's signed ``contribution`` if it has one, else by their masks.
    Edges are heavier for a larger mask.

    Args:
        items: The graphs or nodes to draw. The default is those that were explained.
        titles: One for each panel.
        names: One for each feature. A node is labelled by its largest.
        smiles: One for each graph of the explanation. RDKit then draws the molecules.
        words: For each graph of the explanation, the word of each node. They are then drawn as sentences.
    """
    edge_index, signed = explanation.edge_index.cpu(), "contribution" in explanation
    values = (explanation.contribution if signed else node_importance(explanation)).detach().float().cpu()
    weights = explanation.get("edge_mask", torch.zeros(edge_index.size(1))).detach().abs().cpu()
    batch = explanation.get("batch", torch.zeros(len(values), dtype=torch.long)).cpu()
    for name, given in (("smiles", smiles), ("words", words)):
        if given is not None and (isinstance(given, str) or len(given) != batch.max() + 1):
            raise ValueError(f"{name} must be a list with an entry for each of {batch.max() + 1} graphs")
    kind, items = _panels(explanation, items, batch)
    if titles is not None and len(titles) != len(items):
        raise ValueError(f"there must be a title for each of {len(items)} panels, got {len(titles)}")

    sentences = [Sentence(each) for each in words or ()]
    if sentences:
        width = max(sentences[item if kind == "graph" else int(batch[item])].inches for item in items)
        figure = Figure(figsize=(width + 1.2, 1.7 * len(items)), layout="constrained")
        grid = list(figure.subplots(len(items), squeeze=False).flat)
    else:
        figure, grid = _grid(len(items))
    for number, (axes, item) in enumerate(zip(grid, items, strict=True)):
        graph = item if kind == "graph" else int(batch[item])
        shown = batch == graph
        if smiles is None and words is None:
            near = _surroundings(explanation, item, values) if kind == "node" else shown
            # Of a large graph, the surroundings of its most important node.
            start = item if kind == "node" else int(values.abs().where(shown, -1).argmax())
            shown = nearest(near & shown, start, edge_index)
        edges, chosen = subgraph(shown, edge_index, weights, relabel_nodes=True)
        nodes, scale = int(shown.sum()), colour_scale(values[shown], signed)
        drawing: Sentence | Molecule | Network
        if sentences:
            drawing = sentences[graph]
            if len(drawing.words) != nodes:
                raise ValueError(f"graph {graph} has {nodes} nodes, but {len(drawing.words)} words")
            axes.set_xlim(0, width)
        elif smiles is not None:
            drawing = Molecule(smiles[graph], edges, nodes)
        else:
            labels = feature_labels(explanation.x.cpu()[shown], names) if names else ()
            drawing = Network(edges, nodes, labels, [int(shown[:item].sum())] if kind == "node" else [])
        largest = max(chosen.tolist(), default=0) or 1
        drawing.draw(axes, panel(scale.to_rgba(values[shown].numpy()), edges, chosen / largest))
        entitle(axes, f"{kind} {item}" if titles is None else titles[number])
        figure.colorbar(
            scale, ax=axes, label="contribution" if signed else "importance", shrink=0.8, pad=0.02
        )
    return figure


def draw_graphs(graphs: Sequence[Data], names: Sequence[str] = (), titles: Sequence[str] = ()) -> Figure:
    """XGNN's graphs, each under its title or its probability. ``names`` has one for each type of node."""
    figure, grid = _grid(len(graphs), inches=(3.0, 2.0))
    titles = titles or [f"probability {graph.probability:.3f}" for graph in graphs]
    for axes, graph, title in zip(grid, graphs, titles, strict=True):
        types, edges = graph.node_type.tolist(), graph.edge_index.cpu()
        colours = colormaps["Set3"](np.array(types) % 12)
        labels = [names[kind] if names else str(kind) for kind in types]
        Network(edges, len(types), labels).draw(axes, panel(colours, edges, torch.zeros(edges.size(1))))
        entitle(axes, title)
    return figure


def draw_sparsity(curves: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """The paper's Fig. 4: a panel for each data set, with each named run's sparsity per epoch."""
    figure = Figure(figsize=(0.4 + 3.3 * len(curves), 3), layout="constrained")
    for axes, (dataset, runs) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        for label, values in runs.items():
            axes.plot(range(len(values)), values, label=label)
        axes.set_title(dataset, parse_math=False)
        axes.set_xlabel("epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].set_ylabel("sparsity")
    figure.axes[0].legend()
    return figure


def save(figure: Figure, path: str | Path) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def check_items(items: Sequence[int], count: int, kind: str) -> None:
    if not 0 < len(items) <= MAX_PANELS:
        raise ValueError(f"a picture shows 1 to {MAX_PANELS} {kind}s, got {len(items)}: choose some")
    if wrong := [item for item in items if not 0 <= item < count]:
        raise ValueError(f"there is no {kind} {wrong[0]}: the data has {kind}s 0 to {count - 1}")


def nearest(marks: Tensor, start: int, edge_index: Tensor) -> Tensor:
    """The marked nodes; if they are too many to see, those nearest to `start`."""
    if marks.sum() <= MAX_NODES:
        return marks
    order = distances(torch.tensor([start]), edge_index, len(marks)).argsort(stable=True)
    return torch.zeros_like(marks).index_fill_(0, order[marks[order]][:MAX_NODES], True)


def feature_labels(x: Tensor, names: Sequence[str]) -> list[str]:
    """Each node's largest feature. A single column of integers numbers the names itself."""
    x = x.reshape(len(x), -1)
    if x.size(1) == 1 and not x.is_floating_point() and 0 <= x.min() <= x.max() < len(names):
        return [names[number] for number in x[:, 0].tolist()]
    if len(names) != x.size(1):
        raise ValueError(f"there must be a name for each of the {x.size(1)} features, got {len(names)}")
    return [names[feature] for feature in x.argmax(dim=1).tolist()]


def entitle(axes: Axes, title: str) -> None:
    axes.set_title(title, parse_math=False, size=11)
    axes.set_axis_off()


def _grid(panels: int, inches: tuple[float, float] = (4.2, 3.1)) -> tuple[Figure, list[Axes]]:
    if panels == 0:
        raise ValueError("there is nothing to draw")
    rows, columns = math.ceil(panels / COLUMNS), min(panels, COLUMNS)
    figure = Figure(figsize=(inches[0] * columns, inches[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]


def _panels(explanation: Explanation, items: Sequence[int] | None, batch: Tensor) -> tuple[str, list[int]]:
    """Whether the panels are of nodes or of graphs, and of which."""
    config, index = getattr(explanation, "_model_config", None), explanation.get("index")
    level = ModelTaskLevel.graph if config is None else config.task_level
    if level == ModelTaskLevel.node and (items is not None or index is not None):
        kind, count = "node", len(batch)
    else:
        kind, count, index = "graph", int(batch.max()) + 1, index if level == ModelTaskLevel.graph else None
    chosen = chosen_items(index, count, batch.device).tolist() if items is None else list(map(int, items))
    check_items(chosen, count, kind)
    return kind, chosen


def _surroundings(explanation: Explanation, node: int, values: Tensor) -> Tensor:
    """The node's reach; from other explainers, as far as the mask goes; for a mask of all nodes, two hops."""
    hops = distances(torch.tensor([node]), explanation.edge_index.cpu(), len(values))
    index = explanation.get("index")
    if index is None or len(chosen_items(index, len(values), values.device)) > 1:
        return hops <= 2
    if "reach" in explanation:
        return explanation.reach.cpu() | (hops == 0)
    return hops <= max(hops[(values != 0) & hops.isfinite()].tolist(), default=1)
