"""`engage train`, `engage reproduce`, `engage sweep` and `engage compare`."""

import argparse
import re
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NoReturn, get_origin

from . import distributed
from .choices import PARTS, resolve_device, resolve_settings
from .datasets import canonical_name, load_dataset
from .inputs import collate
from .methods import METHODS
from .names import match_name
from .reproduce.cells import run_cells
from .reproduce.methods import format_methods, method_cells
from .reproduce.paper import DATASETS
from .reproduce.sweep import LAMBDAS, draw_sweep, sweep_cells
from .reproduce.tables import format_tables, table_cells
from .runs import RESULTS, run_files, run_seeds
from .settings import Settings
from .storage import atomic_file
from .trainer import Trainer


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # Otherwise "-inf" and "-1e-2", which are valid lambdas, would be taken for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf$)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def add_commands(commands: "argparse._SubParsersAction[Parser]") -> None:
    train = add_command(commands, "train", _train, seeds=1)
    train.add_argument(
        "--dataset", required=True, metavar="NAME", help="a Planetoid, Amazon, WikiCS or TU set"
    )
    train.add_argument(
        "--out", type=expanded_path, metavar="DIR", help="for results, embeddings and a checkpoint"
    )
    existing = train.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in --out")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    train.add_argument(
        "--method", metavar="|".join(METHODS), help="its objective and views; --guide steers them"
    )
    _add_settings(train)

    reproduce = add_command(commands, "reproduce", _reproduce, seeds=5)
    reproduce.add_argument("--datasets", nargs="+", metavar="NAME", help="default: all 13 of the paper")
    for kind in PARTS:
        reproduce.add_argument(f"--{kind}s", nargs="+", metavar="NAME", help=f"run only these {kind}s")
    reproduce.add_argument("--tables-only", action="store_true", help="write the tables from what is stored")

    sweep = add_command(commands, "sweep", _sweep, seeds=5)
    sweep.add_argument(
        "--datasets",
        nargs="+",
        default=["DD", "PROTEINS", "REDDIT-BINARY"],
        metavar="NAME",
        help="one panel each",
    )
    sweep.add_argument("--lambdas", nargs="+", type=float, default=LAMBDAS, help="values of both lambdas")
    sweep.add_argument("--objective", default="simclr", metavar="NAME")
    compare = add_command(commands, "compare", _compare, seeds=5)
    compare.add_argument("--datasets", nargs="+", default=["Cora", "PROTEINS"], metavar="NAME")
    compare.add_argument("--methods", nargs="+", default=list(METHODS), metavar="NAME")
    for command in (reproduce, sweep, compare):
        command.add_argument(
            "--out", type=expanded_path, required=True, metavar="DIR", help="its results are reused"
        )


def _train(arguments: argparse.Namespace) -> None:
    """Train an encoder on a data set, and evaluate its embeddings."""
    given = {f.name: getattr(arguments, f.name) for f in fields(Settings) if hasattr(arguments, f.name)}
    # Whatever can be refused is refused before the data is loaded, and before an old run is removed.
    Settings.from_dict(given)
    for kind in given.keys() & PARTS.keys():
        match_name(kind, given[kind], PARTS[kind])
    method = arguments.method and match_name("method", arguments.method, METHODS)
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
    settings = resolve_settings(data, given | {"method": method}, name)
    if out and arguments.overwrite:
        Trainer(data, device=arguments.device, **asdict(settings))  # refuses what only the data can rule out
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


def _reproduce(arguments: argparse.Namespace) -> None:
    """Regenerate the paper's Tables 1-3 with their controls. Run it again to continue."""
    cells = table_cells()
    for kind, known in (PARTS | {"dataset": DATASETS}).items():
        if names := getattr(arguments, f"{kind}s"):
            chosen = [match_name(kind, canonical_name(name), known) for name in names]
            cells = [cell for cell in cells if getattr(cell, kind) in chosen]
    try:
        if not arguments.tables_only:
            run_cells(cells, arguments.root, arguments.out, arguments.seeds, arguments.device)
    finally:
        tables = format_tables(arguments.out)
        with atomic_file(arguments.out / "tables.md") as file:
            file.write(tables.encode())
    print(tables)


def _sweep(arguments: argparse.Namespace) -> None:
    """Plot accuracy against lambda_e and lambda_f, as in the paper's Fig. 5. Run it again to continue."""
    objective = match_name("objective", arguments.objective, PARTS["objective"])
    datasets = [match_name("dataset", canonical_name(name), DATASETS) for name in arguments.datasets]
    lambdas = sorted(set(arguments.lambdas))
    cells = sweep_cells(datasets, objective, lambdas)
    run_cells(cells, arguments.root, arguments.out, arguments.seeds, arguments.device)
    picture = arguments.out / f"sweep-{objective}.png"
    draw_sweep(arguments.out, datasets, objective, lambdas, picture)
    print(f"Wrote {picture}")


def _compare(arguments: argparse.Namespace) -> None:
    """Tabulate published methods with their own and with guided views. Run it again to continue."""
    datasets = [match_name("dataset", canonical_name(name), DATASETS) for name in arguments.datasets]
    methods = [match_name("method", name, METHODS) for name in arguments.methods]
    rows = [row for dataset in datasets for row in method_cells(dataset, methods).values()]
    cells = [cell for row in rows for cell in row.values()]
    run_cells(cells, arguments.root, arguments.out, arguments.seeds, arguments.device)
    table = format_methods(datasets, methods, arguments.root, arguments.out, arguments.device)
    with atomic_file(arguments.out / "methods.md") as file:
        file.write(table.encode())
    print(table)


def add_command(
    commands: "argparse._SubParsersAction[Parser]", name: str, run: Any, seeds: int = 0
) -> Parser:
    parser = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    parser.add_argument(
        "--root", type=expanded_path, required=True, metavar="DIR", help="where the data sets are"
    )
    if seeds:
        parser.add_argument(
            "--seeds", type=_count, default=seeds, metavar="N", help=f"how many (default: {seeds})"
        )
    parser.add_argument("--device", metavar="D", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    return parser


def _add_settings(parser: Parser) -> None:
    group = parser.add_argument_group("settings", "The defaults are those tuned for the data set.")
    for setting in fields(Settings):
        choices = PARTS.get(setting.name) or setting.metadata["choices"]
        options: dict[str, Any] = {"type": setting.type, "metavar": "|".join(choices) or "N"}
        if setting.type is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif get_origin(setting.type) is tuple:
            options |= {"type": int, "nargs": "*"}
        flag = f"--{setting.name.replace('_', '-')}"
        group.add_argument(flag, default=argparse.SUPPRESS, help=setting.metadata["doc"], **options)


def expanded_path(text: str) -> Path:
    return Path(text).expanduser()


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, got '{text}'")
    return int(text)
