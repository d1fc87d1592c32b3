"""`engage compare`."""

import argparse

from engage_ops.train.runs.comparison import format_comparison, run_comparison
from engage_ops.train.runs.storage import atomic_file

from .paper import compare_methods
from .request import NO_DATA, chosen_settings, given_source, make_record


def compare(arguments: argparse.Namespace) -> None:
    chosen = chosen_settings(arguments)
    if given_source(arguments) is None:
        if not (arguments.root and arguments.out) or chosen or arguments.task or arguments.few:
            raise ValueError(f"{NO_DATA}. The table of methods needs --root and --out, and takes no settings")
        return compare_methods(arguments)
    if arguments.datasets or arguments.methods:
        raise ValueError("--datasets and --methods ask for the table of methods, which takes no other data")
    record, data = make_record(arguments, chosen | {"guide": "sam"}, arguments.seeds)
    if data.y is None:
        raise ValueError("a comparison needs labels, and the data has none; name their column with --label")
    table = format_comparison(run_comparison(record, data, arguments.out, arguments.device))
    if arguments.out:
        with atomic_file(arguments.out / "guides.md") as file:
            file.write(table.encode())
    print(table, end="")
