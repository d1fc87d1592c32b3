"""From the flags of a command to its data and the record of what it is asked to do."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from engage_ops.train import distributed
from engage_ops.train.config.parts import ENCODERS
from engage_ops.train.config.presets import Values
from engage_ops.train.config.resolve import checked_choices, resolve_settings
from engage_ops.train.config.settings import Settings
from engage_ops.train.config.spelling import find_name
from engage_ops.train.evaluation.targets import SPLITS, Targets
from engage_ops.train.runs.record import Record
from engage_ops.train.runs.sources import OPTIONS, Source
from engage_ops.train.runs.storage import read_settings

NO_DATA = "name the data: --dataset NAME --root DIR, --edges FILE or --molecules FILE"


def chosen_settings(arguments: argparse.Namespace) -> Values:
    """The flags, over the file of settings. They are checked before any data is read."""
    flags = {f.name: getattr(arguments, f"set_{f.name}", None) for f in fields(Settings)}
    flags = checked_choices(flags | {"method": arguments.method})
    try:
        return (checked_choices(read_settings(arguments.settings)) if arguments.settings else {}) | flags
    except TypeError as error:
        raise ValueError(f"{arguments.settings}: {error}") from error


def given_source(arguments: argparse.Namespace, earlier: Source | None = None) -> Source | None:
    """The data that the flags name. What they leave out is as in an `earlier` source of that kind."""
    names = {*OPTIONS, *(name for options in OPTIONS.values() for name in options)}
    given = {name: value for name in sorted(names) if (value := getattr(arguments, name, None)) is not None}
    given = {
        name: str(value.absolute()) if isinstance(value, Path) else value for name, value in given.items()
    }
    kind = next((kind for kind in OPTIONS if kind in given), earlier and earlier.kind)
    if kind is None:
        return None
    if protocol(arguments):
        del given["split"]
    elif kind == "dataset" and "split" in given:
        raise ValueError(f"--split must be given or random for a data set, got '{given['split']}'")
    if stray := sorted(given.keys() - {kind, *OPTIONS[kind]}):
        raise ValueError(f"--{stray[0]} does not go with --{kind}")
    return Source((earlier.options if earlier and earlier.kind == kind else {}) | given)


def protocol(arguments: argparse.Namespace) -> str | None:
    """`--split`, unless that names a column."""
    split = getattr(arguments, "split", None)
    return find_name(split, SPLITS) if split else None


def read_data(source: Source | None) -> Data:
    if source is None:
        raise ValueError(NO_DATA)
    with distributed.first_rank_first():  # it may have to download
        data, summary = source.load()
    if summary and distributed.rank() == 0:
        print(f"{source.name}: {summary}")
    return data


def make_record(
    arguments: argparse.Namespace, chosen: Values, seeds: int, earlier: Record | None = None
) -> tuple[Record, Data]:
    """A run that continues keeps all that the flags leave out, even if a later release has other defaults."""
    source = given_source(arguments, earlier.source if earlier else None)
    data = read_data(source)
    assert source is not None
    settings = resolve_settings(data, chosen, source.dataset, earlier.settings if earlier else None)
    for name, what in (("edge_attr", "features"), ("edge_weight", "weights")):
        if name in data and name not in ENCODERS[settings.encoder].arguments and distributed.rank() == 0:
            readers = [encoder for encoder, kind in ENCODERS.items() if name in kind.arguments]
            print(f"{source.name}: {settings.encoder} ignores the edges' {what}; {readers[0]} reads them")
    flags = {"split": protocol(arguments), "task": arguments.task, "few": arguments.few}
    evaluation: dict[str, Any] = dict(earlier.evaluation if earlier else {"split": _default_split(source)})
    evaluation |= {name: value for name, value in flags.items() if value is not None}
    Targets.of(data).check(evaluation["split"], evaluation.get("task"))
    return Record(source, settings, seeds, evaluation, Record.digests_of(data)), data


def _default_split(source: Source) -> str:
    """The paper's, for a data set with a name: its own masks serve only when asked for."""
    if "split" in source.options:
        return "given"
    return "scaffold" if source.kind == "molecules" else "random"


def check_new_file(out: Path, overwrite: bool) -> None:
    if out.is_dir():
        raise IsADirectoryError(f"--out {out} is a folder, not a file")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists; add --overwrite, or choose another --out")
