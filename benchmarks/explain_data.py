"""Data whose true explanation is known."""

import os
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.datasets import ExplainerDataset, TUDataset
from torch_geometric.datasets.graph_generator import BAGraph
from torch_geometric.datasets.motif_generator import CycleMotif, HouseMotif
from torch_geometric.utils import degree, one_hot, remove_self_loops, scatter, to_undirected

from engage_ops.train import load_dataset

ROOT = Path(os.environ.get("ENGAGE_DATA", "data"))
ATOMS = ["C", "O", "Cl", "H", "N", "F", "Br", "S", "P", "I", "Na", "K", "Li", "Ca"]  # of Mutagenicity


def mutagenicity(root: Path) -> list[Data]:
    """`groups` marks the bonds of NO2 and NH2 (Luo et al. 2020), and `truth` those that are in mutagens."""
    graphs, raw = list(TUDataset(str(root), "Mutagenicity")), root / "Mutagenicity/raw"
    ends = np.loadtxt(raw / "Mutagenicity_A.txt", delimiter=",")
    truth = np.loadtxt(raw / "Mutagenicity_edge_gt.txt")[np.lexsort(ends.T[::-1])]  # PyG sorts the edges
    parts = torch.tensor(truth).bool().split([graph.num_edges for graph in graphs])
    return [
        Data(g.x, g.edge_index, y=g.y, groups=part, truth=part & (g.y == 0))
        for g, part in zip(graphs, parts, strict=True)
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


def planted(seed: int, typed: bool) -> Batch:
    """1,000 trees of 15 to 34 nodes, each with one of four motifs. `oracle` marks the motif's nodes.

    Nodes have one of eight types at random. If `typed`, a motif always has the same ones.
    """
    generator = np.random.default_rng(seed)
    shapes = [nx.house_graph(), nx.cycle_graph(6), nx.ladder_graph(3), nx.wheel_graph(6)]
    patterns, graphs = generator.integers(8, size=(4, 6)), []
    for label in list(range(4)) * 250:
        size = int(generator.integers(15, 35))
        graph = nx.disjoint_union(nx.barabasi_albert_graph(size, 1, seed=generator), shapes[label])
        graph.add_edge(int(generator.integers(size)), size)
        types = generator.integers(8, size=len(graph))
        if typed:
            types[size:] = patterns[label, : len(graph) - size]
        edge_index, oracle = (
            to_undirected(torch.tensor(list(graph.edges)).T),
            torch.arange(len(graph)) >= size,
        )
        graphs.append(Data(torch.eye(8)[types], edge_index, y=torch.tensor([label]), oracle=oracle.float()))
    return Batch.from_data_list(graphs)


def noisy_cora(root: Path, seed: int) -> Data:
    """Cora with as many random edges again. `oracle` is the share of a node's neighbours in its own class."""
    cora = load_dataset("Cora", root)[0]
    noise = torch.randint(
        cora.num_nodes, (2, cora.num_edges // 2), generator=torch.Generator().manual_seed(seed)
    )
    edge_index = to_undirected(torch.cat([cora.edge_index, remove_self_loops(noise)[0]], dim=1))
    alike = (cora.y[edge_index[0]] == cora.y[edge_index[1]]).float()
    return Data(cora.x, edge_index, y=cora.y, oracle=scatter(alike, edge_index[1], reduce="mean"))
