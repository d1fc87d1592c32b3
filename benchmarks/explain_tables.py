"""The manual's tables of the explainers, from the stored results. Run it to draw their plot."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from benchmarks import markdown
from benchmarks.results import ROOT, Row, Stored
from engage_ops.train.runs.figures import mean_and_spread

SPARSITIES = (0.5, 0.6, 0.7, 0.8, 0.9)


def _by(rows: Sequence[Row], field: str) -> dict[str, list[Row]]:
    values = dict.fromkeys(row[field] for row in rows if field in row)
    return {value: [row for row in rows if row.get(field) == value] for value in values}


def _spread(values: Sequence[float], form: str = ".2f") -> str:
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def comparison(stored: Stored) -> str:
    found = stored.newest("explain")
    parts = [f"{found.caption}. Means over the models, with the least and the greatest:"]
    for dataset, rows in _by(found.rows, "input").items():
        accuracies = [row["accuracy"] for row in rows if "accuracy" in row]
        parts.append(
            f"**{dataset}**: {len(accuracies)} models, with an accuracy of {_spread(accuracies, '.0%')}."
        )
        cells = [
            [name, *(_spread([np.mean(row[field]) for row in own]) for field in ("auc", "plus", "minus"))]
            for name, own in _by(rows, "explainer").items()
        ]
        parts.append(markdown.table(["explainer", "AUC", "Fidelity+", "Fidelity-"], cells))
    return "\n\n".join(parts)


def nitro(stored: Stored) -> str:
    found = stored.newest("explain_picture")
    models = [row["led"] for row in found.rows]
    both, shares = sum(model["pictured"] == 1 for model in models), [model["all"] for model in models]
    return (
        f"In release {found.release}, each molecule's atom of most evidence is in its NO2 group for {both} "
        f"of {len(models)} seeds. That is so for {_spread(shares, '.0%')} of all molecules with such a group."
    )


def protected(stored: Stored) -> str:
    runs = {"default": stored.newest("explain"), "`--readout sum`": stored.newest("explain_picture")}
    kinds, cells = ("NO2", "NH2", "other"), []
    for name, found in runs.items():
        models = [row["protected"] for row in found.rows if "protected" in row]
        cells.append(
            [name, found.release, *(_spread([model[kind] for model in models], ".0%") for kind in kinds)]
        )
    return markdown.table(["settings", "release", *(f"{kind} bonds" for kind in kinds)], cells, labels=2)


def guides(stored: Stored) -> str:
    found = stored.newest("explain_guide")
    datasets = _by(found.rows, "input")

    def cell(rows: list[Row]) -> str:
        return mean_and_spread([row["accuracy"] for row in rows])

    cells = [
        [name, *map(cell, _by(rows, "input").values())] for name, rows in _by(found.rows, "guide").items()
    ]
    seeds = len(_by(found.rows, "seed"))
    caption = f"{found.caption}. Test accuracy in percent, as mean ± standard deviation over {seeds} seeds:"
    return f"{caption}\n\n{markdown.table(['guide', *datasets], cells)}"


def speed(stored: Stored) -> str:
    found = stored.newest("explain_speed")
    ours = {row["input"]: row["seconds"] for row in found.rows if row["explainer"] == "ClassActivation"}

    def cell(row: Row) -> str:
        ratio = row["seconds"] / ours[row["input"]]
        return f"{markdown.number(1e3 * row['seconds'])} ({markdown.number(ratio)}x)"

    cells = [[name, *map(cell, rows)] for name, rows in _by(found.rows, "explainer").items()]
    caption = f"{found.caption}. Milliseconds for a graph, and as a multiple of `ClassActivation`'s:"
    return f"{caption}\n\n{markdown.table(['explainer', *ours], cells)}"


def plot(stored: Stored) -> Figure:
    datasets = _by(stored.newest("explain").rows, "input")
    figure = Figure(figsize=(9, 3 * len(datasets)), layout="constrained")
    labels = {"plus": "Fidelity+ (higher is better)", "minus": "Fidelity- (lower is better)"}
    grid = figure.subplots(len(datasets), 2, squeeze=False)
    for panels, (dataset, rows) in zip(grid, datasets.items(), strict=True):
        for axes, (field, label) in zip(panels, labels.items(), strict=True):
            for name, own in _by(rows, "explainer").items():
                means = np.mean([row[field] for row in own], axis=0)
                axes.plot(SPARSITIES, means, marker="o", markersize=4, label=name)
            axes.set(title=dataset, xlabel="sparsity", ylabel=label, ylim=(-0.03, 1.03))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


if __name__ == "__main__":
    plot(Stored()).savefig(ROOT / "docs/images/fidelity.png", dpi=110)
