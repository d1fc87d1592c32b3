"""What is drawn in one panel, and its colours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from torch import Tensor

# Without the ends: white means masked, and labels must stay readable.
COLOURS = ListedColormap(colormaps["YlOrRd"](np.linspace(0.12, 0.82, 256)))
SIGNED_COLOURS = ListedColormap(colormaps["RdBu_r"](np.linspace(0.15, 0.85, 257)))


@dataclass(frozen=True)
class Panel:
    colours: np.ndarray  # [nodes, 3]
    weights: dict[tuple[int, int], float]  # of each undirected edge, from 0 to 1; below 0 if it was dropped


def colour_scale(values: Tensor, signed: bool = False) -> ScalarMappable:
    """A scale for these values alone: a few nodes of a data set often score far above all the others."""
    largest = max(values.abs().tolist(), default=0) or 1
    if signed:
        return ScalarMappable(Normalize(-largest, largest), SIGNED_COLOURS)
    return ScalarMappable(Normalize(0, largest), COLOURS)


def panel(colours: np.ndarray, edge_index: Tensor, weights: Tensor) -> Panel:
    """Of an edge's two directions, the larger weight counts."""
    pairs: dict[tuple[int, int], float] = {}
    for weight, (source, target) in sorted(zip(weights.tolist(), edge_index.T.tolist(), strict=True)):
        if source != target:
            pairs[min(source, target), max(source, target)] = weight
    return Panel(colours[:, :3], pairs)


def line_style(weight: float) -> dict[str, Any]:
    if weight < 0:
        return {"linestyle": ":", "linewidth": 1.0, "color": "0.6"}
    return {"linestyle": "-", "linewidth": 1.2 + 2 * weight, "color": str(0.35 * (1 - weight))}
