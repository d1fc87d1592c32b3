"""Times `Trainer(data).fit().embed()` with its defaults, set-up included, against careful PyTorch."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import Data

from benchmarks import compare, datasets, measure, race, results
from benchmarks.compare import COMPILED, OURS
from benchmarks.plain_trainer import PlainTrainer
from engage_ops.train import Settings, Trainer

INPUTS = ["1000-graphs", "1000-nodes", "PROTEINS", "Cora", "NCI1", "Photo", "10000-graphs", "10000-nodes"]


def ours(graphs: Sequence[Data], device: torch.device) -> Tensor:
    return Trainer(graphs, device=device).fit(progress=False).embed()


def plain(graphs: Sequence[Data], settings: Settings, device: torch.device, compiled: bool) -> Tensor:
    return PlainTrainer(graphs, settings, device, compiled).fit().embed()


def contenders(graphs: Sequence[Data], device: torch.device, peers: Sequence[str]) -> dict[str, measure.Call]:
    settings = Trainer(graphs, device=device).settings
    others = {peer: partial(plain, graphs, settings, device, peer == COMPILED) for peer in peers}
    return {OURS: partial(ours, graphs, device), **others}


def main() -> None:
    parser = race.parser("benchmarks.fit", __doc__, datasets.NAMES)
    parser.add_argument("--memory", action="store_true", help="peak memory too, which takes one more run")
    options = parser.parse_args()
    device = options.device
    print(measure.describe(device))

    def run(name: str) -> None:
        label, graphs = datasets.load(name, options.root, options.first)
        timed = race.race(contenders(graphs, device, options.peers), options, options.memory, warm_up=0)
        rows = [{"mode": "the defaults", "input": label, **row} for row in timed]
        print(f"{label}: {compare.summary(rows)}", flush=True)
        results.store("fit", rows, ["mode", "input"], device, options.out)

    compare.for_each(options.inputs or INPUTS, run, options.minutes)


if __name__ == "__main__":
    main()
