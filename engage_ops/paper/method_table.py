"""The table of methods: each with its own views, with guided ones, and untrained."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from timeit import timeit

import torch

from engage_ops.paper.cells import Cell
from engage_ops.paper.tables import cell_for, released
from engage_ops.train.config.parts import VIEWS
from engage_ops.train.config.presets import method_settings
from engage_ops.train.config.tuned import tuned_settings
from engage_ops.train.data.datasets import NODE_LEVEL, load_dataset
from engage_ops.train.data.inputs import GraphData, collate
from engage_ops.train.runs.figures import markdown, mean_and_spread
from engage_ops.train.trainer import Trainer

COLUMNS = ("own views", "guided", "untrained")


def method_cells(dataset: str, chosen: Iterable[str]) -> dict[str, dict[str, Cell]]:
    """By method and column. DGI and InfoGraph are one preset, under the name that fits the level."""
    rows = {}
    for method in chosen:
        if method in ("DGI", "InfoGraph"):
            method = "DGI" if dataset in NODE_LEVEL else "InfoGraph"
        own = method_settings(method)
        encoder = tuned_settings(dataset, own.get("encoder"))["encoder"]
        # GRACE and the untrained encoders are cells of the paper's tables too, and share their files.
        cell = Cell(
            dataset, encoder, own["objective"], own["guide"], method=None if method == "GRACE" else method
        )
        rows[method] = {"own views": cell, "untrained": cell_for(dataset, encoder, "simclr", "untrained")}
        if VIEWS[own["view1"]].guided:
            rows[method]["guided"] = cell._replace(guide="sam")
    return rows


def format_methods(
    datasets: Iterable[str], chosen: list[str], root: Path, folder: Path, device: str | None
) -> str:
    rows = [
        ["data set", "method", *COLUMNS, "ms per epoch, own / guided", "release"],
        ["---", "---", *["--:"] * 4, "---"],
    ]
    for dataset in datasets:
        data = collate(load_dataset(dataset, root))
        for method, cells in method_cells(dataset, chosen).items():
            figures = [mean_and_spread(cells[c].accuracies(folder)) if c in cells else "" for c in COLUMNS]
            times = [f"{1e3 * epoch_seconds(cells[c], data, device):.0f}" for c in COLUMNS[:2] if c in cells]
            rows.append([dataset, method, *figures, " / ".join(times), released(cells.values(), folder)])
    return markdown(rows) + "\n"


def epoch_seconds(cell: Cell, data: GraphData, device: str | torch.device | None) -> float:
    """The mean over one interval between refreshes of the scores."""
    trainer = Trainer(data, device=device, settings=replace(cell.settings(), warmup=0))
    for _ in range(5 if trainer.device.type == "cuda" else 1):  # sets up, and captures
        trainer.train_epoch()
    epochs = trainer.settings.refresh
    return timeit(trainer.train_epoch, number=epochs) / epochs  # reading the loss waits for the device
