"""Times `Trainer(data).fit().embed()` against careful PyTorch, on inputs that nothing was tuned to.

Both sides use the trainer's default settings, but for a tenth of the epochs and without the random warm-up.
"""

import argparse
from dataclasses import asdict, replace

import torch
from torch_geometric.data import Data

from benchmarks import inputs, measure
from benchmarks.plain_trainer import PlainTrainer
from engage_ops.train import Trainer


def as_data_list(graph: inputs.Graph) -> list[Data]:
    if graph.ptr is None:
        return [Data(graph.x, graph.edge_index)]
    rows = graph.x.split(graph.ptr.diff().tolist())
    edges = graph.edge_index.tensor_split(torch.searchsorted(graph.edge_index[0], graph.ptr[1:-1]), dim=1)
    return [
        Data(x, ends - first) for x, ends, first in zip(rows, edges, graph.ptr[:-1].tolist(), strict=True)
    ]


def compare(name: str, device: torch.device) -> tuple[list[float], list[int]]:
    """The seconds and the peak bytes of a whole run: PyTorch's, then ours."""
    graphs = as_data_list(inputs.load(name, None, torch.device("cpu")))
    defaults = Trainer(graphs, device=device).settings
    settings = replace(defaults, epochs=defaults.epochs // 10, warmup=0)
    runs = {
        "PyTorch": lambda: PlainTrainer(graphs, settings, device).fit().embed(),
        "engage": lambda: Trainer(graphs, device=device, **asdict(settings)).fit(progress=False).embed(),
    }
    peaks = [measure.peak_bytes(run, device) for run in runs.values()]
    return list(measure.seconds_per_call(runs, device, warm=runs).values()), peaks


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit", description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=inputs.UNTUNED, default=list(inputs.UNTUNED))
    parser.add_argument("--device", type=torch.device, default=measure.DEFAULT_DEVICE)
    options = parser.parse_args()
    print(f"{measure.describe(options.device)}\n")
    print(
        "| input | PyTorch, s | engage, s | speed-up | PyTorch, MB | engage, MB |\n|---|--:|--:|--:|--:|--:|"
    )
    for name in options.inputs:
        (theirs, ours), peaks = compare(name, options.device)
        memory = " | ".join(f"{peak / 1e6:,.0f}" for peak in peaks)
        print(f"| {name} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.1f} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
