"""`engage explain` and `engage sparsity`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure

from engage_ops.explain import log_sparsity, pictures
from engage_ops.explain.drawing.subjects import check_items
from engage_ops.explain.view_pictures import draw_run
from engage_ops.train import Trainer, load_dataset
from engage_ops.train.config.resolve import resolve_settings
from engage_ops.train.data.datasets import canonical_name
from engage_ops.train.data.inputs import collate
from engage_ops.train.runs.storage import atomic_file

from .explained_run import run_and_items
from .predictions import draw_predictions
from .request import check_new_file

TITLE_LETTERS = 32  # what fits above a panel


def explain(arguments: argparse.Namespace) -> None:
    _check_picture_file(arguments.out, arguments.overwrite)
    if arguments.chosen_class is not None and not arguments.explainer:
        raise ValueError("--class needs --explainer, since a guide knows no classes")
    trainer, items = run_and_items(arguments)
    check_items(items, trainer.graph.num_items, trainer.level)
    ids = trainer.data.get("ids")
    titles = [_shortened(ids[item]) if ids else f"{trainer.level} {item}" for item in items]
    if arguments.explainer:
        figure = draw_predictions(arguments, trainer, items, titles)
    else:
        figure = draw_run(trainer, items, arguments.names, arguments.seed, trainer.data.get("smiles"), titles)
    _write(figure, arguments.out)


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
    _write(pictures.draw_sparsity(curves), arguments.out)


def _check_picture_file(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--out must end in .png, .pdf or .svg, got {out}")
    check_new_file(out, overwrite)


def _write(figure: Figure, out: Path) -> None:
    with atomic_file(out) as file:
        figure.savefig(file, format=out.suffix[1:].lower(), dpi=pictures.DPI)
    print(f"Wrote {out}")


def _shortened(title: str) -> str:
    return title if len(title) <= TITLE_LETTERS else f"{title[: TITLE_LETTERS - 1]}…"
