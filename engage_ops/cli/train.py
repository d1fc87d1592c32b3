"""`engage train`."""

import argparse
from dataclasses import fields
from pathlib import Path

from engage_ops.train import distributed
from engage_ops.train.config.resolve import checked_choices, resolve_device, resolve_settings
from engage_ops.train.config.settings import Settings
from engage_ops.train.data.datasets import canonical_name, load_dataset
from engage_ops.train.data.inputs import collate
from engage_ops.train.runs.seeds import RESULTS, run_files, run_seeds, stored_settings
from engage_ops.train.trainer import Trainer


def train(arguments: argparse.Namespace) -> None:
    given = {f.name: getattr(arguments, f.name) for f in fields(Settings) if hasattr(arguments, f.name)}
    # Whatever can be refused is refused before the data is loaded, and before an old run is removed.
    given = checked_choices(given | {"method": arguments.method})
    device = resolve_device(arguments.device)
    out: Path | None = arguments.out
    if out is None and (arguments.resume or arguments.overwrite):
        raise ValueError("--resume and --overwrite need --out")
    if out and out.exists() and not out.is_dir():
        raise NotADirectoryError(f"--out {out} is a file, not a folder")
    if out and run_files(out) and not (arguments.resume or arguments.overwrite):
        raise FileExistsError(
            f"{out} already holds a run; add --resume or --overwrite, or choose another --out"
        )
    if out:
        out.mkdir(parents=True, exist_ok=True)  # so that a folder that cannot be made fails before training

    distributed.join_torchrun(device)
    name = canonical_name(arguments.dataset)
    with distributed.first_rank_first():
        data = collate(load_dataset(name, arguments.root))
    # A run continues with its own settings, even if a later release ships others.
    earlier = stored_settings(out) if out and arguments.resume else None
    settings = resolve_settings(data, given, name, Settings.from_dict(earlier) if earlier else None)
    if out and arguments.overwrite:
        Trainer(data, device=arguments.device, settings=settings)  # refuses what only the data can rule out
        with distributed.first_rank_first():
            for file in run_files(out):
                file.unlink(missing_ok=True)
    results_file = out and out / RESULTS
    results = run_seeds(
        data,
        name,
        settings,
        arguments.seeds,
        device=arguments.device,
        results_file=results_file,
        model_folder=out,
    )
    if results["accuracy_mean"] is not None and distributed.rank() == 0:
        mean, std, seeds = (results[key] for key in ("accuracy_mean", "accuracy_std", "seeds"))
        print(f"{name}: accuracy {mean:.2f} +- {std:.2f} % over {seeds} seed(s)")
