"""Benchmark results as Markdown tables and as a plot."""

from pathlib import Path
from typing import Any

from benchmarks.cases import OURS

Row = dict[str, Any]


def _distinct(rows: list[Row], key: str) -> list[str]:
    return list(dict.fromkeys(row[key] for row in rows))


def _by_input(rows: list[Row], op: str) -> dict[str, dict[str, Row]]:
    table: dict[str, dict[str, Row]] = {}
    for row in rows:
        if row["op"] == op:
            table.setdefault(row["input"], {})[row["contender"]] = row
    return table


def _speed_up(row: Row, results: dict[str, Row]) -> float:
    """Over the peer, with a replayed peer held against our own replay."""
    ours = results[f"{OURS} replayed" if row["contender"].endswith("replayed") else OURS]
    return row["seconds"] / ours["seconds"]


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def _cell(row: Row, results: dict[str, Row]) -> str:
    text = _rounded(row["seconds"] * 1e3)
    if not row["contender"].startswith(OURS):
        text += f" ({_speed_up(row, results):.1f}x)"
    return text if row["recall"] is None else f"{text}, recall {row['recall']:.1%}"


def tables(rows: list[Row]) -> str:
    """Milliseconds per call, with our speed-up over each peer in brackets."""
    lines = []
    for op in _distinct(rows, "op"):
        own_rows = [row for row in rows if row["op"] == op]
        names = _distinct(own_rows, "contender")
        with_share = own_rows[0]["bandwidth_share"] is not None
        header = ["input", *(f"{name}, ms" for name in names), f"peak MB, {OURS} / eager"]
        header += ["of copy bandwidth"] * with_share
        lines += [
            f"### `{op}`",
            "",
            "| " + " | ".join(header) + " |",
            "|---" + "|--:" * (len(header) - 1) + "|",
        ]
        for name, results in _by_input(rows, op).items():
            cells = [name, *(_cell(results[who], results) if who in results else "" for who in names)]
            peaks = [results[who]["peak_bytes"] / 1e6 for who in (OURS, "eager") if who in results]
            cells.append(" / ".join(map(_rounded, peaks)))
            if with_share:
                cells.append(f"{results[OURS]['bandwidth_share']:.0%}")
            lines.append("| " + " | ".join(cells) + " |")
        lines.append("")
    return "\n".join(lines)


def plot(rows: list[Row], title: str, path: Path) -> None:
    """One line of dots per operator and peer: the speed-up on each input."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    ops = _distinct(rows, "op")
    peers = [name for name in _distinct(rows, "contender") if not name.startswith((OURS, "three ops"))]
    figure = Figure(figsize=(9, 1.6 + 0.5 * len(ops)), layout="constrained")
    axes = figure.subplots()
    for peer in peers:
        ratios, heights = [], []
        for height, op in enumerate(ops):
            table = _by_input(rows, op).values()
            present = [name for name in peers if any(name in results for results in table)]
            for results in table:
                if peer in results:
                    ratios.append(_speed_up(results[peer], results))
                    heights.append(height + 0.6 * ((present.index(peer) + 0.5) / len(present) - 0.5))
        axes.scatter(ratios, heights, label=peer, s=26, alpha=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.minorticks_off()
    axes.set_yticks(range(len(ops)), ["mask + select_edges" if op == "select_edges" else op for op in ops])
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    axes.set_xlabel("speed-up of engage_ops over each peer (one dot per input)")
    axes.set_title(title, fontsize=9)
    figure.legend(loc="outside right center")
    figure.savefig(path, dpi=110)
