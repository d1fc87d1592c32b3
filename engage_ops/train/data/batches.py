"""How the data is cut into the steps of an epoch, and shared among processes.

`epoch` does the host's part, and yields a pick for each step. `batch` turns a pick into what is trained on.
With `padded` picks of one shape give batches of one shape, made on the device without a wait, so that a
replayed step can include it.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ..config.settings import Settings
from ..distributed import own_share, world_size
from .devices import fits, send
from .diffusion import diffuse
from .graph import Graph
from .inputs import to_graph
from .neighbor_sampler import FanoutSampler
from .windows import Span, arrange, cut

# Each capacity of a padded batch is this many times the one before.
CAPACITY_STEP = 1.5

Transform = Callable[[Data], Data]  # what made the `Graph` of the user's data


class StepBatch(NamedTuple):
    """What this process trains on in one step."""

    graph: Graph
    node_ids: Tensor | None = None  # the rows that its nodes have in the whole data, if it is a part
    anchors: Tensor | None = None  # at node level, the nodes in the loss; None for all
    edge_ids: Tensor | None = None  # of a batch of graphs, as `node_ids`


class Batches:
    steps: int | None = 1  # in an epoch
    capturable = True  # whether it can be `padded`
    # The step sets these two.
    windows = False  # whether batches of graphs may come without edges of their own
    padded = False

    def __init__(self, graph: Graph, device: torch.device) -> None:
        self.graph, self.device = graph, device

    def epoch(self, shared: torch.Generator) -> Iterator[Any]:
        """`shared` draws the same numbers in every process."""
        raise NotImplementedError

    def batch(self, pick: Any) -> StepBatch:
        raise NotImplementedError

    def first(self) -> StepBatch:
        return self.batch(next(self.epoch(torch.Generator().manual_seed(0))))


class WholeGraph(Batches):
    """Each epoch is one step on all the data. `batch_size` nodes, drawn anew each time, enter its loss."""

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        super().__init__(graph.to(device), device)
        self.size = min(settings.batch_size or graph.num_items, graph.num_items)

    def epoch(self, shared: torch.Generator) -> Iterator[Tensor | None]:
        if self.size == self.graph.num_items and world_size() == 1:
            yield None
        else:
            yield send(
                own_share(torch.randperm(self.graph.num_nodes, generator=shared)[: self.size]), self.device
            )

    def batch(self, pick: Tensor | None) -> StepBatch:
        return StepBatch(self.graph, anchors=pick)


class GraphBatches(Batches):
    """Shuffled batches of graphs. If the data does not fit the device, each batch moves there."""

    steps: int

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        super().__init__(graph, device)
        self.steps = count_parts(graph.num_items, settings.batch_size, world_size())
        self.capturable = graph.x.device == device
        self._arranged = graph.edge_index.new_zeros(
            graph.num_nodes
        )  # one buffer, which replays go on reading
        # Nearly every batch fits three deviations above the mean, so that one capture usually serves all.
        sizes, graphs = graph.host_sizes.double(), graph.num_items / self.steps
        self._usual_capacity = float(graphs * sizes.mean() + 3 * graphs**0.5 * sizes.std())

    def epoch(self, shared: torch.Generator) -> Iterator[Tensor | Span]:
        batches = _shuffled_shares(self.graph.num_items, self.steps, shared)
        if not self.windows:
            yield from (send(graphs, self.graph.x.device) for graphs in batches)
            return
        nodes, spans = arrange(self.graph, batches)
        self._arranged[: len(nodes)] = nodes
        yield from (span._replace(rows=self._capacity(span.rows)) if self.padded else span for span in spans)

    def batch(self, pick: Tensor | Span) -> StepBatch:
        if isinstance(pick, Span):
            return StepBatch(*cut(self.graph, self._arranged, pick, self.padded))
        graph, nodes, edges = self.graph.select(pick)
        return StepBatch(graph.to(self.device), nodes, edge_ids=edges)

    def _capacity(self, rows: int) -> int:
        """It depends on the batch alone, since it decides how sums round."""
        steps = math.ceil(math.log(max(rows, 1) / self._usual_capacity, CAPACITY_STEP))
        steps = 0 if steps == -1 else steps  # a capture would cost more than that padding
        return math.ceil(max(rows, self._usual_capacity * CAPACITY_STEP**steps) / 64) * 64


class _Subgraph(NamedTuple):
    tensors: dict[str, Tensor]  # the fields of a Graph
    node_ids: Tensor
    seeds: int


class Neighborhoods(Batches):
    """Sampled neighbourhoods of `batch_size` nodes of one large graph.

    A graph that does not fit the device is sampled on the host, while the device works on the step before.
    """

    steps: int

    def __init__(self, graph: Graph, settings: Settings, device: torch.device) -> None:
        super().__init__(graph, device)
        self.sampler = FanoutSampler(graph, settings.fanout)
        self.size = settings.batch_size
        parts = count_parts(graph.num_nodes, settings.batch_size, world_size())
        self.steps = min(settings.epoch_steps or parts, parts)
        self.covers_all = self.steps == parts

    def epoch(self, shared: torch.Generator) -> Iterator[Tensor | _Subgraph]:
        nodes = self.graph.num_nodes
        if self.covers_all:
            seeds = torch.randperm(nodes, generator=shared)
        else:
            seeds = _distinct(nodes, self.steps * self.size, shared)
        for part in map(own_share, seeds.tensor_split(self.steps)):
            yield send(part, self.device) if self.graph.x.device == self.device else self._sample(part)

    def batch(self, pick: Tensor | _Subgraph) -> StepBatch:
        tensors, node_ids, seeds = self._sample(pick) if isinstance(pick, Tensor) else pick
        return StepBatch(Graph(**tensors), node_ids, torch.arange(seeds, device=self.device))  # type: ignore[arg-type]

    def _sample(self, seeds: Tensor) -> _Subgraph:
        graph, sample = self.graph, self.sampler.sample(seeds)
        nodes, edge_index, edges, counts = sample if self.padded else sample.trimmed()
        tensors = {
            "x": graph.x.index_select(0, nodes),
            "edge_index": edge_index,
            **graph.attributes(nodes, edges),
        }
        if self.padded:
            tensors["real_nodes"] = counts[:1]
        tensors = {name: send(tensor, self.device) for name, tensor in tensors.items()}
        return _Subgraph(tensors, send(nodes, self.device), len(seeds))


class LoadedSubgraphs(Batches):
    """Subgraphs of one large graph from the user's PyG loader."""

    capturable = False

    def __init__(
        self,
        graph: Graph,
        settings: Settings,
        device: torch.device,
        loader: Iterable[Data],
        transform: Transform | None,
    ) -> None:
        super().__init__(graph, device)
        self.max_degree, self.loader, self.transform = settings.max_degree, loader, transform
        self.steps = len(loader) if isinstance(loader, Sized) else None
        if isinstance(loader, Iterator) or self.steps == 0:
            raise ValueError("loader must give subgraphs anew for each epoch, as a PyG loader or a list does")

    def epoch(self, shared: torch.Generator) -> Iterator[Data]:
        return iter(self.loader)

    def batch(self, pick: Data) -> StepBatch:
        if pick.x is None and "n_id" in pick:  # degrees must be those of the whole graph
            pick = copy.copy(pick).update(
                {"x": self.graph.x[pick.n_id.to(self.graph.x.device)].to(pick.n_id.device)}
            )
        elif self.transform is not None:
            pick = self.transform(pick)
        graph = replace(to_graph(pick, self.max_degree), ptr=None).to(self.device)
        # PyG's neighbour loaders put the seed nodes first; only they have their whole neighbourhood.
        anchors = torch.arange(pick.batch_size, device=self.device) if "batch_size" in pick else None
        return StepBatch(graph, pick.get("n_id"), anchors)


def make_batches(
    graph: Graph,
    settings: Settings,
    device: torch.device,
    loader: Iterable[Data] | None,
    transform: Transform | None = None,
) -> Batches:
    if min(graph.num_items, settings.batch_size or graph.num_items) < max(2, world_size()):
        raise ValueError(
            f"a step needs at least 2 nodes or graphs, and one per process; the data has {graph.num_items}, "
            f"with batch_size={settings.batch_size} and {world_size()} process(es)"
        )
    if (loader is not None or settings.fanout) and graph.ptr is not None:
        raise ValueError("fanout and loader sample one large graph; for many graphs use batch_size")
    if "diffusion" in (settings.view1, settings.view2) and loader is None and not settings.fanout:
        graph = replace(graph, diffused=diffuse(graph))
    if fits(graph, max(settings.widths), device):
        graph = graph.to(device)
    if loader is not None:
        return LoadedSubgraphs(graph, settings, device, loader, transform)
    if settings.fanout:
        return Neighborhoods(graph, settings, device)
    if graph.ptr is not None and (0 < settings.batch_size < graph.num_items or world_size() > 1):
        return GraphBatches(graph, settings, device)
    return WholeGraph(graph, settings, device)


def count_parts(count: int, size: int, processes: int = 1) -> int:
    """How many nearly equal parts of about `size` (0: all) to cut, none too small to contrast."""
    return max(1, min(math.ceil(count / size) if size else 1, count // max(2, processes)))


def _shuffled_shares(count: int, parts: int, shared: torch.Generator) -> list[Tensor]:
    return [own_share(part) for part in torch.randperm(count, generator=shared).tensor_split(parts)]


def _distinct(count: int, wanted: int, shared: torch.Generator) -> Tensor:
    """In time proportional to `wanted`, which a permutation of all would not be."""
    random = np.random.default_rng(int(torch.randint(2**62, (), generator=shared)))
    return torch.from_numpy(random.choice(count, wanted, replace=False))
