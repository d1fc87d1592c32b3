"""Figures over seeds, as tables show and compare them."""

import statistics
from collections.abc import Iterable, Sequence

NOT_RUN = "not run"
LEAST_SEEDS = 3  # for a difference to count


def markdown(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def mean_and_spread(values: Sequence[float], style: str = ".1f") -> str:
    return f"{statistics.fmean(values):{style}} ± {statistics.pstdev(values):{style}}" if values else NOT_RUN


def clearly_above(first: Sequence[float], second: Sequence[float]) -> bool:
    """Runs with the same seed share their first weights and their splits, so they are compared in pairs."""
    gains = [a - b for a, b in zip(first, second, strict=False)]
    if len(gains) < LEAST_SEEDS:
        return False
    return statistics.fmean(gains) > 2 * statistics.stdev(gains) / len(gains) ** 0.5


def bold_if_above(values: Sequence[float], controls: Iterable[Sequence[float]]) -> str:
    """The mean and spread, in bold if they are clearly above every control."""
    text = mean_and_spread(values)
    return f"**{text}**" if all(clearly_above(values, control) for control in controls) else text
