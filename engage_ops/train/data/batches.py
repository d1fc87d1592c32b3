"""How the data is cut into the steps of an epoch, and shared among processes."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..config.settings import Settings
from ..distributed import own_share, world_size
from .diffusion import diffuse
from .graph import Graph
from .inputs import to_graph
from .neighbor_sampler import FanoutSampler

Transform = Callable[[Data], Data]


class StepBatch(NamedTuple):
    """What this process trains on in one step."""

    graph: Graph
    node_ids: Tensor | None = None  # the rows that its nodes have in the whole data, if it is a part
    anchors: Tensor | None = None  # at node level, the nodes in the loss; None for all


class WholeGraph:
    """Each epoch is one step on all the data. `batch_size` nodes, drawn anew each time, enter its loss."""

    steps = 1

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        self.graph = graph.to(device)
        self.size = min(settings.batch_size or graph.num_items, graph.num_items)

    def epoch(self, shared: torch.Generator) -> Iterator[StepBatch]:
        """The steps of one epoch. `shared` draws the same numbers in every process."""
        if self.size == self.graph.num_items and world_size() == 1:
            yield StepBatch(self.graph)
        else:
            anchors = torch.randperm(self.graph.num_nodes, generator=shared)[: self.size]
            yield StepBatch(self.graph, anchors=own_share(anchors).to(self.graph.x.device))


class GraphBatches:
    """Shuffled batches of graphs. The data stays where it is, and each batch moves to the device."""

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        self.graph, self.device = graph, device
        self.steps = count_parts(graph.num_items, settings.batch_size, world_size())

    def epoch(self, shared: torch.Generator) -> Iterator[StepBatch]:
        for graphs in _shuffled_shares(self.graph.num_items, self.steps, shared):
            graph, node_ids = self.graph.select(graphs.to(self.graph.x.device))
            yield StepBatch(graph.to(self.device), node_ids)


class Subgraphs:
    """Subgraphs of one large graph from a PyG loader: the user's, or one that samples neighbours."""

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        device: torch.device,
        loader: Iterable[Data] | None,
        transform: Transform | None = None,
    ) -> None:
        self.transform = None if loader is None else transform  # what made `graph` of the user's data
        self.graph, self.max_degree, self.device, self.loader = graph, settings.max_degree, device, loader
        self.steps = len(loader) if isinstance(loader, Sized) else None
        if loader is None:
            self.sampler = FanoutSampler(graph, settings.fanout)
            self.steps = count_parts(graph.num_nodes, settings.batch_size, world_size())
        elif isinstance(loader, Iterator) or self.steps == 0:
            raise ValueError("loader must give subgraphs anew for each epoch, as a PyG loader or a list does")

    def epoch(self, shared: torch.Generator) -> Iterator[StepBatch]:
        loader = self.loader
        if loader is None:
            loader = self.sampler.loader(_shuffled_shares(self.graph.num_nodes, self.steps or 1, shared))
        for data in loader:
            if data.x is None and "n_id" in data:  # degrees must be those of the whole graph
                data = copy.copy(data).update({"x": self.graph.x[data.n_id]})
            elif self.transform is not None:
                data = self.transform(data)
            graph = replace(to_graph(data, self.max_degree), ptr=None).to(self.device)
            # PyG's neighbour loaders put the seed nodes first; only they have their whole neighbourhood.
            anchors = torch.arange(data.batch_size, device=self.device) if "batch_size" in data else None
            yield StepBatch(graph, data.get("n_id"), anchors)


def make_batches(
    graph: Graph,
    settings: Settings,
    device: torch.device,
    loader: Iterable[Data] | None,
    transform: Transform | None = None,
) -> WholeGraph | GraphBatches | Subgraphs:
    if min(graph.num_items, settings.batch_size or graph.num_items) < max(2, world_size()):
        raise ValueError(
            f"a step needs at least 2 nodes or graphs, and one per process; the data has {graph.num_items}, "
            f"with batch_size={settings.batch_size} and {world_size()} process(es)"
        )
    if loader is not None or settings.fanout:
        if graph.ptr is not None:
            raise ValueError("fanout and loader sample one large graph; for many graphs use batch_size")
        return Subgraphs(graph, settings, device, loader, transform)
    if "diffusion" in (settings.view1, settings.view2):
        graph = replace(graph, diffused=diffuse(graph))
    if graph.ptr is not None and (0 < settings.batch_size < graph.num_items or world_size() > 1):
        return GraphBatches(graph, settings, device)
    return WholeGraph(graph, settings, device)


def count_parts(count: int, size: int, processes: int = 1) -> int:
    """How many nearly equal parts of about `size` (0: all) to cut, none too small to contrast."""
    return max(1, min(math.ceil(count / size) if size else 1, count // max(2, processes)))


def _shuffled_shares(count: int, parts: int, shared: torch.Generator) -> list[Tensor]:
    return [own_share(part) for part in torch.randperm(count, generator=shared).tensor_split(parts)]
