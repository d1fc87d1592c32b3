"""The one format in which benchmarks store their figures, and how tables find them again.

A file holds what one release measured on one machine, as a list of runs. A run names its benchmark, command
and date, and has rows of any shape. Its `key` lists the fields that tell one case from another.
"""

import argparse
import json
import platform
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

from benchmarks import measure
from engage_ops import __version__
from engage_ops.train.runs.storage import atomic_file

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "results" / "benchmarks"
FORMAT, FORMAT_VERSION = "engage-benchmarks", 1
DEVICES = {"cpu": "CPU", "cuda": "GPU"}
_STARTED = datetime.now(timezone.utc).isoformat(timespec="seconds")

Row = dict[str, Any]


def parser(module: str, description: str | None) -> argparse.ArgumentParser:
    """A benchmark's command line, with the `--device` and `--out` that `store` takes."""
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--device", type=_current_device, default=measure.DEFAULT_DEVICE)
    parser.add_argument("--out", type=Path, default=FOLDER, help="the folder of results")
    return parser


def store(
    benchmark: str, rows: Sequence[Row], key: Sequence[str], device: torch.device, out: Path = FOLDER
) -> Path:
    """Adds rows to the file of this benchmark, release and machine. It may be called after every case.

    All stored rows of the same cases go, so that a case's contenders are always of one run.
    """
    return store_runs(benchmark, [run_of(benchmark, rows, key)], device, out)


def run_of(benchmark: str, rows: Sequence[Row], key: Sequence[str]) -> dict[str, Any]:
    how = {"command": _command(), "date": _STARTED, "python": platform.python_version()}
    return {"benchmark": benchmark, **how, "key": list(key), "rows": rows}


def store_runs(name: str, runs: Iterable[dict[str, Any]], device: torch.device, out: Path) -> Path:
    machine = measure.machine(device)
    label = f"{name} {__version__} {measure.label(machine)}"
    path = out / f"{re.sub(r'[^a-z0-9.]+', '-', label.lower())}.json"
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "release": __version__, "machine": machine}
    stored = read(path) if path.exists() else header | {"runs": []}
    if (stored["release"], stored["machine"]) != (__version__, machine):
        raise ValueError(f"{path} is of another release or machine; rename it, or choose another --out")
    write(path, header | {"runs": _latest([*stored["runs"], *runs])})
    return path


def write(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(content, indent=1, allow_nan=False)
    # A line for each row. Strings cannot hold a line break, so the patterns match only the layout.
    text = re.sub(r"\n {5,}|\n {4}(?=\})", " ", text)
    with atomic_file(path) as file:
        file.write(f"{text}\n".encode())


def read(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is not a file of benchmark results")
    if content["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {content['format_version']}; it needs a later release")
    return content


@dataclass
class Measurement:
    """What one release measured in one benchmark on one machine."""

    release: str
    machine: dict[str, Any]
    rows: list[Row] = field(default_factory=list)

    @property
    def caption(self) -> str:
        return f"Release {self.release} on {measure.label(self.machine)}"


class Stored:
    """All the files of a folder."""

    def __init__(self, folder: Path = FOLDER) -> None:
        self.files = [read(path) for path in sorted(folder.glob("*.json"))]

    def newest(self, benchmark: str, device: str = "cpu", **fields: Any) -> Measurement | None:
        """The rows with these `fields`, of the latest release that has any on a "cpu" or "cuda" device.

        They are all of one machine: the one with the most of them.
        """
        machines: dict[tuple[str, str], tuple[dict[str, Any], list[dict[str, Any]]]] = {}
        for file in self.files:
            if file["machine"]["device"] == device:
                _, runs = machines.setdefault((file["release"], measure.label(file["machine"])), (file, []))
                runs += [run for run in file["runs"] if run["benchmark"] == benchmark]
        found = []
        for file, runs in machines.values():
            latest = _latest(sorted(runs, key=lambda run: run["date"]))
            if rows := [row for run in latest for row in run["rows"] if fields.items() <= row.items()]:
                found.append(Measurement(file["release"], file["machine"], rows))
        return max(found, key=lambda each: (Version(each.release), len(each.rows)), default=None)

    def on_each_device(self, benchmark: str, table: Callable[[Measurement], str], **fields: Any) -> str:
        """The newest rows of the CPU and of the GPU, each as a table under its caption."""
        found = filter(None, (self.newest(benchmark, device, **fields) for device in DEVICES))
        return "\n\n".join(f"{each.caption}:\n\n{table(each).strip()}" for each in found) or "Not measured."

    def values(self, benchmark: str, name: str) -> list[Any]:
        """All that a field of this benchmark holds in any file."""
        runs = (run for file in self.files for run in file["runs"] if run["benchmark"] == benchmark)
        return list(dict.fromkeys(row[name] for run in runs for row in run["rows"]))


def _latest(runs: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each case as the last run has it. Parts of one run are joined."""
    kept: list[dict[str, Any]] = []
    for run in runs:
        cases = [[row[name] for name in run["key"]] for row in run["rows"]]
        for earlier in kept:
            if earlier["benchmark"] == run["benchmark"]:
                rows = earlier["rows"]
                earlier["rows"] = [row for row in rows if [row.get(name) for name in run["key"]] not in cases]
        if kept and kept[-1] | {"rows": None} == run | {"rows": None}:
            kept[-1]["rows"] += run["rows"]
        else:
            kept.append(run | {"rows": list(run["rows"])})
    return [run for run in kept if run["rows"]]


def _current_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def _command() -> str:
    """As it was typed, with absolute paths cut to their last part: the files are meant to be published."""
    return shlex.join(["python", *(re.sub(r"(^|=)/.*/(?=.)", r"\1", word) for word in sys.orig_argv[1:])])
