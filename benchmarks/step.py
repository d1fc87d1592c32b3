"""Times one guided SimCLR step of the trainer against careful PyTorch.

shipped: with each data set's shipped settings, between two refreshes of the scores. An epoch is timed, with
its shuffling and batching, and divided by its steps.
paper: the paper's models on the full batch, with peak memory. Every step embeds the clean data, searches,
scores, draws two views and updates.
"""

import argparse
import itertools
import math
from collections.abc import Sequence
from typing import Any

from torch_geometric.data import Data

from benchmarks import compare, datasets, measure, race, results
from benchmarks.compare import COMPILED, OURS
from benchmarks.plain_trainer import PlainTrainer
from engage_ops.train import Trainer, tuned_settings

PAPER_WIDTHS = {
    "Cora": (6144, 512),
    "PROTEINS": (128,) * 2,
    "IMDB-BINARY": (64,) * 5,
    "CiteSeer": (8192, 256),
    "Photo": (4096, 512),
    "NCI1": (512,) * 6,
    "Computers": (2048, 512),
    "REDDIT-BINARY": (96,) * 5,
    "COLLAB": (64,) * 5,
}
INPUTS = {"shipped": ["PTC_MR", *list(PAPER_WIDTHS)[:-1], "DD", "COLLAB"], "paper": list(PAPER_WIDTHS)}
NEVER = 10**6  # epochs


def settings_for(name: str, mode: str) -> dict[str, Any]:
    always = {"warmup": 0, "epochs": NEVER}
    if mode == "shipped":
        return tuned_settings(name) | always | {"refresh": NEVER}
    widths, node_level = PAPER_WIDTHS[name], datasets.REAL[name].graphs == 1
    return always | {
        "encoder": "gcn" if node_level else "gin",
        "widths": widths,
        "head_width": widths[-1] if node_level else min(sum(widths), 256),
        "guide": "sam",
        "readout": "sum",
        "hops": 1,
        "max_degree": 0,
        "batch_size": 0,
        "temperature": 0.7,
        "lr": 1e-4,
        "lambda_e": -1,
        "lambda_f": -1,
        "refresh": 1,
    }


def time_steps(name: str, graphs: Sequence[Data], options: argparse.Namespace) -> list[results.Row]:
    device = options.device
    chosen = settings_for(name, options.mode) | {
        "precision": options.precision,
        "recompute": options.recompute,
    }
    trainer = Trainer(graphs, device=device, **chosen)
    epochs: dict[str, measure.Call] = {OURS: trainer.train_epoch}
    for peer in options.peers:
        plain = PlainTrainer(graphs, trainer.settings, device, peer == COMPILED)
        numbers = itertools.count()
        epochs[peer] = lambda plain=plain, numbers=numbers: plain.epoch(next(numbers))
    steps = math.ceil(len(graphs) / (trainer.settings.batch_size or len(graphs)))
    warm_up = 5 if device.type == "cuda" else 1  # until ours has captured its steps
    return race.race(epochs, options, options.mode == "paper", warm_up, steps)


def main() -> None:
    parser = race.parser("benchmarks.step", __doc__, INPUTS["shipped"])
    parser.add_argument("--mode", choices=INPUTS, default="shipped")
    parser.add_argument(
        "--precision", choices=("float32", "bfloat16"), default="float32", help="for all sides"
    )
    parser.add_argument("--recompute", action="store_true", help="our side saves memory")
    options = parser.parse_args()
    names = options.inputs or INPUTS[options.mode]
    if unknown := set(names) - set(INPUTS[options.mode]):
        parser.error(f"the paper has no model for {', '.join(sorted(unknown))}")

    print(measure.describe(options.device))

    def run(name: str) -> None:
        label, graphs = datasets.load(name, options.root, options.first)
        label += ", recomputed" * options.recompute
        case = {"mode": options.mode, "precision": options.precision, "input": label}
        rows = [case | row for row in time_steps(name, graphs, options)]
        print(f"{label}: {compare.summary(rows)}", flush=True)
        results.store("step", rows, list(case), options.device, options.out)

    compare.for_each(names, run, options.minutes)


if __name__ == "__main__":
    main()
