"""`engage tune`."""

import argparse
import shlex
from dataclasses import asdict
from typing import Any

from engage_ops import __version__
from engage_ops.train.config.settings import Settings
from engage_ops.train.evaluation.accuracy import number_style
from engage_ops.train.runs.record import Record
from engage_ops.train.runs.storage import SETTINGS, sole_writer, write_results
from engage_ops.train.runs.tuning import Trial, search

from .request import check_new_file, chosen_settings, make_record


def tune(arguments: argparse.Namespace) -> None:
    chosen, out = chosen_settings(arguments), arguments.out
    # A file of settings is where the search starts; only flags hold a setting still.
    fixed = set(chosen_settings(argparse.Namespace(**vars(arguments) | {"settings": None})))
    check_new_file(out, arguments.overwrite)
    with sole_writer(out):
        record, data = make_record(arguments, chosen, seeds=1)
        if data.y is None:
            raise ValueError("tuning needs labels, and the data has none; name their column with --label")
        start, seconds, trials = record.settings, 60 * arguments.minutes, []
        for trial in search(
            data, start, fixed, record.evaluation, seconds, arguments.trials, arguments.device
        ):
            trials.append(trial)
            write_results(out, _content(record, trials), SETTINGS)  # an interrupted search keeps its best
            changes = ", ".join(f"{name} {value}" for name, value in _changes(start, trial).items())
            print(
                f"Trial {len(trials)}: {_figure(trial)}; {changes or 'the settings at the start'}", flush=True
            )
    if not trials:
        raise ValueError(
            f"no trial finished in {arguments.minutes:g} minute(s); give more, or fewer --epochs"
        )
    best = max(trials, key=lambda trial: trial.merit)
    print(f"Best of {len(trials)} trial(s): {_figure(best)}. Give train --settings {shlex.quote(str(out))}")


def _figure(trial: Trial) -> str:
    return f"validation {trial.result.metric} {trial.result.validation:{number_style(trial.result.metric)}}"


def _changes(start: Settings, trial: Trial) -> dict[str, Any]:
    return {name: value for name, value in asdict(trial.settings).items() if value != getattr(start, name)}


def _content(record: Record, trials: list[Trial]) -> dict[str, Any]:
    best = max(trials, key=lambda trial: trial.merit)
    return {
        "dataset": record.source.name,
        "release": __version__,
        "evaluation": dict(record.evaluation),
        "metric": best.result.metric,
        "validation": best.result.validation,
        "settings": asdict(best.settings),
        "trials": [
            {
                "validation": t.result.validation,
                "seconds": round(t.seconds, 2),
                "changes": _changes(record.settings, t),
            }
            for t in trials
        ],
    }
