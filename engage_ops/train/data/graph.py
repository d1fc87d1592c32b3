"""The data in the form that training works on, and views of it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import cumsum, subgraph

from engage_ops.model_arguments import EDGE_ARGUMENTS

from .sparse import Pattern, SparseMatrix

# Below this share of non-zero features, the CPU's sparse product beats the dense one.
SPARSE_DENSITY = 0.1
SPARSE_MIN_FEATURES = 128
ALL = slice(None)


class SparseFeatures(NamedTuple):
    """The non-zero features. Entry `e` is number `slots[e]` of its row, and no row has more than `width`."""

    matrix: SparseMatrix
    slots: Tensor
    width: int


@dataclass(frozen=True, eq=False)
class Graph:
    """One graph, or with `ptr` several side by side. What its views share is computed once and kept."""

    x: Tensor  # [N, D] float32
    edge_index: Tensor  # [2, E], grouped by graph
    ptr: Tensor | None = None  # [G + 1]
    edge_weight: Tensor | None = None
    edge_attr: Tensor | None = None
    diffused: "Graph | None" = None  # the same nodes with the edges of the diffusion view
    edge_type: Tensor | None = None
    node_type: Tensor | None = None

    @property
    def num_nodes(self) -> int:
        return self.x.size(0)

    @property
    def num_items(self) -> int:
        """How many embeddings it has: one per graph, or one per node of a single graph."""
        return self.num_nodes if self.ptr is None else len(self.ptr) - 1

    def to(self, device: torch.device) -> "Graph":
        if self.x.device == device:
            return self
        tensors = (getattr(self, field.name) for field in fields(self))
        return Graph(*(tensor if tensor is None else tensor.to(device) for tensor in tensors))  # type: ignore[arg-type]

    def view(self) -> "View":
        """The view that hides nothing."""
        return View(self, self.x if self.sparse_x is None else self.sparse_x.matrix)

    def select(self, graphs: Tensor) -> tuple["Graph", Tensor]:
        """The chosen graphs side by side, and the rows that their nodes have here."""
        assert self.ptr is not None
        nodes, ptr = concatenate_ranges(self.ptr, graphs)
        edges, edge_ptr = concatenate_ranges(self._edge_ptr, graphs)
        shift = (ptr[:-1] - self.ptr.index_select(0, graphs)).repeat_interleave(edge_ptr.diff())
        edge_index = self.edge_index.gather(1, edges.expand(2, -1)).add_(shift)
        diffused = self.diffused and self.diffused.select(graphs)[0]
        x = self.x.index_select(0, nodes)
        return Graph(x, edge_index, ptr, **self.attributes(nodes, edges), diffused=diffused), nodes

    def induced(self, nodes: Tensor) -> "Graph":
        """The same graphs with only the marked nodes, and the edges among those."""
        assert self.ptr is not None
        edge_index, _, edges = subgraph(nodes, self.edge_index, relabel_nodes=True, return_edge_mask=True)
        ptr = cumsum(nodes.long())[self.ptr]
        return Graph(self.x[nodes], edge_index, ptr, **self.attributes(nodes, edges))

    def attributes(self, nodes: Tensor | slice = ALL, edges: Tensor | slice = ALL) -> dict[str, Any]:
        """Those rows of the optional tensors that it has, by name."""
        rows = {**dict.fromkeys(EDGE_ARGUMENTS, edges), "node_type": nodes}
        return {name: getattr(self, name)[rows[name]] for name in rows if getattr(self, name) is not None}

    @cached_property
    def sizes(self) -> Tensor:
        """The number of nodes in each graph."""
        return self.edge_index.new_tensor([self.num_nodes]) if self.ptr is None else self.ptr.diff()

    @cached_property
    def batch(self) -> Tensor:
        """The graph of each node."""
        if self.ptr is None:
            return self.edge_index.new_zeros(self.num_nodes)
        return torch.repeat_interleave(self.ptr.diff(), output_size=self.num_nodes)

    @cached_property
    def adjacency(self) -> Pattern:
        """Targets by sources: an entry for each edge, then a self-loop for each node."""
        loops = torch.arange(self.num_nodes, device=self.x.device)
        sources, targets = (torch.cat([ends, loops]) for ends in self.edge_index)
        return Pattern(targets, sources, (self.num_nodes, self.num_nodes))

    @cached_property
    def sparse_x(self) -> SparseFeatures | None:
        """`x` without its zeros, where that is faster (bags of words on the CPU)."""
        x = self.x
        if x.is_cuda or x.size(1) < SPARSE_MIN_FEATURES or x.count_nonzero() > SPARSE_DENSITY * x.numel():
            return None
        rows, columns = x.nonzero().T
        counts = rows.bincount(minlength=len(x))
        slots = torch.arange(len(rows)) - cumsum(counts)[rows]
        matrix = SparseMatrix(Pattern(rows, columns, (len(x), x.size(1))), x[rows, columns])
        return SparseFeatures(matrix, slots, int(counts.max()))

    @cached_property
    def _edge_ptr(self) -> Tensor:
        return cumsum(self.batch[self.edge_index[0]].bincount(minlength=self.num_items))


class View(NamedTuple):
    """A graph with other features, and with only the edges where `edge_mask` is True."""

    graph: Graph
    x: Tensor | SparseMatrix
    edge_mask: Tensor | None = None
    kept_nodes: Tensor | None = None  # of a sampled view; the others have lost their edges
    hidden_nodes: Tensor | None = None  # those that have lost all their features

    def compact(self) -> "View":
        """Without the nodes that were sampled away. At node level they stay, so that rows still pair up."""
        if self.kept_nodes is None or self.graph.ptr is None:
            return self
        return self.graph.induced(self.kept_nodes).view()

    def with_shuffled_rows(self) -> "View":
        """Each node has the features of a random other."""
        order = torch.randperm(self.graph.num_nodes, device=self.graph.x.device)
        if isinstance(self.x, Tensor):
            return self._replace(x=self.x[order])
        pattern = self.x.pattern
        return self._replace(
            x=SparseMatrix(Pattern(order[pattern.rows], pattern.columns, pattern.shape), self.x.values)
        )

    def dense_x(self) -> Tensor:
        return self.x if isinstance(self.x, Tensor) else self.x.to_dense()

    def edge_values(self) -> Tensor:
        """1.0 for each edge that is kept, and 0.0 for the others."""
        if self.edge_mask is None:
            return self.graph.x.new_ones(self.graph.edge_index.size(1))
        return self.edge_mask.float()


def concatenate_ranges(ptr: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """`ptr[i]:ptr[i + 1]` for each chosen `i`, end to end, and where each begins in the result."""
    starts = ptr.index_select(0, chosen)
    sizes = ptr[1:].index_select(0, chosen) - starts
    offsets = F.pad(sizes.cumsum(0), (1, 0))
    shifts = (starts - offsets[:-1]).repeat_interleave(sizes)
    return shifts.add_(torch.arange(shifts.size(0), device=ptr.device)), offsets
