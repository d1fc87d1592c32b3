"""The paper's Fig. 5: accuracy for each pair of lambdas."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from engage_ops.paper.cells import Cell
from engage_ops.paper.published import NODE_SETS
from engage_ops.paper.tables import CONTROLS, cell_for, released
from engage_ops.train.runs.storage import atomic_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sweep_cells(datasets: Sequence[str], objective: str, lambdas: Sequence[float]) -> list[Cell]:
    return [
        cell
        for dataset in datasets
        for cell in (*_controls(dataset, objective), *_grid(dataset, objective, lambdas))
    ]


def draw_sweep(
    folder: Path, datasets: Sequence[str], objective: str, lambdas: Sequence[float], picture: Path
) -> None:
    from matplotlib.figure import Figure  # slow to import, and no other command needs it

    present = [name for name in datasets if _grid(name, objective, lambdas)[0].accuracies(folder)]
    if not present:
        raise FileNotFoundError(f"nothing to plot: none of {', '.join(datasets)} could be run")
    figure = Figure(figsize=(4.4 * len(present), 4.4), layout="constrained")
    for axes, dataset in zip(figure.subplots(1, len(present), squeeze=False)[0], present, strict=True):
        _draw_panel(axes, folder, dataset, objective, lambdas)
    with atomic_file(picture) as file:
        figure.savefig(file, format="png", dpi=110)


def _draw_panel(axes: "Axes", folder: Path, dataset: str, objective: str, lambdas: Sequence[float]) -> None:
    grid = [cell.accuracies(folder) for cell in _grid(dataset, objective, lambdas)]
    controls = [cell.accuracies(folder) for cell in _controls(dataset, objective)]
    seeds = min(map(len, grid + controls))  # the same seeds everywhere, so that the figures compare
    means = np.array([accuracies[:seeds] for accuracies in grid]).mean(1).reshape(len(lambdas), -1)
    # A scale of at least 4 points keeps noise from looking like a trend.
    middle, reach = (means.max() + means.min()) / 2, max(2, np.ptp(means) / 2)
    axes.imshow(means, origin="lower", cmap="Blues", vmin=middle - reach, vmax=middle + reach)
    for (row, column), mean in np.ndenumerate(means):
        colour = "white" if mean > middle + reach / 4 else "black"
        axes.text(column, row, f"{mean:.1f}", ha="center", va="center", color=colour)
    ticks = range(len(lambdas)), [f"{value:g}" for value in lambdas]
    axes.set_xticks(*ticks)
    axes.set_yticks(*ticks)
    axes.set(xlabel=r"$\lambda_f$", ylabel=r"$\lambda_e$")
    beside = (f"{name} {np.mean(runs[:seeds]):.1f}" for name, runs in zip(CONTROLS, controls, strict=True))
    release = released(sweep_cells([dataset], objective, lambdas), folder)
    title = f"{dataset}, {seeds} seed(s), release {release}: test accuracy in %"
    axes.set_title(f"{title}\n{', '.join(beside)}", fontsize=9)


def _encoder(dataset: str) -> str:
    return "gcn" if dataset in NODE_SETS else "gin"


def _grid(dataset: str, objective: str, lambdas: Sequence[float]) -> list[Cell]:
    pairs = product(lambdas, lambdas)
    return [Cell(dataset, _encoder(dataset), objective, "sam", lambdas=pair) for pair in pairs]


def _controls(dataset: str, objective: str) -> list[Cell]:
    return [cell_for(dataset, _encoder(dataset), objective, control) for control in CONTROLS]
