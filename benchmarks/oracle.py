"""What could the best guide gain? Even views that keep what is known to matter, or as much at random."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.utils import scatter

from benchmarks import explain_data, markdown, results
from engage_ops.train import Encoder, StepBatch, Trainer, View, evaluate, load_dataset
from engage_ops.train.objectives.simclr import SimCLR
from engage_ops.train.runs.figures import bold_if_above, mean_and_spread

ORACLE, CONTROLS = "the oracle", ("as much at random", "nothing", "untrained")


class Protected(NamedTuple):
    """What stays in both views."""

    edges: Tensor  # [E] bool
    features: Tensor  # [N, D] bool, among the non-zero ones

    def at_random(self, data: Data, seed: int) -> "Protected":
        """As many features, and as many pairs of linked nodes."""
        generator = torch.Generator().manual_seed(seed)

        def shuffled(marks: Tensor) -> Tensor:
            return marks[torch.randperm(len(marks), generator=generator)]

        pairs, pair = data.edge_index.sort(dim=0).values.unique(dim=1, return_inverse=True)
        of_pairs = self.edges.new_zeros(pairs.size(1)).scatter_(0, pair, self.edges)
        present = data.x != 0
        features = torch.zeros_like(present).masked_scatter_(present, shuffled(self.features[present]))
        return Protected(shuffled(of_pairs)[pair], features)

    def restore(self, view: View, batch: StepBatch) -> View:
        edges = self.edges if batch.edge_ids is None else self.edges[batch.edge_ids]
        features = self.features if batch.node_ids is None else self.features[batch.node_ids]
        whole = view.graph.view().x
        if isinstance(whole, Tensor):
            x = whole.where(features, view.x)
        else:
            entries = features[whole.pattern.rows, whole.pattern.columns]
            x = whole._replace(values=whole.values.where(entries, view.x.values))
        return view._replace(x=x, edge_mask=view.edge_mask | edges)

    def objective(self, device: torch.device) -> type[SimCLR]:
        protected = Protected(*(marks.to(device) for marks in self))

        class Protecting(SimCLR):
            def forward(self, encoder: Encoder, view1: View, view2: View, batch: StepBatch) -> Tensor:
                views = (protected.restore(view, batch) for view in (view1, view2))
                return super().forward(encoder, *views, batch)

        return Protecting


def same_class_edges(data: Data) -> tuple[Data, Protected]:
    sources, targets = data.y[data.edge_index]
    return data, Protected(sources == targets, torch.zeros_like(data.x, dtype=torch.bool))


def typical_words(data: Data) -> tuple[Data, Protected]:
    """Those that a node's class uses at least twice as often as all nodes do."""
    typical = scatter(data.x, data.y, reduce="mean") >= 2 * data.x.mean(0)
    return data, Protected(torch.zeros(data.num_edges, dtype=torch.bool), typical[data.y] & (data.x != 0))


def substructure(data: Batch, edges: Tensor) -> tuple[Data, Protected]:
    """These edges, and the features of their ends."""
    nodes = torch.zeros(data.num_nodes, dtype=torch.bool).index_fill_(0, data.edge_index[0, edges], True)
    return data, Protected(edges, nodes[:, None] & (data.x != 0))


def groups(root: Path, seed: int) -> tuple[Data, Protected]:
    data = Batch.from_data_list(explain_data.mutagenicity(root))
    return substructure(data, data.groups)


def motifs(root: Path, seed: int) -> tuple[Data, Protected]:
    data = explain_data.planted(seed, typed=True)
    return substructure(data, data.oracle.bool()[data.edge_index].all(0))


CASES = {
    "Cora: edges within a class": lambda root, seed: same_class_edges(load_dataset("Cora", root)[0]),
    "Cora: words typical of the class": lambda root, seed: typical_words(load_dataset("Cora", root)[0]),
    "Mutagenicity: NO2 and NH2 groups": groups,
    "noisy Cora: edges within a class": lambda *where: same_class_edges(explain_data.noisy_cora(*where)),
    "typed motifs: the motif": motifs,
}


def accuracies(data: Data, protected: Protected, seed: int, device: torch.device) -> dict[str, float]:
    contenders = [
        {"objective": protected.objective(device)},
        {"objective": protected.at_random(data, seed).objective(device)},
        {},
        {"epochs": 0},
    ]
    found = {}
    for name, arguments in zip((ORACLE, *CONTROLS), contenders, strict=True):
        trainer = Trainer(
            data, seed=seed, device=device, guide="even", features="given", warmup=0, **arguments
        )
        assert trainer.graph.edge_index.cpu().equal(data.edge_index), "the marks are in the data's order"
        # Level "node" asks for a linear classifier on a tenth of the labels.
        found[name] = round(evaluate(trainer.fit(progress=False).embed(), data.y, "node", seed).test, 2)
    return found


def main() -> None:
    parser = results.parser("benchmarks.oracle", __doc__)
    parser.add_argument("--root", type=Path, default=explain_data.ROOT)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="of the data, split and model")
    options = parser.parse_args()
    for seed in options.seeds:
        for name, make in CASES.items():
            case = {"input": name, "seed": seed}
            found = accuracies(*make(options.root, seed), seed, options.device)
            print(case, found, flush=True)
            rows = [case | {"protected": what, "accuracy": accuracy} for what, accuracy in found.items()]
            results.store("oracle", rows, list(case), options.device, options.out)


def table(stored: results.Stored) -> str:
    found, rows = stored.newest("oracle"), []
    for name in CASES:
        own = sorted((row for row in found.rows if row["input"] == name), key=lambda row: row["seed"])
        oracle, *controls = (
            [row["accuracy"] for row in own if row["protected"] == what] for what in (ORACLE, *CONTROLS)
        )
        rows.append([name, bold_if_above(oracle, controls), *map(mean_and_spread, controls)])
    seeds = len({row["seed"] for row in found.rows})
    return (
        f"{found.caption}, {seeds} seeds:\n\n{markdown.table(['both views keep', ORACLE, *CONTROLS], rows)}"
    )


if __name__ == "__main__":
    main()
