"""Does a right explanation make better views? `ClassGuide` and its controls, where noise hides a signal."""

from pathlib import Path

import torch
from torch_geometric.data import Data

from benchmarks import explain_data, results
from engage_ops.explain import ClassGuide
from engage_ops.train import Trainer, shuffled
from engage_ops.train.evaluation.protocols import evaluate

DATASETS = {
    "typed motifs": lambda root, seed: explain_data.planted(seed, typed=True),
    "untyped motifs": lambda root, seed: explain_data.planted(seed, typed=False),
    "noisy Cora": explain_data.noisy_cora,
}
LABELLED = 0.1


def contenders(data: Data, train: torch.Tensor) -> dict[str, dict]:
    guides = {"ClassGuide": ClassGuide(data.y, train), "oracle": lambda *_: data.oracle}
    found = {"untrained": {"epochs": 0}, "random views": {"guide": "random"}, "SAM": {"guide": "sam"}}
    for name, guide in guides.items():
        found |= {name: {"guide": guide}, f"{name}, shuffled": {"guide": shuffled(guide)}}
    return found


def main() -> None:
    parser = results.parser("benchmarks.explain_guide", __doc__)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--root", type=Path, default=explain_data.ROOT)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="of the data, split and model")
    options = parser.parse_args()
    for dataset in options.datasets:
        for seed in options.seeds:
            data, case, rows = DATASETS[dataset](options.root, seed), {"input": dataset, "seed": seed}, []
            order = torch.randperm(len(data.y), generator=torch.Generator().manual_seed(seed))
            train, test = order.tensor_split([round(LABELLED * len(order))])
            for name, arguments in contenders(data, train).items():
                # The default for nodes protects almost nothing, which would leave a guide no say.
                trainer = Trainer(data, seed=seed, device=options.device, lambda_e=0, lambda_f=0, **arguments)
                z = trainer.fit(progress=False).embed()
                # Level "node" asks for the linear classifier.
                accuracy = evaluate(z, data.y, "node", seed, split=(train, None, test)).test
                rows.append(case | {"guide": name, "accuracy": round(accuracy, 2)})
            print(case, {row["guide"]: row["accuracy"] for row in rows}, flush=True)
            results.store("explain_guide", rows, list(case), options.device, options.out)


if __name__ == "__main__":
    main()
