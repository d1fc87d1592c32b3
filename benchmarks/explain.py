"""Explainers side by side on several trained models: agreement with ground truth, and fidelity.

Each model is a GIN trained without labels, with a linear probe on top.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, ExplainerAlgorithm, Explanation, GNNExplainer
from torch_geometric.utils import degree

import engage_ops
from benchmarks import explain_data, results
from benchmarks.explain_tables import SPARSITIES
from engage_ops.explain import ClassActivation, LinearProbe, SAMExplainer, SubgraphX, fidelity
from engage_ops.train import Trainer

DATASETS = {"Mutagenicity": explain_data.mutagenicity, "motifs": explain_data.motifs}
PICTURED = [44, 51]  # the molecules in the manual's pictures

# These take the whole data set in one call, and the others a graph at a time.
AT_ONCE: dict[str, Callable[[], ExplainerAlgorithm]] = {
    "ClassActivation": ClassActivation,
    "SAM": partial(SAMExplainer, layer="encoder"),
    "heat map": partial(SAMExplainer, k=0, layer="encoder"),
}
ONE_BY_ONE = {"SubgraphX": SubgraphX, "GNNExplainer": GNNExplainer}
BATCHED_PEER = "GNNExplainer, one batch"


class Contest:
    """One trained model, and `count` held-out graphs that it classifies rightly and that have a truth."""

    def __init__(
        self, dataset: str, root: Path, seed: int, count: int, device: torch.device, **settings: str
    ) -> None:
        seed_everything(0)  # all models get the same data and split
        graphs: list[Data] = DATASETS[dataset](root)
        train, test = torch.randperm(len(graphs)).tensor_split([len(graphs) * 4 // 5])
        self.everything = everything = Batch.from_data_list(graphs).to(device)
        self.trainer = Trainer(graphs, seed=seed, device=device, **settings).fit(progress=False)
        self.probe = LinearProbe(self.trainer.encoder, everything, rows=train)
        with torch.no_grad():
            logits = self.probe(everything.x, everything.edge_index, everything.batch)
        right = (logits.argmax(dim=1) == everything.y).cpu()
        self.accuracy = right[test].float().mean().item()
        self.ids = sorted([i for i in test.tolist() if right[i] and graphs[i].truth.any()][:count])
        self.chosen = Batch.from_data_list([graphs[i] for i in self.ids]).to(device)
        self.singles = [Batch.from_data_list([graphs[i]]).to(device) for i in self.ids]
        seed_everything(seed)

    def explainer(self, algorithm: ExplainerAlgorithm, edge_mask_type: str | None = "object") -> Explainer:
        config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
        return Explainer(self.probe, algorithm, "model", config, "object", edge_mask_type)

    def explain(self, make: Callable[[], ExplainerAlgorithm], graphs: Batch) -> Explanation:
        return self.explainer(make())(graphs.x, graphs.edge_index, batch=graphs.batch)

    def importance(self) -> dict[str, tuple[Tensor, Tensor]]:
        """By explainer, for the nodes and the edges of the chosen graphs."""
        nodes = torch.isin(self.everything.batch, self.chosen.batch.new_tensor(self.ids))
        found = {}
        for name, make in AT_ONCE.items():
            of_nodes, of_edges = _finest(self.explain(make, self.everything))
            found[name] = of_nodes[nodes], of_edges[nodes[self.everything.edge_index[0]]]
        for name, make in ONE_BY_ONE.items():
            each = [_finest(self.explain(make, graph)) for graph in self.singles]
            found[name] = tuple(map(torch.cat, zip(*each, strict=True)))
        found[BATCHED_PEER] = _finest(self.explain(GNNExplainer, self.chosen))
        degrees = degree(self.chosen.edge_index[0], self.chosen.num_nodes)
        for name, scores in (("degree", degrees), ("random", torch.rand_like(degrees))):
            found[name] = scores, scores[self.chosen.edge_index].mean(dim=0)
        return found

    def auc(self, edges: Tensor) -> float:
        graph, truth = self.chosen.batch[self.chosen.edge_index[0]].cpu(), self.chosen.truth.cpu()
        return np.mean([roc_auc_score(truth[graph == g], edges.cpu()[graph == g]) for g in graph.unique()])

    def fidelities(self, nodes: Tensor) -> np.ndarray:
        """[2, sparsities], masking the features of nodes."""
        explainer = self.explainer(SAMExplainer(layer="encoder"), edge_mask_type=None)
        explanation = explainer(self.chosen.x, self.chosen.edge_index, batch=self.chosen.batch)
        explanation.node_mask = nodes[:, None]
        return np.array([fidelity(explainer, explanation, sparsity) for sparsity in SPARSITIES]).T

    def protected_bonds(self) -> dict[str, float]:
        """The shares of Mutagenicity's bonds that both views keep, in all molecules and in the pictured."""
        graphs, settings = self.everything, self.trainer.settings
        scores = self.trainer.current_scores().to(graphs.x.device)
        kept = torch.logical_and(*engage_ops.guided_edge_mask(scores, graphs.edge_index, settings.lambda_e))
        has_oxygen = graphs.x[graphs.edge_index, explain_data.ATOMS.index("O")].any(dim=0)
        kinds = {
            "NO2": graphs.groups & has_oxygen,
            "NH2": graphs.groups & ~has_oxygen,
            "other": ~graphs.groups,
        }
        pictured = torch.isin(graphs.batch[graphs.edge_index[0]], graphs.batch.new_tensor(PICTURED))
        kinds |= {f"pictured {name}": bonds & pictured for name, bonds in kinds.items()}
        return {name: round(kept[bonds].float().mean().item(), 4) for name, bonds in kinds.items()}


def _finest(explanation: Explanation) -> tuple[Tensor, Tensor]:
    """SubgraphX's masks are only 0 and 1, and ClassActivation's are 0 for all evidence against."""
    if "ranking" not in explanation:
        return explanation.node_mask[:, 0], explanation.edge_mask
    ends = explanation.ranking[explanation.edge_index]
    return explanation.ranking, explanation.edge_mask if "contribution" in explanation else ends.amin(dim=0)


def main() -> None:
    parser = results.parser("benchmarks.explain", __doc__)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--root", type=Path, default=explain_data.ROOT)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="a model is trained with each")
    parser.add_argument("--graphs", type=int, default=40, help="how many held-out graphs are explained")
    options = parser.parse_args()
    for dataset in options.datasets:
        for seed in options.seeds:
            contest = Contest(dataset, options.root, seed, options.graphs, options.device)
            case = {"input": dataset, "seed": seed}
            model = case | {"accuracy": round(contest.accuracy, 4), "graphs": len(contest.ids)}
            if dataset == "Mutagenicity":
                model["protected"] = contest.protected_bonds()
            rows = [model]
            for name, (nodes, edges) in contest.importance().items():
                (plus, minus), auc = contest.fidelities(nodes).round(4).tolist(), contest.auc(edges)
                rows.append(case | {"explainer": name, "auc": round(auc, 4), "plus": plus, "minus": minus})
                print(
                    f"{dataset}, seed {seed}, {name}: {auc=:.2f}, {np.mean(plus):.2f}+, {np.mean(minus):.2f}-"
                )
            print(model, flush=True)
            results.store("explain", rows, list(case), options.device, options.out)


if __name__ == "__main__":
    main()
