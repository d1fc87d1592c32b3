"""Which data and which of its nodes or graphs `engage explain` is asked to draw."""

import argparse

from engage_ops.train import Trainer, load_model, load_run
from engage_ops.train.runs.sources import OPTIONS

from .embed import read_like_training_data
from .flags import path

FIRST_ITEMS = 3


def run_and_items(arguments: argparse.Namespace) -> tuple[Trainer, list[int]]:
    """The run's own data, unless the flags name other data."""
    numbers, words = arguments.graphs, arguments.nodes_or_table
    if arguments.edges and words:
        if len(words) > 1 or (words[0].isdecimal() and not path(words[0]).exists()):
            raise ValueError("with --edges, --nodes is the node table; choose what to draw with --ids")
        arguments.nodes = path(words[0])
    elif words:
        numbers = words
    if any(getattr(arguments, kind) for kind in OPTIONS):
        model = load_model(arguments.folder, device=arguments.device)
        trainer = Trainer(
            read_like_training_data(arguments, model), pretrained=model, device=arguments.device
        )
        trainer.embedder.frozen = True
    else:
        trainer = load_run(arguments.folder, arguments.root, device=arguments.device)
    count = trainer.graph.num_items
    items = [_number(word) for word in numbers or ()]
    if arguments.ids:
        ids = trainer.data.get("ids") or [str(number) for number in range(count)]
        if unknown := [id for id in arguments.ids if id not in ids]:
            raise ValueError(f"no {trainer.level} has the id '{unknown[0]}'")
        items += [ids.index(id) for id in arguments.ids]
    return trainer, items or list(range(min(FIRST_ITEMS, count)))


def _number(word: str) -> int:
    try:
        return int(word)
    except ValueError:
        raise ValueError(f"'{word}' is not a number; choose by id with --ids") from None
