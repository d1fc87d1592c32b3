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
from torch_geometric.utils import subgraph

from engage_ops.explain.drawing.molecule import Molecule
from engage_ops.explain.drawing.network import Network
from engage_ops.explain.drawing.panel import colour_scale, panel
from engage_ops.explain.drawing.sentence import Sentence
from engage_ops.explain.drawing.subjects import check_count, subjects_of

COLUMNS, DPI = 3, 110


def draw_explanation(
    explanation: Explanation | Sequence[Explanation],
    items: Sequence[int] | None = None,
    *,
    titles: Sequence[str] | None = None,
    names: Sequence[str] = (),
    smiles: Sequence[str] | None = None,
    words: Sequence[Sequence[str]] | None = None,
) -> Figure:
    """A panel for each explained graph or node, from any PyG explainer, or from several explanations.

    Nodes are coloured by the explanation's signed ``contribution`` if it has one, else by their masks.
    Edges are heavier for a larger mask.

    Args:
        items: The graphs or nodes to draw. The default is those that were explained.
        titles: One for each panel.
        names: One for each feature. A node is labelled by its largest.
        smiles: One for each graph of the explanation, or of all in turn. RDKit then draws the molecules.
        words: Likewise for each graph, the word of each node. They are then drawn as sentences.
    """
    explanations = [explanation] if isinstance(explanation, Explanation) else explanation
    subjects, places, graphs = [], [], 0
    for each in explanations:
        found = subjects_of(each, items)
        subjects += found
        places += [graphs + subject.graph for subject in found]
        graphs += found[0].graphs
    check_count(len(subjects))
    if titles is not None and len(titles) != len(subjects):
        raise ValueError(f"there must be a title for each of {len(subjects)} panels, got {len(titles)}")
    for name, given in (("smiles", smiles), ("words", words)):
        if given is not None and (isinstance(given, str) or len(given) != graphs):
            raise ValueError(f"{name} must be a list with an entry for each of {graphs} graphs")

    if words is None:
        figure, grid = _grid(len(subjects))
    else:
        width = max(Sentence(words[place]).inches for place in places)
        figure = Figure(figsize=(width + 1.2, 1.7 * len(subjects)), layout="constrained")
        grid = list(figure.subplots(len(subjects), squeeze=False, subplot_kw={"xlim": (0, width)}).flat)
    for number, (axes, subject) in enumerate(zip(grid, subjects, strict=True)):
        shown = subject.surroundings() if smiles is None and words is None else subject.whole_graph()
        edges, weights = subgraph(shown, subject.edge_index, subject.weights, relabel_nodes=True)
        values = subject.values[shown]
        drawing: Sentence | Molecule | Network
        if words is not None:
            drawing = Sentence(words[places[number]])
            if len(drawing.words) != len(values):
                raise ValueError(
                    f"graph {subject.graph} has {len(values)} nodes, but {len(drawing.words)} words"
                )
        elif smiles is not None:
            drawing = Molecule(smiles[places[number]], edges, len(values))
        else:
            labels = feature_labels(subject.explanation.x.cpu()[shown], names) if names else ()
            centres = [int(shown[: subject.item].sum())] if subject.kind == "node" else []
            drawing = Network(edges, len(values), labels, centres)
        scale, heaviest = colour_scale(values, subject.signed), max(weights.tolist(), default=0) or 1
        drawing.draw(axes, panel(scale.to_rgba(values.numpy()), edges, weights / heaviest))
        entitle(axes, f"{subject.kind} {subject.item}" if titles is None else titles[number])
        label = "contribution" if subject.signed else "importance"
        figure.colorbar(scale, ax=axes, label=label, shrink=0.8, pad=0.02)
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
    figure.savefig(path, dpi=DPI)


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
    check_count(panels)
    rows, columns = math.ceil(panels / COLUMNS), min(panels, COLUMNS)
    figure = Figure(figsize=(inches[0] * columns, inches[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
