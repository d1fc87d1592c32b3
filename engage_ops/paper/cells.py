"""A cell of a table or plot is one run, kept as one results file."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from torch_geometric.data import Data

from engage_ops.train.config.parts import PARTS
from engage_ops.train.config.resolve import resolve_settings
from engage_ops.train.config.settings import Settings
from engage_ops.train.data.datasets import load_dataset
from engage_ops.train.data.inputs import collate
from engage_ops.train.evaluation.targets import Targets
from engage_ops.train.runs.record import Record, Run
from engage_ops.train.runs.seeds import run_seeds
from engage_ops.train.runs.sources import Source
from engage_ops.train.runs.storage import read_results, sole_writer


class Cell(NamedTuple):
    dataset: str
    encoder: str
    objective: str
    guide: str
    untrained: bool = False
    lambdas: tuple[float, float] | None = None
    method: str | None = None

    def settings(self) -> Settings:
        values: dict[str, Any] = {kind: getattr(self, kind) for kind in (*PARTS, "method")}
        if self.untrained:
            values["epochs"] = 0
        if self.lambdas:
            values["lambda_e"], values["lambda_f"] = self.lambdas
        return resolve_settings(None, values, self.dataset)

    def file(self, folder: Path) -> Path:
        parts = [
            self.method or f"{self.encoder}-{self.objective}",
            "untrained" if self.untrained else self.guide,
        ]
        if self.lambdas:
            parts.append("e{:+g}_f{:+g}".format(*self.lambdas))
        return folder / self.dataset / f"{'-'.join(parts)}.json"

    def record(self, seeds: int = 1, split: str = "random") -> Record:
        return Record(Source({"dataset": self.dataset}), self.settings(), seeds, {"split": split})

    def runs(self, folder: Path) -> list[Run]:
        file = self.file(folder)
        return read_results(file)["runs"] if file.exists() else []

    def accuracies(self, folder: Path) -> list[float]:
        """The test accuracy of each seed that is stored."""
        return [run["accuracy"] for run in self.runs(folder)]


def run_cells(
    cells: Iterable[Cell], root: Path, folder: Path, seeds: int, device: str | None, split: str = "random"
) -> None:
    """Runs the seeds that `folder` lacks. A data set that cannot be had is skipped, with a note."""

    @lru_cache(maxsize=1)
    def load(name: str) -> tuple[Data, dict[str, str]] | None:
        try:
            data = collate(load_dataset(name, root))
            Targets.of(data).check(split)
        except FileNotFoundError as error:
            print(f"Skipped: {error}", file=sys.stderr)
            return None
        return data, Record.digests_of(data)

    for cell in cells:
        file, record = cell.file(folder), cell.record(seeds, split)
        finished = len(record.finished_seeds(file)) >= seeds
        # Finished results need no download, but must be of the files that are there.
        loaded = None if finished and not (root / cell.dataset).exists() else load(cell.dataset)
        if loaded is None:
            continue
        record = replace(record, digests=loaded[1])
        if len(record.finished_seeds(file)) < seeds:
            print(f"{cell.dataset} {file.stem}", file=sys.stderr)
            with sole_writer(file):
                run_seeds(record, loaded[0], device=device, results_file=file)
