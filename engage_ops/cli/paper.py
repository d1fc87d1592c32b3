"""`engage reproduce`, `engage sweep`, and the table of methods of `engage compare`."""

import argparse

from engage_ops.paper.cells import run_cells
from engage_ops.paper.method_table import format_methods, method_cells
from engage_ops.paper.published import DATASETS, SETS_WITH_A_SPLIT
from engage_ops.paper.sweep import draw_sweep, sweep_cells
from engage_ops.paper.tables import format_tables, table_cells
from engage_ops.train.config.parts import PARTS
from engage_ops.train.config.presets import METHODS
from engage_ops.train.config.spelling import match_name
from engage_ops.train.data.datasets import canonical_name
from engage_ops.train.runs.storage import atomic_file


def reproduce(arguments: argparse.Namespace) -> None:
    cells = table_cells()
    for kind, known in (PARTS | {"dataset": DATASETS}).items():
        if names := getattr(arguments, f"{kind}s"):
            chosen = [match_name(kind, canonical_name(name), known) for name in names]
            cells = [cell for cell in cells if getattr(cell, kind) in chosen]
    if arguments.split == "given":
        cells = [cell for cell in cells if cell.dataset in SETS_WITH_A_SPLIT]
        if not cells:
            raise ValueError(f"--split given needs one of {', '.join(SETS_WITH_A_SPLIT)}")
    try:
        if not arguments.tables_only:
            run_cells(
                cells, arguments.root, arguments.out, arguments.seeds, arguments.device, arguments.split
            )
    finally:
        tables = format_tables(arguments.out)
        with atomic_file(arguments.out / "tables.md") as file:
            file.write(tables.encode())
    print(tables)


def sweep(arguments: argparse.Namespace) -> None:
    objective = match_name("objective", arguments.objective, PARTS["objective"])
    datasets = [match_name("dataset", canonical_name(name), DATASETS) for name in arguments.datasets]
    lambdas = sorted(set(arguments.lambdas))
    cells = sweep_cells(datasets, objective, lambdas)
    run_cells(cells, arguments.root, arguments.out, arguments.seeds, arguments.device)
    picture = arguments.out / f"sweep-{objective}.png"
    draw_sweep(arguments.out, datasets, objective, lambdas, picture)
    print(f"Wrote {picture}")


def compare_methods(arguments: argparse.Namespace) -> None:
    names = arguments.datasets or ["Cora", "PROTEINS"]
    datasets = [match_name("dataset", canonical_name(name), DATASETS) for name in names]
    methods = [match_name("method", name, METHODS) for name in arguments.methods or METHODS]
    rows = [row for dataset in datasets for row in method_cells(dataset, methods).values()]
    cells = [cell for row in rows for cell in row.values()]
    run_cells(cells, arguments.root, arguments.out, arguments.seeds, arguments.device)
    table = format_methods(datasets, methods, arguments.root, arguments.out, arguments.device)
    with atomic_file(arguments.out / "methods.md") as file:
        file.write(table.encode())
    print(table)
