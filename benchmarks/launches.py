"""Counts what the host does in a step with the shipped settings: the operators that it calls, and its waits.

It runs on the CPU, with the padding and the replays of a GPU. An operator is one launch, or a few.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import compare, datasets, markdown, results
from benchmarks.plain_trainer import PlainTrainer
from benchmarks.step import settings_for
from engage_ops.ops import dense
from engage_ops.train import Trainer, replay
from engage_ops.train.data import graph

aten = torch.ops.aten
INPUTS = ["Cora", "Photo", "PROTEINS", "NCI1", "REDDIT-BINARY"]
CONTENDERS = {"eager": "plain PyTorch", "unreplayed": "`cuda_graph=False`", "engage": "replayed"}
ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten._unsafe_view}


def waits(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a GPU would have to finish its work before this operator can return."""
    if op in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if op is aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))


class Count(TorchDispatchMode):
    operators = waits = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operators += not (op.is_view or op.overloadpacket in ALLOCATIONS or op.namespace == "profiler")
        self.waits += waits(op, args, kwargs or {})
        return op(*args, **kwargs or {})


class FloatReads(TorchFunctionMode):
    """`tolist` bypasses the dispatcher. Integers that are read so are the plan of an epoch, on the host."""

    count = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += function is Tensor.tolist and args[0].is_floating_point()
        return function(*args, **kwargs or {})


class OneLaunch:
    """A recorder whose replay is one operator, as a CUDA graph is one launch."""

    def __init__(self, device: torch.device) -> None:
        pass

    def warm_up(self, call: replay.Call) -> Tensor:
        return call()

    def capture(self, call: replay.Call) -> replay.Call:
        return call().clone


def counted(epoch: Callable[[], object], steps: int) -> results.Row:
    for _ in range(5):  # until the steps are captured
        epoch()
    with FloatReads() as reads, Count() as count:
        epoch()
    return {
        "operators": count.operators / steps,
        "waits": (count.waits + reads.count) / steps,
        "steps": steps,
    }


def main() -> None:
    parser = compare.parser("benchmarks.launches", __doc__)
    parser.add_argument("--inputs", nargs="+", choices=datasets.REAL, default=INPUTS)
    options, cpu = parser.parse_args(), torch.device("cpu")
    for name in options.inputs:
        label, graphs = datasets.load(name, options.root)
        # The counts do not depend on the widths.
        chosen = settings_for(name, "shipped")
        chosen |= {"widths": (16,) * len(chosen["widths"]), "head_width": 16}
        with (
            mock.patch.dict(replay.RECORDERS, cpu=OneLaunch),
            mock.patch.object(dense, "OWN_PRODUCT", False),
            mock.patch.object(graph, "SPARSE_MIN_FEATURES", math.inf),
        ):
            unreplayed, ours = (Trainer(graphs, device=cpu, cuda_graph=on, **chosen) for on in (False, True))
            plain, numbers = PlainTrainer(graphs, ours.settings, cpu), itertools.count()
            epochs = [lambda: plain.epoch(next(numbers)), unreplayed.train_epoch, ours.train_epoch]  # noqa: B023
            steps = math.ceil(len(graphs) / ours.settings.batch_size)
            pairs = zip(CONTENDERS, epochs, strict=True)
            rows = [{"input": label, "contender": who, **counted(epoch, steps)} for who, epoch in pairs]
        print(rows, flush=True)
        results.store("launches", rows, ["input"], cpu, options.out)


def table(stored: results.Stored) -> str:
    found = stored.newest("launches")
    if found is None:
        return "Not measured."
    rows = [
        [
            name,
            case["engage"]["steps"],
            *(
                f"{case[who]['operators']:.0f} / {case[who]['waits'] * case[who]['steps']:.0f}"
                for who in CONTENDERS
            ),
        ]
        for name, case in compare.by_input(found.rows).items()
    ]
    header = ["input", "steps an epoch", *CONTENDERS.values()]
    return f"Release {found.release}, operators a step / waits an epoch:\n\n{markdown.table(header, rows)}"


if __name__ == "__main__":
    main()
