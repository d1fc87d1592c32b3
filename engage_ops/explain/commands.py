"""`engage explain` and `engage sparsity`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from engage_ops.explain.metrics import log_sparsity
from engage_ops.train import Trainer, load_dataset, load_run
from engage_ops.train.choices import resolve_settings
from engage_ops.train.commands import Parser, add_command, expanded_path
from engage_ops.train.datasets import canonical_name
from engage_ops.train.inputs import collate


def add_commands(commands: "argparse._SubParsersAction[Parser]") -> None:
    explain = add_command(commands, "explain", _explain)
    explain.add_argument("folder", type=expanded_path, metavar="RUN", help="the --out folder of engage train")
    explain.add_argument(
        "--graphs",
        "--nodes",
        dest="items",
        nargs="+",
        type=int,
        default=[0, 1, 2],
        metavar="I",
        help="what to draw",
    )
    explain.add_argument("--names", nargs="+", default=[], metavar="NAME", help="a label for each feature")
    explain.add_argument("--seed", type=int, default=0, help="of the views")

    sparsity = add_command(commands, "sparsity", _sparsity)
    sparsity.add_argument(
        "--datasets", nargs="+", default=["DD", "PROTEINS", "REDDIT-BINARY"], metavar="NAME"
    )
    sparsity.add_argument(
        "--lambdas", nargs="+", type=float, default=[2.0, -2.0], help="values of both lambdas"
    )
    sparsity.add_argument("--epochs", type=int, help="default: as tuned for the data set")
    for command in (explain, sparsity):
        command.add_argument(
            "--out", type=expanded_path, required=True, metavar="FILE", help="PNG, PDF or SVG"
        )
        command.add_argument("--overwrite", action="store_true", help="replace --out")


def _check_picture_file(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--out must end in .png, .pdf or .svg, got {out}")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists; add --overwrite, or choose another --out")


def _explain(arguments: argparse.Namespace) -> None:
    """Draw graphs of a trained run with importance as colour, beside the two views that it gives."""
    from engage_ops.explain import pictures  # matplotlib would slow every other command's start

    _check_picture_file(arguments.out, arguments.overwrite)
    trainer = load_run(arguments.folder, arguments.root, device=arguments.device)
    pictures.save(
        pictures.draw_explanations(trainer, arguments.items, arguments.names, arguments.seed), arguments.out
    )
    print(f"Wrote {arguments.out}")


def _sparsity(arguments: argparse.Namespace) -> None:
    """Plot the explanations' sparsity during training, as in the paper's Fig. 4."""
    from engage_ops.explain import pictures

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
