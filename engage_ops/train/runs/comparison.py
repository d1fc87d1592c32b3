"""Does guidance help on this data? SAM beside its controls."""

import statistics
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from torch_geometric.data import Data

from ..data.preparation import fit_features
from ..evaluation.accuracy import is_error, number_style
from ..evaluation.labels import UnusableLabels
from .figures import LEAST_SEEDS, clearly_above, markdown, mean_and_spread
from .record import Record, Run, releases
from .seeds import run_seeds
from .storage import sole_writer

GUIDES = ("sam", "even", "shuffled", "random")
UNTRAINED = "untrained"


def run_comparison(
    record: Record, data: Data, folder: Path | None, device: str | None
) -> dict[str, list[Run]]:
    """The seeds of each row. Those that `folder` holds are reused."""
    # The untrained encoder is the quickest way to learn that the labels are of no use.
    settings = {UNTRAINED: replace(record.settings, epochs=0)}
    settings |= {guide: replace(record.settings, guide=guide) for guide in GUIDES}
    features, rows = fit_features(data, record.settings), {}
    for name in settings:
        print(f"{record.source.name}: {name}", file=sys.stderr)
        file, row = folder and folder / f"{name}.json", replace(record, settings=settings[name])
        with sole_writer(file) if file else nullcontext():
            rows[name] = run_seeds(row, data, device=device, results_file=file, features=features)[
                : row.seeds
            ]
        if any(run["validation_accuracy"] is None for run in rows[name]):
            raise UnusableLabels("a comparison needs labels that can be evaluated")
    return {name: rows[name] for name in (*GUIDES, UNTRAINED)}


def format_comparison(rows: Mapping[str, list[Run]]) -> str:
    first = rows["sam"][0]
    metric, style = first["metric"], number_style(first["metric"])
    table = [["guide", f"test {metric}", f"validation {metric}", "seconds"], ["---", *["--:"] * 3]]
    for name, runs in rows.items():
        figures = [
            mean_and_spread([run[key] for run in runs], style) for key in ("accuracy", "validation_accuracy")
        ]
        table.append([name, *figures, f"{statistics.median(run['seconds'] for run in runs):.2f}"])
    sign = -1 if is_error(metric) else 1
    merits = {name: [sign * run["validation_accuracy"] for run in runs] for name, runs in rows.items()}
    legend = (
        f"Mean ± standard deviation over {len(rows['sam'])} seed(s), on the {first['split']} split of "
        f"{first['used']:,} labelled rows, and the median time to train and embed; release "
        f"{', '.join(releases([run for runs in rows.values() for run in runs]))}."
    )
    return f"{markdown(table)}\n\n{legend}\n\nVerdict: {verdict(merits)}\n"


def verdict(merits: Mapping[str, list[float]]) -> str:
    """One sentence, from each row's validation figures by seed, where more is better."""

    def beats(first: str, *others: str) -> bool:
        return all(clearly_above(merits[first], merits[other]) for other in others)

    if len(merits["sam"]) < LEAST_SEEDS:
        return f"it takes at least {LEAST_SEEDS} seeds to tell a difference from noise."
    useful = [guide for guide in GUIDES if beats(guide, UNTRAINED)]
    if not useful:
        return "guidance does not help here: by validation no training clearly beats the untrained encoder."
    if beats("sam", "even", "shuffled", "random", UNTRAINED):
        return "guidance helps here: by validation sam clearly beats all of its controls."
    best = max(useful, key=lambda guide: statistics.fmean(merits[guide]))
    # Of those that are as good as the best, the first needs no search.
    choice = next(g for g in ("even", "random", best) if g in useful and not beats(best, g))
    rival = next(name for name in ("even", "shuffled", "random", UNTRAINED) if not beats("sam", name))
    return (
        f"training helps here, but by validation sam does not clearly beat {rival}, so its scores are not "
        f"shown to matter; use --guide {choice}."
    )
