"""`engage explain` and `engage sparsity`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from engage_ops.explain import log_sparsity, pictures
from engage_ops.explain.view_pictures import draw_run
from engage_ops.train import Trainer, load_dataset
from engage_ops.train.config.resolve import resolve_settings
from engage_ops.train.data.datasets import canonical_name
from engage_ops.train.data.inputs import collate

from .explained_run import run_and_items
from .request import check_new_file


def explain(arguments: argparse.Namespace) -> None:
    _check_picture_file(arguments.out, arguments.overwrite)
    trainer, items = run_and_items(arguments)
    ids, smiles = trainer.data.get("ids"), trainer.data.get("smiles")
    titles = [ids[item] for item in items] if ids else None
    pictures.save(draw_run(trainer, items, arguments.names, arguments.seed, smiles, titles), arguments.out)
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
    check_new_file(out, overwrite)
