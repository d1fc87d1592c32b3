"""The commands and their flags. This module imports nothing but torch from outside."""

import argparse
import re
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, get_origin

from engage_ops import __version__
from engage_ops.train.config.parts import PARTS
from engage_ops.train.config.presets import METHODS
from engage_ops.train.config.settings import Settings

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
FIGURE_DATASETS = ["DD", "PROTEINS", "REDDIT-BINARY"]  # those of the paper's Fig. 4 and 5


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # Otherwise "-inf" and "-1e-2", which are valid lambdas, would be taken for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def make_parser() -> Parser:
    parser = Parser(prog="engage", description="Graph contrastive learning with guided views.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_train(commands)
    _add_paper_commands(commands)
    _add_picture_commands(commands)
    return parser


def _add_train(commands: Commands) -> None:
    train = _add(commands, "train:train", "Train an encoder on a data set, and evaluate it.", seeds=1)
    train.add_argument(
        "--dataset", required=True, metavar="NAME", help="a Planetoid, Amazon, WikiCS or TU set"
    )
    train.add_argument("--out", type=_path, metavar="DIR", help="for results, embeddings and a checkpoint")
    existing = train.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in --out")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    train.add_argument(
        "--method", metavar="|".join(METHODS), help="its objective and views; --guide steers them"
    )

    group = train.add_argument_group("settings", "The defaults are those tuned for the data set.")
    for setting in fields(Settings):
        choices = PARTS.get(setting.name) or setting.metadata["choices"]
        options: dict[str, Any] = {"type": setting.type, "metavar": "|".join(choices) or "N"}
        if setting.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif get_origin(setting.type) is tuple:
            options |= {"type": int, "nargs": "*"}
        flag = f"--{setting.name.replace('_', '-')}"
        group.add_argument(flag, default=argparse.SUPPRESS, help=setting.metadata["doc"], **options)


def _add_paper_commands(commands: Commands) -> None:
    reproduce = _add(commands, "paper:reproduce", "Make the paper's Tables 1-3, with controls.", seeds=5)
    reproduce.add_argument("--datasets", nargs="+", metavar="NAME", help="default: all 13 of the paper")
    for kind in PARTS:
        reproduce.add_argument(f"--{kind}s", nargs="+", metavar="NAME", help=f"run only these {kind}s")
    reproduce.add_argument("--tables-only", action="store_true", help="write the tables from what is stored")

    sweep = _add(commands, "paper:sweep", "Plot accuracy against both lambdas (the paper's Fig. 5).", seeds=5)
    sweep.add_argument(
        "--datasets", nargs="+", default=FIGURE_DATASETS, metavar="NAME", help="one panel each"
    )
    sweep.add_argument(
        "--lambdas", nargs="+", type=float, default=range(-3, 4), help="values of both lambdas"
    )
    sweep.add_argument("--objective", default="simclr", metavar="NAME")

    compare = _add(commands, "paper:compare", "Tabulate methods with their own and guided views.", seeds=5)
    compare.add_argument("--datasets", nargs="+", default=["Cora", "PROTEINS"], metavar="NAME")
    compare.add_argument("--methods", nargs="+", default=list(METHODS), metavar="NAME")
    for command in (reproduce, sweep, compare):
        command.add_argument(
            "--out", type=_path, required=True, metavar="DIR", help="the runs that it holds are reused"
        )


def _add_picture_commands(commands: Commands) -> None:
    explain = _add(commands, "pictures:explain", "Draw a run's graphs coloured by importance, and two views.")
    explain.add_argument("folder", type=_path, metavar="RUN", help="the --out folder of engage train")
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

    sparsity = _add(commands, "pictures:sparsity", "Plot sparsity during training (the paper's Fig. 4).")
    sparsity.add_argument("--datasets", nargs="+", default=FIGURE_DATASETS, metavar="NAME")
    sparsity.add_argument(
        "--lambdas", nargs="+", type=float, default=[2.0, -2.0], help="values of both lambdas"
    )
    sparsity.add_argument("--epochs", type=int, help="default: as tuned for the data set")
    for command in (explain, sparsity):
        command.add_argument("--out", type=_path, required=True, metavar="FILE", help="PNG, PDF or SVG")
        command.add_argument("--overwrite", action="store_true", help="replace --out")


def _add(commands: Commands, run: str, purpose: str, seeds: int = 0) -> Parser:
    """`run` is "module:function" in this package. The command has the function's name."""
    parser = commands.add_parser(run.partition(":")[2], help=purpose, description=purpose)
    parser.set_defaults(run=run)
    parser.add_argument("--root", type=_path, required=True, metavar="DIR", help="where the data sets are")
    if seeds:
        parser.add_argument(
            "--seeds", type=_count, default=seeds, metavar="N", help=f"how many (default: {seeds})"
        )
    parser.add_argument("--device", metavar="D", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, got '{text}'")
    return int(text)
