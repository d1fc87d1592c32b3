"""A sentence in reading order, with its edges as arcs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Arc

from engage_ops.explain.drawing.panel import Panel, line_style

POINTS = 10
# A letter of a monospaced font is 0.6 of its size wide, and words are two letters apart.
LETTER_INCHES, GAP = 0.602 * POINTS / 72, 2


class Sentence:
    def __init__(self, words: Sequence[str]) -> None:
        lengths = np.array([len(word) + GAP for word in words])
        self.words, self.middles = words, (lengths.cumsum() - lengths / 2) * LETTER_INCHES
        self.inches = float(lengths.sum() * LETTER_INCHES)

    def draw(self, axes: Axes, panel: Panel) -> None:
        spans = {pair: self.middles[pair[1]] - self.middles[pair[0]] for pair in panel.weights}
        for pair, weight in panel.weights.items():
            height = (spans[pair] / max(spans.values())) ** 0.6
            middle = self.middles[list(pair)].mean()
            axes.add_patch(Arc((middle, 0), spans[pair], 2 * height, theta2=180, **line_style(weight)))
        for word, middle, colour in zip(self.words, self.middles, panel.colours, strict=True):
            box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.6", "linewidth": 0.5}
            axes.text(
                middle,
                -0.17,
                word,
                ha="center",
                va="center",
                bbox=box,
                family="monospace",
                size=POINTS,
                parse_math=False,
            )
        axes.set_ylim(-0.35, 1.05)
