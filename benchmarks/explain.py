"""Explainers side by side: agreement with ground truth, fidelity against sparsity, and time per graph.

All explain one model: a GIN trained without labels, with a linear probe on top.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import ExplainerDataset, TUDataset
from torch_geometric.datasets.graph_generator import BAGraph
from torch_geometric.datasets.motif_generator import CycleMotif, HouseMotif
from torch_geometric.explain import DummyExplainer, Explainer, ExplainerAlgorithm, GNNExplainer
from torch_geometric.utils import degree, one_hot
from tqdm import tqdm

from benchmarks import measure
from engage_ops.explain import LinearProbe, SAMExplainer, SubgraphX, fidelity
from engage_ops.train import Trainer

SPARSITIES = (0.5, 0.6, 0.7, 0.8, 0.9)
# Node and edge importance for the chosen graphs, and the seconds that one graph took.
Result = tuple[Tensor, Tensor, float]


def mutagenicity(root: Path) -> list[Data]:
    """`truth` marks the bonds of NO2 and NH2 groups in mutagens (Luo et al. 2020)."""
    graphs, raw = list(TUDataset(str(root), "Mutagenicity")), root / "Mutagenicity/raw"
    ends = np.loadtxt(raw / "Mutagenicity_A.txt", delimiter=",")
    truth = np.loadtxt(raw / "Mutagenicity_edge_gt.txt")[np.lexsort(ends.T[::-1])]  # PyG sorts the edges
    parts = torch.tensor(truth).bool().split([graph.num_edges for graph in graphs])
    return [
        Data(g.x, g.edge_index, y=g.y, truth=part & (g.y == 0)) for g, part in zip(graphs, parts, strict=True)
    ]


def motifs(root: Path) -> list[Data]:
    """Trees of 20 nodes with a house or a five-cycle attached, which is the class. Features are degrees."""
    return [
        Data(
            one_hot(degree(graph.edge_index[0], dtype=torch.long).clamp(max=9), 10),
            graph.edge_index,
            y=torch.tensor([label]),
            truth=graph.edge_mask.bool(),
        )
        for label, motif in enumerate([HouseMotif(), CycleMotif(5)])
        for graph in ExplainerDataset(BAGraph(20, 1), motif, num_motifs=1, num_graphs=500)
    ]


class Contest:
    def __init__(self, graphs: list[Data], count: int, device: torch.device) -> None:
        self.everything, self.device = Batch.from_data_list(graphs).to(device), device
        encoder = Trainer(graphs, device=device).fit().encoder
        train, test = torch.randperm(len(graphs)).tensor_split([len(graphs) * 4 // 5])
        self.probe = LinearProbe(encoder, self.everything, rows=train)
        with torch.no_grad():
            logits = self.probe(self.everything.x, self.everything.edge_index, self.everything.batch)
        right = (logits.argmax(dim=1) == self.everything.y).cpu()
        self.accuracy = right[test].float().mean().item()
        self.ids = torch.tensor(
            sorted([i for i in test.tolist() if right[i] and graphs[i].truth.any()][:count])
        )
        self.chosen = Batch.from_data_list([graphs[i] for i in self.ids]).to(device)

    def explainer(self, algorithm: ExplainerAlgorithm, edge_mask_type: str | None = "object") -> Explainer:
        config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
        return Explainer(self.probe, algorithm, "model", config, "object", edge_mask_type)

    def timed(self, algorithm: ExplainerAlgorithm, graphs: Batch) -> Result:
        start = time.perf_counter()
        explanation = self.explainer(algorithm)(graphs.x, graphs.edge_index, batch=graphs.batch)
        torch.get_device_module(self.device).synchronize()
        seconds = (time.perf_counter() - start) / graphs.num_graphs
        if "ranking" in explanation:  # finer than SubgraphX's masks of 0 and 1
            return explanation.ranking, explanation.ranking[graphs.edge_index].amin(dim=0), seconds
        return explanation.node_mask[:, 0], explanation.edge_mask, seconds

    def one_by_one(self, make: Callable[[], ExplainerAlgorithm]) -> Result:
        results = [
            self.timed(make(), Batch.from_data_list([graph])) for graph in tqdm(self.chosen.to_data_list())
        ]
        nodes, edges, seconds = zip(*results, strict=True)
        return torch.cat(nodes), torch.cat(edges), float(np.mean(seconds))

    def whole_data_set(self, algorithm: ExplainerAlgorithm) -> Result:
        nodes, edges, seconds = sorted(
            (self.timed(algorithm, self.everything) for _ in range(3)), key=lambda r: r[2]
        )[1]
        is_chosen = torch.isin(self.everything.batch, self.ids.to(self.device))
        return nodes[is_chosen], edges[is_chosen[self.everything.edge_index[0]]], seconds

    def fixed(self, nodes: Tensor) -> Result:
        return nodes, nodes[self.chosen.edge_index].mean(dim=0), float("nan")

    def results(self) -> dict[str, Result]:
        return {
            "SAM": self.whole_data_set(SAMExplainer(layer="encoder")),
            "heat map": self.whole_data_set(SAMExplainer(k=0, layer="encoder")),
            "GNNExplainer": self.one_by_one(GNNExplainer),
            "GNNExplainer, one batch": self.timed(GNNExplainer(), self.chosen),
            "SubgraphX": self.one_by_one(SubgraphX),
            "degree": self.fixed(degree(self.chosen.edge_index[0], self.chosen.num_nodes)),
            "random": self.fixed(torch.rand(self.chosen.num_nodes, device=self.device)),
        }

    def auc(self, edges: Tensor) -> tuple[float, float]:
        """The mean over graphs, and its standard error."""
        graph, truth = self.chosen.batch[self.chosen.edge_index[0]].cpu(), self.chosen.truth.cpu()
        each = [roc_auc_score(truth[graph == g], edges.cpu()[graph == g]) for g in range(len(self.ids))]
        return float(np.mean(each)), float(np.std(each) / len(each) ** 0.5)

    def fidelities(self, nodes: Tensor) -> np.ndarray:
        """[sparsities, 2], masking the features of nodes."""
        explainer = self.explainer(DummyExplainer(), edge_mask_type=None)
        explanation = explainer(self.chosen.x, self.chosen.edge_index, batch=self.chosen.batch)
        explanation.node_mask = nodes[:, None]
        return np.array([fidelity(explainer, explanation, sparsity) for sparsity in SPARSITIES])


def main() -> None:
    datasets = {"Mutagenicity": mutagenicity, "motifs": motifs}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.explain", description=__doc__)
    parser.add_argument("--device", type=torch.device, default=measure.DEFAULT_DEVICE)
    parser.add_argument("--datasets", nargs="+", choices=datasets, default=list(datasets))
    parser.add_argument("--root", type=Path, default=os.environ.get("ENGAGE_DATA", "data"))
    parser.add_argument("--graphs", type=int, default=40, help="how many held-out graphs are explained")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/fidelity.png"))
    args = parser.parse_args()

    print(measure.describe(args.device))
    figure = Figure(figsize=(9, 3 * len(args.datasets)), layout="constrained")
    for name, panels in zip(
        args.datasets, figure.subplots(len(args.datasets), 2, squeeze=False), strict=True
    ):
        seed_everything(0)
        contest = Contest(datasets[name](args.root), args.graphs, args.device)
        results = contest.results()
        print(f"\n{name}: probe accuracy {contest.accuracy:.1%}, {len(contest.ids)} graphs explained\n")
        print("| explainer | AUC | Fidelity+ | Fidelity- | ms per graph | times SAM's |")
        print("|---|--:|--:|--:|--:|--:|")
        for method, (nodes, edges, seconds) in results.items():
            curves, (auc, error) = contest.fidelities(nodes), contest.auc(edges)
            plus, minus = curves.mean(axis=0)
            speed = (
                " | " if np.isnan(seconds) else f"{seconds * 1e3:.4g} | {seconds / results['SAM'][2]:,.1f}"
            )
            print(f"| {method} | {auc:.2f} ± {error:.2f} | {plus:.2f} | {minus:.2f} | {speed} |", flush=True)
            for axes, curve in zip(panels, curves.T, strict=True):
                axes.plot(SPARSITIES, curve, marker="o", markersize=4, label=method)
        for axes, label in zip(
            panels, ("Fidelity+ (higher is better)", "Fidelity- (lower is better)"), strict=True
        ):
            axes.set(title=name, xlabel="sparsity", ylabel=label, ylim=(-0.03, 1.03))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.out, dpi=110)


if __name__ == "__main__":
    main()
