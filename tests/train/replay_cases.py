"""Every kind of step that a GPU replays."""

from itertools import product

import torch
from train_samples import SMALL, communities, molecules

from engage_ops.train import Trainer


def with_edge_values(graphs):
    rng = torch.Generator().manual_seed(0)
    for graph in graphs:
        graph.edge_weight = torch.rand(graph.num_edges, generator=rng) + 0.5
        graph.edge_attr = torch.rand(graph.num_edges, 3, generator=rng)
    return graphs


LAYOUTS = {
    "whole": ([communities(60)], {"batch_size": 20}),
    "all-nodes": (with_edge_values([communities(60)]), {"batch_size": 0}),
    "sampled": (with_edge_values([communities(61)]), {"fanout": (3, 2), "batch_size": 16}),
    "batches": (with_edge_values(molecules(26)), {"batch_size": 7}),  # of two sizes
    "all-graphs": (molecules(12), {"batch_size": 0}),
}
METHODS = ["GRACE", "GCA", "DGI", "MVGRL", "BGRL", "CCA-SSG", "LaGraph"]
VARIANTS = {
    **{name: {"encoder": name} for name in ("gcn", "gin", "gine")},
    "gat": {"encoder": "gat", "heads": 2},
    **{method: {"method": method} for method in METHODS},
    **{f"guided-{name}": {"objective": name} for name in ("simsiam", "jse", "bgrl", "cca-ssg", "lagraph")},
    "per-graph": {"per_graph": True, "undirected": False},
    "half-masked": {"view2": "hide-nodes"},
    "recompute": {"recompute": True},
    "bfloat16": {"precision": "bfloat16"},
}
CASES = {
    f"{variant}-{layout}": (
        LAYOUTS[layout][0],
        {"encoder": "gcn" if len(LAYOUTS[layout][0]) == 1 else "gin"}
        | LAYOUTS[layout][1]
        | VARIANTS[variant],
    )
    for variant, layout in product(VARIANTS, LAYOUTS)
    if not (layout == "sampled" and variant in ("GCA", "MVGRL"))
    and not (variant == "gine" and layout in ("whole", "all-graphs"))
}


def trained(case, **changes):
    """Three epochs of warm-up, and five guided ones with three sets of scores."""
    data, options = CASES[case]
    options = SMALL | {"epochs": 8, "warmup": 0.4, "lambda_e": 0.5, "lambda_f": 0.5} | options | changes
    return Trainer(data, **options).fit(progress=False)


def losses(trainer):
    return [epoch["loss"] for epoch in trainer.history]
