"""A run: several seeds of one setting on a named data set, and the folder that keeps it."""

import os
import platform
import statistics
import time
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from tqdm.auto import tqdm

from ..config.settings import Settings
from ..config.spelling import find_name
from ..data.datasets import load_dataset
from ..distributed import rank, world_size
from ..evaluation.protocols import UnusableLabels, evaluate
from ..trainer import Trainer
from .storage import atomic_file, read_checkpoint, read_results, write_results

RESULTS, EMBEDDINGS, CHECKPOINT = "results.json", "embeddings.npy", "checkpoint.pt"
LATER_CHECKPOINTS = "checkpoint-seed{}.pt"  # each is removed once its seed is in the results


def run_seeds(
    data: Data,
    dataset: str,
    settings: Settings,
    seeds: int,
    *,
    device: str | None = None,
    results_file: Path | None = None,
    model_folder: Path | None = None,
) -> dict[str, Any]:
    """Trains and evaluates the seeds below `seeds` that `results_file` does not hold yet."""
    runs = finished_seeds(results_file, dataset, settings)
    for seed in range(len(runs), seeds):
        checkpoint = model_folder and model_folder / (LATER_CHECKPOINTS.format(seed) if seed else CHECKPOINT)
        started = time.perf_counter()
        trainer = Trainer(data, seed=seed, device=device, settings=settings).fit(checkpoint)
        if rank() > 0:
            continue
        embeddings = trainer.embed()
        run: dict[str, Any] = {
            "seed": seed,
            "accuracy": None,
            "validation_accuracy": None,
            "final_loss": trainer.history[-1]["loss"] if trainer.history else None,
            "seconds": round(time.perf_counter() - started, 2),
            "environment": _environment(trainer.device),
        }
        if model_folder and seed == 0:
            with atomic_file(model_folder / EMBEDDINGS) as file:
                np.save(file, embeddings.numpy())
        try:
            run["accuracy"], run["validation_accuracy"] = evaluate(embeddings, data.y, trainer.level, seed)
        except UnusableLabels as reason:
            tqdm.write(f"Evaluation is skipped: {reason}.")
        runs.append(run)
        if results_file:
            write_results(results_file, _results(dataset, settings, runs))
        if checkpoint and seed > 0:
            checkpoint.unlink()
    return _results(dataset, settings, runs)


def finished_seeds(results_file: Path | None, dataset: str, settings: Settings) -> list[dict[str, Any]]:
    if results_file is None or not results_file.exists():
        return []
    stored = read_results(results_file)
    changes = Settings.from_dict(stored["settings"]).differences(settings)
    if not find_name(dataset, [stored["dataset"]]):
        changes = [f"the data set was {stored['dataset']}, now {dataset}"]
    if changes:
        raise ValueError(f"{results_file} belongs to another run: {'; '.join(changes)}")
    return stored["runs"]


def stored_settings(folder: Path) -> dict[str, Any]:
    """The settings of the run in `folder`, or none if it has saved nothing yet."""
    for name, read in ((RESULTS, read_results), (CHECKPOINT, read_checkpoint)):
        if (folder / name).exists():
            return asdict(Settings.from_dict(read(folder / name)["settings"]))
    return {}


def load_run(folder: str | os.PathLike[str], root: str | os.PathLike[str], **arguments: Any) -> Trainer:
    """The first seed's trainer from the `--out` folder of `engage train`, with its data set from `root`."""
    dataset = load_dataset(read_results(Path(folder, RESULTS))["dataset"], root)
    return Trainer.load(Path(folder, CHECKPOINT), dataset, **arguments)


def run_files(folder: Path) -> list[Path]:
    """The files in `folder` that a run wrote."""
    patterns = (RESULTS, EMBEDDINGS, CHECKPOINT, LATER_CHECKPOINTS.format("*"))
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _results(dataset: str, settings: Settings, runs: list[dict[str, Any]]) -> dict[str, Any]:
    test, validation = (
        [run[key] for run in runs if run[key] is not None] for key in ("accuracy", "validation_accuracy")
    )
    return {
        "dataset": dataset,
        "seeds": len(runs),
        "accuracy_mean": statistics.fmean(test) if test else None,
        "accuracy_std": statistics.pstdev(test) if test else None,
        "validation_accuracy_mean": statistics.fmean(validation) if validation else None,
        "settings": asdict(settings),
        "runs": runs,
    }


def _environment(device: torch.device) -> Mapping[str, Any]:
    return {
        "device": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{platform.machine()} CPU",
        "threads": torch.get_num_threads(),
        "processes": world_size(),
        "torch": str(torch.__version__),
        "torch_geometric": version("torch_geometric"),
    }
