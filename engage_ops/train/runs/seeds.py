"""A run: several seeds of one setting, each trained and evaluated."""

import math
import platform
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from tqdm.auto import tqdm

from engage_ops import __version__

from ..data.embedding_files import input_rows
from ..data.features import Features
from ..distributed import rank, world_size
from ..evaluation.labels import UnusableLabels
from ..evaluation.targets import Targets
from ..trainer import Trainer
from .checkpoint import CHECKPOINT_FILE
from .record import Record, Run
from .storage import atomic_file

EMBEDDINGS = "embeddings.npy"
LATER_CHECKPOINTS = "checkpoint-seed{}.pt"  # each is removed once its seed is in the results


def run_seeds(
    record: Record,
    data: Data,
    *,
    device: str | None = None,
    results_file: Path | None = None,
    model_folder: Path | None = None,
    features: Features | None = None,
) -> list[Run]:
    """Trains and evaluates the seeds that `results_file` does not hold yet, and returns all."""
    runs, targets = record.finished_seeds(results_file), Targets.of(data)
    for seed in range(len(runs), record.seeds):
        name = LATER_CHECKPOINTS.format(seed) if seed else CHECKPOINT_FILE
        checkpoint, started = model_folder and model_folder / name, time.perf_counter()
        trainer = Trainer(data, seed=seed, device=device, settings=record.settings, features=features)
        if features is None and rank() == 0 and (description := trainer.features.describe()):
            tqdm.write(f"Features of {description}")
        features = trainer.fit(checkpoint).features  # they do not depend on the seed
        if rank() > 0:
            continue
        embeddings = trainer.embed()
        run: Run = {
            "seed": seed,
            "accuracy": None,
            "validation_accuracy": None,
            "final_loss": trainer.history[-1]["loss"] if trainer.history else None,
            "seconds": round(time.perf_counter() - started, 2),
            "release": __version__,
            "environment": _environment(trainer.device),
        }
        if model_folder and seed == 0:
            with atomic_file(model_folder / EMBEDDINGS) as file:
                np.save(file, input_rows(embeddings, data))
        try:
            figures = targets.evaluate(embeddings, trainer.level, seed, **record.evaluation)
            run["accuracy"], run["validation_accuracy"] = (None if math.isnan(v) else v for v in figures)
            run |= figures.details()
        except UnusableLabels as reason:
            tqdm.write(f"Evaluation is skipped: {reason}.")
        runs.append(run)
        if results_file:
            record.write(results_file, runs)
        if checkpoint and seed > 0:
            checkpoint.unlink()
    return runs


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
