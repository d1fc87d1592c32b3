"""The flags that several commands share."""

import argparse
import math
from dataclasses import fields
from pathlib import Path
from typing import Any, get_origin

from engage_ops.train.config.parts import PARTS
from engage_ops.train.config.presets import METHODS
from engage_ops.train.config.settings import Settings


def add_data(parser: argparse.ArgumentParser, node_table: bool = True) -> None:
    group = parser.add_argument_group("data", "One of --dataset, --edges and --molecules, with its flags.")
    kind = group.add_mutually_exclusive_group()
    kind.add_argument("--dataset", metavar="NAME", help="a Planetoid, Amazon, WikiCS or TU set in --root")
    kind.add_argument("--edges", type=path, metavar="FILE", help="a CSV, TSV or Parquet table of edges")
    kind.add_argument("--molecules", type=path, metavar="FILE", help="such a table with a column of SMILES")
    add_root(group, required=False)
    if node_table:
        group.add_argument("--nodes", type=path, metavar="FILE", help="a table with a row for each node")
    for name, several, purpose in (
        ("id", False, "the ids of the nodes or molecules"),
        ("features", True, "the nodes' features: numbers or categories"),
        ("categorical", True, "features that are categories, though they look like numbers"),
        ("label", True, "labels, for evaluation alone"),
        ("smiles", False, "the molecules (default: smiles)"),
        ("source", False, "one end of each edge (default: the first column)"),
        ("target", False, "its other end (default: the second)"),
        ("weight", False, "the edges' weights"),
    ):
        group.add_argument(f"--{name}", nargs="+" if several else None, metavar="COLUMN", help=purpose)
    group.add_argument("--directed", action="store_true", default=None, help="edges go from source to target")
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="SIGN", help=". or , where 1,234 leaves it open"
    )
    group.add_argument(
        "--split",
        metavar="COLUMN",
        help="train, validation or test for each row; or one of the words given, random and scaffold",
    )


def add_root(parser: argparse._ActionsContainer, required: bool = True) -> None:
    parser.add_argument("--root", type=path, required=required, metavar="DIR", help="where the data sets are")


def add_evaluation(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("evaluation")
    group.add_argument(
        "--task", type=str.lower, choices=["classes", "binary", "regression"], help="default: from the labels"
    )
    group.add_argument("--few", type=count, metavar="N", help="train on only N labels of each class")


def add_settings(parser: argparse.ArgumentParser, note: str, without: tuple[str, ...] = ()) -> None:
    group = parser.add_argument_group("settings", note)
    group.add_argument(
        "--settings", type=path, metavar="FILE", help="as engage tune writes; flags override it"
    )
    group.add_argument(
        "--method", metavar="|".join(METHODS), help="its objective and views; a guide steers them"
    )
    for setting in (setting for setting in fields(Settings) if setting.name not in without):
        choices = PARTS.get(setting.name) or setting.metadata["choices"]
        options: dict[str, Any] = {"type": setting.type, "metavar": "|".join(choices) or "N"}
        if setting.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif get_origin(setting.type) is tuple:
            options |= {"type": int, "nargs": "*"}
        # --features names the columns of a table.
        flag = "--features-as" if setting.name == "features" else f"--{setting.name.replace('_', '-')}"
        group.add_argument(flag, dest=f"set_{setting.name}", help=setting.metadata["doc"], **options)


def path(text: str) -> Path:
    return Path(text).expanduser()


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, got '{text}'")
    return int(text)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0, got '{text}'")
    return float(text)
