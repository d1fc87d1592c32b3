"""The commands and their flags. This module imports nothing but torch from outside."""

import argparse
import re
from typing import Any, NoReturn, TypeAlias

from engage_ops import __version__
from engage_ops.train.config.parts import PARTS

from .explain_flags import add_explainer_flags
from .flags import add_data, add_evaluation, add_root, add_settings, count, path, positive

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
    _add_embed(commands)
    _add_compare(commands)
    _add_tune(commands)
    _add_paper_commands(commands)
    _add_picture_commands(commands)
    return parser


def _add_train(commands: Commands) -> None:
    train = _add(commands, "train:train", "Train an encoder, and evaluate it.")
    train.add_argument("--seeds", type=count, metavar="N", help="how many (default: 1)")
    train.add_argument("--out", type=path, metavar="DIR", help="for results, embeddings and a checkpoint")
    existing = train.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in --out")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    add_data(train)
    add_evaluation(train)
    add_settings(train, "The defaults are those that suit the data.")


def _add_embed(commands: Commands) -> None:
    embed = _add(commands, "embed:embed", "Embed data with a trained model.")
    embed.add_argument("folder", type=path, metavar="RUN", help="the --out folder of train, or a checkpoint")
    _add_out_file(embed, ".csv or .parquet with ids, or .npy")
    add_data(embed)


def _add_compare(commands: Commands) -> None:
    compare = _add(commands, "compare:compare", "Tabulate SAM beside its controls, or the methods.", seeds=5)
    compare.add_argument("--out", type=path, metavar="DIR", help="the runs that it holds are reused")
    add_data(compare)
    add_evaluation(compare)
    add_settings(compare, "They hold for every row.", without=("guide",))
    methods = compare.add_argument_group(
        "methods", "With --root and --out but no data: the table of methods."
    )
    methods.add_argument("--datasets", nargs="+", metavar="NAME", help="default: Cora and PROTEINS")
    methods.add_argument("--methods", nargs="+", metavar="NAME", help="default: all")


def _add_tune(commands: Commands) -> None:
    tune = _add(commands, "tune:tune", "Search settings by validation, for train --settings.")
    tune.add_argument("--minutes", type=positive, default=10, metavar="M", help="the budget (default: 10)")
    tune.add_argument("--trials", type=count, metavar="N", help="stop after this many")
    _add_out_file(tune, "the best settings, as JSON")
    add_data(tune)
    add_evaluation(tune)
    add_settings(
        tune, "The search starts from --settings or the defaults, and never varies a flag's setting."
    )


def _add_paper_commands(commands: Commands) -> None:
    reproduce = _add(commands, "paper:reproduce", "Make the paper's Tables 1-3, with controls.", seeds=5)
    reproduce.add_argument("--datasets", nargs="+", metavar="NAME", help="default: all 13 of the paper")
    for kind in PARTS:
        reproduce.add_argument(f"--{kind}s", nargs="+", metavar="NAME", help=f"run only these {kind}s")
    reproduce.add_argument(
        "--split", choices=["random", "given"], default="random", help="the paper's, or the data sets' own"
    )
    reproduce.add_argument("--tables-only", action="store_true", help="write the tables from what is stored")

    sweep = _add(commands, "paper:sweep", "Plot accuracy against both lambdas (the paper's Fig. 5).", seeds=5)
    sweep.add_argument(
        "--datasets", nargs="+", default=FIGURE_DATASETS, metavar="NAME", help="one panel each"
    )
    sweep.add_argument(
        "--lambdas", nargs="+", type=float, default=range(-3, 4), help="values of both lambdas"
    )
    sweep.add_argument("--objective", default="simclr", metavar="NAME")

    for command in (reproduce, sweep):
        add_root(command)
        command.add_argument(
            "--out", type=path, required=True, metavar="DIR", help="the runs that it holds are reused"
        )


def _add_picture_commands(commands: Commands) -> None:
    explain = _add(commands, "pictures:explain", "Draw what a run's views keep, or what decides a label.")
    explain.add_argument("folder", type=path, metavar="RUN", help="the --out folder of engage train")
    explain.add_argument("--graphs", nargs="+", metavar="I", help="what to draw, by number from 0")
    explain.add_argument(
        "--nodes",
        dest="nodes_or_table",
        nargs="+",
        metavar="I",
        help="the same; with --edges, the node table",
    )
    explain.add_argument("--ids", nargs="+", metavar="ID", help="what to draw, by its id in your files")
    add_data(explain, node_table=False)
    explain.add_argument("--names", nargs="+", default=[], metavar="NAME", help="a label for each feature")
    explain.add_argument("--seed", type=int, default=0, help="of the views, or of the search")
    add_explainer_flags(explain)

    sparsity = _add(commands, "pictures:sparsity", "Plot sparsity during training (the paper's Fig. 4).")
    sparsity.add_argument("--datasets", nargs="+", default=FIGURE_DATASETS, metavar="NAME")
    sparsity.add_argument(
        "--lambdas", nargs="+", type=float, default=[2.0, -2.0], help="values of both lambdas"
    )
    sparsity.add_argument("--epochs", type=int, help="default: as tuned for the data set")
    add_root(sparsity)
    for command in (explain, sparsity):
        _add_out_file(command, "PNG, PDF or SVG")


def _add_out_file(command: Parser, content: str) -> None:
    command.add_argument("--out", type=path, required=True, metavar="FILE", help=content)
    command.add_argument("--overwrite", action="store_true", help="replace --out")


def _add(commands: Commands, run: str, purpose: str, seeds: int = 0) -> Parser:
    """`run` is "module:function" in this package. The command has the function's name."""
    parser = commands.add_parser(run.partition(":")[2], help=purpose, description=purpose)
    parser.set_defaults(run=run)
    if seeds:
        parser.add_argument(
            "--seeds", type=count, default=seeds, metavar="N", help=f"how many (default: {seeds})"
        )
    parser.add_argument("--device", metavar="D", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    return parser
