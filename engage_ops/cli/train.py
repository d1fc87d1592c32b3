"""`engage train`."""

import argparse
from contextlib import nullcontext

from engage_ops.train import distributed
from engage_ops.train.config.resolve import resolve_device
from engage_ops.train.evaluation.accuracy import number_style, unit
from engage_ops.train.runs.folder import RunFolder
from engage_ops.train.runs.record import Record, Run
from engage_ops.train.runs.seeds import run_seeds

from .request import chosen_settings, given_source, make_record


def train(arguments: argparse.Namespace) -> None:
    # Whatever can be refused is refused before the data is loaded.
    chosen, out = chosen_settings(arguments), arguments.out
    if out is None and (arguments.resume or arguments.overwrite):
        raise ValueError("--resume and --overwrite need --out")
    distributed.join_torchrun(resolve_device(arguments.device))
    with RunFolder.open(out, arguments.resume, arguments.overwrite) if out else nullcontext() as folder:
        earlier = folder.earlier(given_source(arguments)) if folder else None
        if folder and folder.current != out and distributed.rank() == 0:
            print(f"Continuing the run that is to replace the one in {out}")
        record, data = make_record(
            arguments, chosen, arguments.seeds or (earlier.seeds if earlier else 1), earlier
        )
        runs = (
            folder.run(record, data, arguments.device)
            if folder
            else run_seeds(record, data, device=arguments.device)
        )
    if distributed.rank() == 0:
        _report(record, runs)


def _report(record: Record, runs: list[Run]) -> None:
    results = record.results(runs)
    if results["accuracy_mean"] is None:
        return
    name, metric, last = results["dataset"], results["metric"], runs[-1]
    mean, std = (format(results[key], number_style(metric)) for key in ("accuracy_mean", "accuracy_std"))
    if "used" in last:
        print(f"{name}: {last['split']} split, {last['used']:,} rows used, {last['left_out']:,} left out")
    print(f"{name}: {metric} {mean} +- {std}{unit(metric)} over {len(runs)} seed(s)")
