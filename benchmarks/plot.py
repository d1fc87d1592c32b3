"""The README's picture of the speed-ups."""

import hashlib
import json
from pathlib import Path

from benchmarks.compare import EAGER, by_input, speed_ups
from benchmarks.results import DEVICES, ROOT, Stored
from benchmarks.tables import HEADLINES

PATH = ROOT / "docs" / "images" / "speed.png"
PEERS = ("eager PyTorch", "the best other peer")


def points(stored: Stored) -> dict[str, dict[str, tuple[str, list[float], list[float]]]]:
    """For each device and headline: its release, and each input's speed-up over each of `PEERS`."""
    panels: dict[str, dict[str, tuple[str, list[float], list[float]]]] = {device: {} for device in DEVICES}
    for device, lines in panels.items():
        for label, (benchmark, fields) in HEADLINES.items():
            if found := stored.newest(benchmark, device, **fields):
                cases = [speed_ups(case) for case in by_input(found.rows).values()]
                eager = [ratios.pop(EAGER) for ratios in cases if EAGER in ratios]
                source = f"{found.release}, {found.machine['hardware']}"
                lines[label] = source, eager, [min(ratios.values()) for ratios in cases if ratios]
    return panels


def digest(stored: Stored) -> str:
    """Kept in the picture to tell whether it is current, as its pixels vary with matplotlib's version."""
    return hashlib.sha256(json.dumps(points(stored)).encode()).hexdigest()


def is_current(stored: Stored, path: Path = PATH) -> bool:
    return path.exists() and digest(stored).encode() in path.read_bytes()


def draw(stored: Stored, path: Path = PATH) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(11, 1.3 + 0.5 * len(HEADLINES)), layout="constrained")
    panels = figure.subplots(1, len(DEVICES), sharex=True, sharey=True)
    for axes, (device, lines) in zip(panels, points(stored).items(), strict=True):
        for height, label in enumerate(HEADLINES):
            source, *series = lines.get(label, ("not measured", [], []))
            for side, ratios in enumerate(series):
                heights = [height + 0.22 * side - 0.04] * len(ratios)
                axes.scatter(ratios, heights, s=24, alpha=0.75, color=f"C{side}")
            place = axes.get_yaxis_transform()
            axes.text(0.99, height - 0.22, source, transform=place, ha="right", size=7, color="dimgray")
        axes.axvline(1, color="black", linewidth=1)
        axes.set(xscale="log", title=DEVICES[device], ylim=(len(HEADLINES) - 0.5, -0.6))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.minorticks_off()
        axes.set_yticks(range(len(HEADLINES)), HEADLINES)
        axes.grid(axis="x", alpha=0.3)
    labels = [f"speed-up over {peer}" for peer in PEERS]
    figure.legend(panels[0].collections[:2], labels, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100, metadata={"Comment": digest(stored)})
