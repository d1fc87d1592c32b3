"""A run's graphs, coloured by its guide, beside their two views."""

from collections.abc import Sequence

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch_geometric.utils import subgraph

import engage_ops
from engage_ops.explain.drawing.molecule import Molecule
from engage_ops.explain.drawing.network import Network
from engage_ops.explain.drawing.panel import colour_scale, panel
from engage_ops.explain.drawing.subjects import check_items, nearest
from engage_ops.explain.pictures import entitle, feature_labels
from engage_ops.explain.reach import reach
from engage_ops.model_arguments import named_arguments
from engage_ops.train import Trainer
from engage_ops.train.seeding import seeded
from engage_ops.train.views.draw import draw_views


def draw_run(
    trainer: Trainer,
    items: Sequence[int],
    names: Sequence[str] = (),
    seed: int = 0,
    smiles: Sequence[str] | None = None,
    titles: Sequence[str] | None = None,
) -> Figure:
    """A row for each chosen graph, or for the surroundings of each chosen node.

    Colours are the scores of the run's guide (SAM's if its views are random). The other arguments are
    those of `draw_explanation`.
    """
    graph, kind = trainer.graph, trainer.level
    check_items(items, graph.num_items, kind)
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
    features = [view.dense_x() for view in views]
    for number, row in enumerate(figure.subplots(len(items), 3, squeeze=False)):
        item = items[number]
        shown = graph.batch == item if smiles else _nodes_to_show(trainer, item)
        edges, _, chosen = subgraph(shown, graph.edge_index, relabel_nodes=True, return_edge_mask=True)
        x, scale = graph.x[shown], colour_scale(scores[shown])
        colours = scale.to_rgba(scores[shown].cpu().numpy())
        labels = feature_labels(x, names) if names else ()
        centres = [int(shown[:item].sum())] if kind == "node" else []
        drawing = Molecule(smiles[item], edges, len(x)) if smiles else Network(edges, len(x), labels, centres)
        drawing.draw(row[0], panel(colours, edges, torch.zeros(edges.size(1))))
        entitle(row[0], titles[number] if titles else f"{kind} {item}")
        for side, (view, masked) in enumerate(zip(views, features, strict=True), start=1):
            kept = (_count(masked[shown]) / _count(x)).nan_to_num(1.0)
            if view.kept_nodes is not None:
                kept = kept * view.kept_nodes[shown]
            faded = 1 - kept.clamp(max=1).cpu().numpy()[:, None] * (1 - colours)
            drawing.draw(row[side], panel(faded, edges, torch.where(view.edge_values()[chosen] > 0, 0, -1)))
            entitle(row[side], f"view {side}")
        figure.colorbar(scale, ax=row, label=f"importance ({guide})", shrink=0.8)
    figure.supxlabel(
        "Dotted edges are dropped. A node fades to white as its features are masked.", fontsize=10
    )
    return figure


def _count(x: Tensor) -> Tensor:
    return x.reshape(len(x), -1).count_nonzero(dim=1)


def _nodes_to_show(trainer: Trainer, item: int) -> Tensor:
    """The whole graph, or all that reaches the node; if that is too much, what is nearest its start."""
    graph = trainer.graph
    if graph.ptr is not None:
        return nearest(graph.batch == item, int(graph.ptr[item]), graph.edge_index)
    on_device = graph.to(trainer.device)
    extras = {name: getattr(on_device, name, None) for name in named_arguments(trainer.encoder)}
    near = reach(trainer.encoder, torch.tensor([item]), on_device.x, on_device.edge_index, extras)
    return nearest(near.to(graph.x.device), item, graph.edge_index)
