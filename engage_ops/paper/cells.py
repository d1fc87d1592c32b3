"""A cell of a table or plot is one run, kept as one results file."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from torch_geometric.data import Data

from engage_ops.train.config.parts import PARTS
from engage_ops.train.config.resolve import resolve_settings
from engage_ops.train.config.settings import Settings
from engage_ops.train.data.datasets import load_dataset
from engage_ops.train.data.inputs import collate
from engage_ops.train.runs.seeds import finished_seeds, run_seeds
from engage_ops.train.runs.storage import read_results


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

    def accuracies(self, folder: Path) -> list[float]:
        """The test accuracy of each seed that is stored."""
        file = self.file(folder)
        return [run["accuracy"] for run in read_results(file)["runs"]] if file.exists() else []


def run_cells(cells: Iterable[Cell], root: Path, folder: Path, seeds: int, device: str | None) -> None:
    """Runs the seeds that `folder` lacks. A data set that cannot be had is skipped, with a note."""

    @lru_cache(maxsize=1)
    def load(name: str) -> Data:
        return collate(load_dataset(name, root))

    missing: set[str] = set()
    for cell in cells:
        file, settings = cell.file(folder), cell.settings()
        if cell.dataset in missing or len(finished_seeds(file, cell.dataset, settings)) >= seeds:
            continue
        try:
            data = load(cell.dataset)
        except FileNotFoundError as error:
            print(f"Skipped: {error}", file=sys.stderr)
            missing.add(cell.dataset)
            continue
        print(f"{cell.dataset} {file.stem}", file=sys.stderr)
        run_seeds(data, cell.dataset, settings, seeds, device=device, results_file=file)
