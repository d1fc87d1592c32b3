"""Tells the user when training has taught the encoder nothing."""

import warnings

from .config.settings import Settings
from .data.batches import count_parts
from .data.graph import Graph
from .objectives import Objective

LEAST_GAIN, LAST_EPOCHS = 0.05, 3


def warn_if_at_chance(losses: list[float], objective: Objective, graph: Graph, settings: Settings) -> None:
    rows = min(settings.batch_size or graph.num_items, graph.num_items)
    if graph.ptr is not None or settings.fanout:  # these are cut into equal batches
        rows = graph.num_items // count_parts(graph.num_items, settings.batch_size)
    chance = objective.chance_loss(rows)
    if losses and chance is not None and min(losses[-LAST_EPOCHS:]) > chance - LEAST_GAIN:
        warnings.warn(
            f"the loss stayed at chance: it is {losses[-1]:.3f} after {len(losses)} epoch(s), and guessing "
            f"gives {chance:.3f}. The embeddings may be no better than untrained ones. Try more epochs, "
            "another lr, features that tell the nodes apart, or `engage tune`.",
            stacklevel=3,
        )
