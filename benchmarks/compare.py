"""What the benchmarks that race us against peers share: their flags, and the speed-ups in their rows."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from benchmarks import markdown, results
from benchmarks.results import Row

OURS, EAGER, COMPILED = "engage", "eager", "compile"
REPLAYED = " replayed"  # ends the name of a contender that was captured in a CUDA graph
Case = TypeVar("Case")


def parser(module: str, description: str | None) -> argparse.ArgumentParser:
    parser = results.parser(module, description)
    parser.add_argument("--root", type=Path, default=os.environ.get("ENGAGE_DATA"), help="PyG's data folder")
    parser.add_argument(
        "--seconds", type=float, default=3, help="stop repeating a contender's call after this long"
    )
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no case after this long")
    return parser


def for_each(cases: Sequence[Case], run: Callable[[Case], None], minutes: float) -> None:
    """Goes on after a case that fails, as when a peer runs out of memory, and then exits with an error."""
    deadline, failed = time.monotonic() + 60 * minutes, []
    for done, case in enumerate(cases):
        if done and time.monotonic() > deadline:
            print(f"Out of time; not run: {cases[done:]}")
            break
        try:
            run(case)
        except Exception:
            traceback.print_exc()
            failed.append(case)
    if failed:
        sys.exit(f"Failed: {failed}")


def by_input(rows: Iterable[Row]) -> dict[str, dict[str, Row]]:
    """The rows of one operator or mode, by input and contender."""
    cases: dict[str, dict[str, Row]] = {}
    for row in rows:
        cases.setdefault(row["input"], {})[row["contender"]] = row
    return cases


def speed_ups(case: dict[str, Row], replayed: bool = False) -> dict[str, float]:
    """Ours over each peer. A replayed peer is held against our own replay."""
    ours = case.get(OURS + REPLAYED * replayed)
    return {
        name: row["seconds"] / ours["seconds"]
        for name, row in case.items()
        if ours and not name.startswith((OURS, "three ops")) and name.endswith(REPLAYED) == replayed
    }


def summary(rows: Sequence[Row]) -> str:
    """One case on one line."""
    case = {row["contender"]: row for row in rows}
    ratios = speed_ups(case) | speed_ups(case, replayed=True)
    return ", ".join(
        f"{name} {markdown.number(1e3 * row['seconds'])} ms"
        + (f" ({markdown.times(ratios[name])})" if name in ratios else "")
        + (f" after {row['compile_seconds']:.0f} s of compiling" if "compile_seconds" in row else "")
        + (f" in {markdown.number(row['peak_bytes'] / 1e6)} MB" if "peak_bytes" in row else "")
        for name, row in case.items()
    )
