"""How tables and figures are written."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> str:
    """The first `labels` columns are text, and the rest are aligned as numbers."""
    rule = "|---" * labels + "|--:" * (len(header) - labels) + "|"
    first, *rest = (f"| {' | '.join(map(str, row))} |" for row in (header, *rows))
    return "\n".join([first, rule, *rest])


def number(value: float) -> str:
    """Three digits, or a whole number."""
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio < 9.95 else f"{ratio:.0f}x"


def span(ratios: Iterable[float]) -> str:
    """The least and the greatest speed-up."""
    ordered = sorted(ratios)
    return " to ".join(dict.fromkeys(times(ratio) for ratio in ordered[:1] + ordered[-1:]))
