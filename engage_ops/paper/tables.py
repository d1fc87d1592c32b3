"""Tables 1-3 as Markdown, with the paper's figures and the controls."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from engage_ops.paper.cells import Cell
from engage_ops.paper.published import ACCURACY, DATASETS, GRAPH_SETS, NODE_SETS
from engage_ops.train.runs.figures import bold_if_above, markdown, mean_and_spread
from engage_ops.train.runs.record import releases

OBJECTIVES = {"simclr": "SimCLR", "simsiam": "SimSiam"}
CONTROLS = ("even", "random", "shuffled", "untrained")

LEGEND = """\
Test accuracy in percent: mean ± standard deviation over seeds, and the paper's mean in brackets.
A bold figure is above all four controls (even, random, shuffled, untrained), each by more than twice the
standard error of their difference, seed by seed."""


def cell_for(dataset: str, encoder: str, objective: str, row: str) -> Cell:
    untrained = row == "untrained"
    return Cell(dataset, encoder, objective, "sam" if untrained else row, untrained)


def table_cells() -> list[Cell]:
    """Every cell, with SimCLR on all data sets first."""
    return [
        cell_for(dataset, encoder, objective, row)
        for objective in OBJECTIVES
        for dataset in DATASETS
        for encoder in (("gcn", "gat") if dataset in NODE_SETS else ("gin",))
        for row in ("sam", *CONTROLS, *(() if dataset in NODE_SETS else ("heatmap",)))
    ]


def format_tables(folder: Path) -> str:
    sections = [
        LEGEND,
        "### Graphs (the paper's Tables 1 and 3)",
        _table(folder, GRAPH_SETS, ["gin"], ("sam", "heatmap", *CONTROLS)),
        "### Nodes (the paper's Table 2)",
        _table(folder, NODE_SETS, ["gcn", "gat"], ("sam", *CONTROLS)),
    ]
    return "\n\n".join(sections) + "\n"


def _table(folder: Path, datasets: Sequence[str], encoders: Sequence[str], guides: Sequence[str]) -> str:
    rows = [
        ["data set", "method", "seeds", *guides, "release"],
        ["---", "---", *["--:"] * (1 + len(guides)), "---"],
    ]
    absent: dict[str, list[str]] = {}
    for dataset in datasets:
        for encoder in encoders:
            for objective, label in OBJECTIVES.items():
                cells = {guide: cell_for(dataset, encoder, objective, guide) for guide in guides}
                runs = {guide: cell.accuracies(folder) for guide, cell in cells.items()}
                counts = sorted({len(accuracies) for accuracies in runs.values()} - {0})
                if not counts:
                    absent.setdefault(dataset, []).append(f"{encoder.upper()} {label}")
                    continue
                figures = [_figure(runs, g, ACCURACY.get((dataset, encoder, objective, g))) for g in guides]
                method, seeds = f"{encoder.upper()} {label}", "/".join(map(str, counts))
                if any(run.get("split") == "given" for cell in cells.values() for run in cell.runs(folder)):
                    method += ", given split"  # which the paper's figure is not of
                rows.append([dataset, method, seeds, *figures, released(cells.values(), folder)])
    whole = len(encoders) * len(OBJECTIVES)
    names = [
        name if len(some) == whole else f"{name} with {', '.join(some)}" for name, some in absent.items()
    ]
    return markdown(rows) + (f"\n\nNot run: {'; '.join(names)}." if names else "")


def released(cells: Iterable[Cell], folder: Path) -> str:
    """The releases that computed these cells."""
    return ", ".join(releases([run for cell in cells for run in cell.runs(folder)]))


def _figure(runs: dict[str, list[float]], guide: str, paper: float | None) -> str:
    own, controls = runs[guide], [runs[control] for control in CONTROLS]
    text = mean_and_spread(own) if guide in CONTROLS else bold_if_above(own, controls)
    return text if paper is None else f"{text} ({paper:.1f})"
