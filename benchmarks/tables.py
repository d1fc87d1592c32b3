"""The manual's tables of speed-ups."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks import markdown
from benchmarks.compare import COMPILED, EAGER, OURS, REPLAYED, by_input, speed_ups
from benchmarks.markdown import number, span, times
from benchmarks.results import DEVICES, Measurement, Row, Stored

# A line of a table: its benchmark, and the fields that choose its rows.
Line = tuple[str, dict[str, Any]]
SHIPPED: Line = "step", {"mode": "shipped", "precision": "float32"}
PAPER: Line = "step", {"mode": "paper", "precision": "float32"}
HEADLINES: dict[str, Line] = {
    "a whole run of the trainer": ("fit", {}),
    "a training step, shipped settings": SHIPPED,
    "a training step, the paper's models": PAPER,
    "edge masks": ("operators", {"op": "guided_edge_mask"}),
    "masked features": ("operators", {"op": "guided_features"}),
    "SAM scores": ("operators", {"op": "sam_scores"}),
    "exact neighbour search": ("operators", {"op": "knn"}),
    "contrastive loss": ("operators", {"op": "info_nce"}),
}


def headlines(stored: Stored) -> str:
    text = _ranges(stored, HEADLINES)
    if found := stored.newest("operators", op="info_nce", input="computers-size"):
        (case,) = by_input(found.rows).values()
        ours, eager = (number(case[name]["peak_bytes"] / 1e6) for name in (OURS, EAGER))
        text += f"\n\nAt 13,752 nodes, the loss of {found.release} holds {ours} MB on the CPU, "
        text += f"where eager PyTorch holds {eager} MB."
    return text


def operators(stored: Stored) -> str:
    lines = {f"`{op}`": ("operators", {"op": op}) for op in stored.values("operators", "op")}
    return _ranges(stored, lines, detailed=True)


def _ranges(stored: Stored, lines: dict[str, Line], detailed: bool = False) -> str:
    """Each line's least and greatest speed-up. A footnote names the release and machine of each cell."""
    captions: dict[str, int] = {}

    def cells(found: Measurement | None, count: int) -> list[str]:
        if found is None:
            return [""] * count
        cases = by_input(found.rows).values()
        called, replayed = ([speed_ups(case, replay) for case in cases] for replay in (False, True))
        columns = (
            [ratios[EAGER] for ratios in called if EAGER in ratios],
            [min(ratios.values()) for ratios in called if ratios.keys() - {EAGER}],
            [min(ratios.values()) for ratios in replayed if ratios],
        )
        note = captions.setdefault(found.caption, len(captions) + 1)
        return [f"{span(ratios)} <sup>{note}</sup>" if ratios else "" for ratios in columns[:count]]

    header = ["speed-up over", "eager PyTorch, CPU", "the best peer, CPU", "eager, GPU", "the best peer, GPU"]
    header += ["the same, replayed", "inputs, CPU / GPU"] * detailed
    rows = []
    for label, (benchmark, fields) in lines.items():
        cpu, gpu = (stored.newest(benchmark, device, **fields) for device in DEVICES)
        counts = " / ".join(str(len(by_input(found.rows)) if found else 0) for found in (cpu, gpu))
        rows.append([label, *cells(cpu, 2), *cells(gpu, 2 + detailed), *[counts] * detailed])
    notes = " ".join(f"<sup>{note}</sup> {caption}." for caption, note in captions.items())
    return f"{markdown.table(header, rows)}\n\n{notes}"


def untuned(stored: Stored) -> str:
    def table(found: Measurement) -> str:
        rows = []
        for op in dict.fromkeys(row["op"] for row in found.rows):
            eager = [row for row in found.rows if (row["op"], row["contender"]) == (op, EAGER)]
            if ratios := {row["input"]: row["speed_up"] for row in eager}:
                rows.append([f"`{op}`", min(ratios, key=ratios.__getitem__), span(ratios.values())])
        return markdown.table(["operator", "least gain on", "over eager PyTorch"], rows, labels=2)

    return stored.on_each_device("untuned", table)


def shipped_step(stored: Stored) -> str:
    return stored.on_each_device(SHIPPED[0], _training, **SHIPPED[1])


def paper_step(stored: Stored) -> str:
    return stored.on_each_device(PAPER[0], _training, **PAPER[1])


def whole_run(stored: Stored) -> str:
    return stored.on_each_device(
        "fit", lambda found: f"{_training(found)} Settings: {found.rows[0]['mode']}."
    )


def _training(found: Measurement) -> str:
    """A row for each input, and the columns for which anything was measured."""

    def peer(name: str) -> Callable[[dict[str, Row]], str]:
        return lambda case: f"{number(1e3 * case[name]['seconds'])} ({times(speed_ups(case)[name])})"

    def replayed(case: dict[str, Row]) -> str:
        seconds = case[OURS + REPLAYED]["seconds"]
        return f"{number(1e3 * seconds)} ({times(case[EAGER]['seconds'] / seconds)})"

    def peaks(case: dict[str, Row]) -> str:
        return " / ".join(number(case[name]["peak_bytes"] / 1e6) for name in (OURS, EAGER))

    # Each column's heading, the contender and the field that it needs, and its text.
    columns = [
        ("engage, ms", OURS, "seconds", lambda case: number(1e3 * case[OURS]["seconds"])),
        ("eager, ms", EAGER, "seconds", peer(EAGER)),
        ("compile, ms", COMPILED, "seconds", peer(COMPILED)),
        ("compiling, s", COMPILED, "compile_seconds", lambda case: number(case[COMPILED]["compile_seconds"])),
        ("engage with `cuda_graph=True`, ms", OURS + REPLAYED, "seconds", replayed),
        ("peak MB, engage / eager", EAGER, "peak_bytes", peaks),
    ]
    cases = by_input(found.rows)
    filled = {
        heading: [text(case) if field in case.get(name, ()) else "" for case in cases.values()]
        for heading, name, field, text in columns
    }
    shown = {heading: cells for heading, cells in filled.items() if any(cells)}
    table = markdown.table(["input", *shown], zip(cases, *shown.values(), strict=True))
    ratios = [speed_ups(case)[EAGER] for case in cases.values() if EAGER in case]
    mean = f"Geometric mean over eager: {times(statistics.geometric_mean(ratios))}." if ratios else ""
    return f"{table}\n\n{mean}"
