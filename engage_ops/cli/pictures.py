"""`engage explain` and `engage sparsity`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from engage_ops.explain import log_sparsity, pictures
from engage_ops.explain.view_pictures import draw_run
from engage_ops.train import Trainer, load_dataset, load_run
from engage_ops.train.config.resolve import resolve_settings
from engage_ops.train.data.datasets import canonical_name
from engage_ops.train.data.inputs import collate


def explain(arguments: argparse.Namespace) -> None:
    _check_picture_file(arguments.out, arguments.overwrite)
    trainer = load_run(arguments.folder, arguments.root, device=arguments.device)
    pictures.save(draw_run(trainer, arguments.items, arguments.names, arguments.seed), arguments.out)
    print(f"Wrote {arguments.out}")


def sparsity(arguments: argparse.Namespace) -> None:
    _check_picture_file(arguments.out, arguments.overwrite)
    datasets = {canonical_name(name): load_dataset(name, arguments.root) for name in arguments.datasets}
    curves: dict[str, dict[str, list[float]]] = {name: {} for name in datasets}
    for name, dataset in datasets.items():
        data = collate(dataset)
        for value in arguments.lambdas:
            chosen = {
                "lambda_e": value,
                "lambda_f": value,
                "epochs": arguments.epochs,
                "warmup": 0,
                "refresh": 1,
            }
            trainer = Trainer(data, device=arguments.device, **asdict(resolve_settings(data, chosen, name)))
            untrained = log_sparsity(trainer)
            history = [untrained, *trainer.fit(on_epoch=log_sparsity).history]
            curve = curves[name][f"lambda = {value:g}"] = [epoch["sparsity"] for epoch in history]
            print(f"{name}, lambda {value:g}: sparsity goes from {curve[0]:.3f} to {curve[-1]:.3f}")
    pictures.save(pictures.draw_sparsity(curves), arguments.out)
    print(f"Wrote {arguments.out}")


def _check_picture_file(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--out must end in .png, .pdf or .svg, got {out}")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists; add --overwrite, or choose another --out")
