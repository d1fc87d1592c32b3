"""Times the trainer beside the plain one and its compiled form."""

import argparse
import gc
from collections.abc import Mapping, Sequence

import torch

from benchmarks import compare, measure
from benchmarks.compare import COMPILED, EAGER
from benchmarks.results import Row


def parser(module: str, description: str | None, choices: Sequence[str]) -> argparse.ArgumentParser:
    parser = compare.parser(module, description)
    parser.add_argument("--inputs", nargs="+", choices=choices)
    parser.add_argument("--peers", nargs="*", choices=(EAGER, COMPILED), default=[EAGER, COMPILED])
    parser.add_argument("--first", type=int, metavar="N", help="only the first N graphs of each set")
    return parser


def race(
    calls: Mapping[str, measure.Call],
    options: argparse.Namespace,
    memory: bool,
    warm_up: int,
    steps: int = 1,
) -> list[Row]:
    """A row for each contender, with the seconds of one of a call's `steps`.

    `warm_up` calls are not timed. Without any, a first call that outlasts `--seconds` is the only sample,
    unless it compiled or was profiled. Compiling is what the first call takes beyond a later one.
    """
    device, first, peaks, again = options.device, {}, {}, {}
    gc.collect()  # the last input's trainers
    torch.compiler.reset()  # or other inputs' shapes would make everything dynamic
    for name, call in calls.items():

        def warm(call: measure.Call = call) -> None:
            for _ in range(max(warm_up, 1)):
                call()

        if memory and name != COMPILED:
            peaks[name] = measure.peak_bytes(warm, device)
        else:
            first[name] = measure.seconds(warm, device)
        if warm_up or memory or name == COMPILED or first[name] < options.seconds:
            again[name] = call
    seconds = first | measure.seconds_per_call(again, device, warm=again, enough=options.seconds)
    rows = {name: {"contender": name, "seconds": seconds[name] / steps} for name in calls}
    for name, row in rows.items():
        if name == COMPILED:
            row["compile_seconds"] = max(first[name] - max(warm_up, 1) * seconds[name], 0)
        elif memory:
            row["peak_bytes"] = peaks[name]
        elif not warm_up:
            row["first_seconds"] = first[name]
    return list(rows.values())
