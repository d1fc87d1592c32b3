"""The data in the form that training works on, and views of it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import cumsum, subgraph

from engage_ops.model_arguments import EDGE_ARGUMENTS
from engage_ops.ops.sparse import Pattern, SparseMatrix

# Below this share of non-zero features, the CPU's sparse product beats the dense one.
SPARSE_DENSITY = 0.1
SPARSE_MIN_FEATURES = 128
ALL = slice(None)

InputRows = Tensor | SparseMatrix


class SparseFeatures(NamedTuple):
    """The non-zero features. Entry `e` has the place `slots[e]` in a matrix of `width` places a row."""

    matrix: SparseMatrix
    slots: Tensor
    width: int

    def where(self, marks: Tensor, places: Tensor) -> SparseMatrix:
        """With the entries whose place is marked."""
        assert self.matrix.values is not None
        return self.matrix._replace(values=self.matrix.values * marks.index_select(0, places))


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
    # [1]. A replayed step has fixed shapes, so its nodes from this one on are padding, linked to no other.
    real_nodes: Tensor | None = None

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

    def select(self, graphs: Tensor) -> tuple["Graph", Tensor, Tensor]:
        """The chosen graphs side by side, and the places that their nodes and their edges have here."""
        assert self.ptr is not None
        nodes, ptr = concatenate_ranges(self.ptr, graphs)
        edges, edge_ptr = concatenate_ranges(self._edge_ptr, graphs)
        shift = (ptr[:-1] - self.ptr.index_select(0, graphs)).repeat_interleave(edge_ptr.diff())
        edge_index = self.edge_index.gather(1, edges.expand(2, -1)).add_(shift)
        diffused = self.diffused and self.diffused.select(graphs)[0]
        x = self.x.index_select(0, nodes)
        return Graph(x, edge_index, ptr, **self.attributes(nodes, edges), diffused=diffused), nodes, edges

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

    def threshold_ptr(self, per_graph: bool) -> Tensor | None:
        """The `ptr` of the mask operators: which nodes share a threshold. Padding has one of its own."""
        if self.real_nodes is None:
            return self.ptr if per_graph else None
        starts = self.offsets if per_graph else self.offsets[:: len(self.offsets) - 1]
        return torch.cat([starts, starts.new_full((1,), self.num_nodes)])

    @cached_property
    def offsets(self) -> Tensor:
        """`ptr`, also for a single graph. It ends where the padding begins."""
        if self.ptr is not None:
            return self.ptr
        return torch.arange(2, device=self.x.device) * (
            self.num_nodes if self.real_nodes is None else self.real_nodes
        )

    @cached_property
    def sizes(self) -> Tensor:
        """The number of nodes in each graph."""
        return self.offsets.diff()

    @cached_property
    def divisors(self) -> Tensor:
        """`sizes` as a column of floats, with 1 for an empty graph."""
        return self.sizes.clamp(min=1).float()[:, None]

    @cached_property
    def is_real(self) -> Tensor | None:
        """Marks the nodes that are not padding; None if there is none."""
        if self.real_nodes is None:
            return None
        return torch.arange(self.num_nodes, device=self.x.device) < self.real_nodes

    @cached_property
    def batch(self) -> Tensor:
        """The graph of each node. Padding comes after the last."""
        if self.real_nodes is None:
            return torch.repeat_interleave(self.sizes, output_size=self.num_nodes)
        return torch.searchsorted(
            self.offsets[1:], torch.arange(self.num_nodes, device=self.x.device), right=True
        )

    @cached_property
    def adjacency(self) -> Pattern:
        """Targets by sources, with an entry for each edge."""
        return Pattern(self.edge_index[1], self.edge_index[0], (self.num_nodes, self.num_nodes))

    @cached_property
    def host_sizes(self) -> Tensor:
        """`sizes` where batches are planned, so that planning does not wait for the device."""
        return self.sizes.cpu()

    @cached_property
    def sparse_x(self) -> SparseFeatures | None:
        """`x` without its zeros, where that is faster (one graph's bags of words on the CPU)."""
        x = self.x
        if x.is_cuda or self.ptr is not None or x.size(1) < SPARSE_MIN_FEATURES:
            return None
        # A few rows tell most dense features apart, which a sampled step asks about each time.
        if any(rows.count_nonzero() > SPARSE_DENSITY * rows.numel() for rows in (x[:: 1 + len(x) // 256], x)):
            return None
        rows, columns = x.nonzero().T
        counts = rows.bincount(minlength=len(x))
        width = int(counts.max())
        slots = torch.arange(len(rows)) - cumsum(counts)[rows] + rows * width
        matrix = SparseMatrix(Pattern(rows, columns, (len(x), x.size(1))), x[None, rows, columns])
        return SparseFeatures(matrix, slots, width)

    @cached_property
    def _edge_ptr(self) -> Tensor:
        return cumsum(self.batch[self.edge_index[0]].bincount(minlength=self.num_items))


class Edges(NamedTuple):
    """The edges of one or more views of a graph, as a built-in encoder reads them."""

    matrix: SparseMatrix
    features: Tensor | None = None  # [views, nodes, width]: the sums of each node's incoming edges' features

    def view(self, number: int) -> "Edges":
        features = (
            self.features if self.features is None else self.features[number % len(self.features), None]
        )
        return Edges(self.matrix.view(number), features)

    def window(self, nodes: Tensor) -> "Edges":
        features = None if self.features is None else self.features[:, nodes]
        return Edges(self.matrix._replace(window=nodes), features)


class View(NamedTuple):
    """A graph with other features, and with only the edges where `edge_mask` is True."""

    graph: Graph
    x: InputRows
    edge_mask: Tensor | None = None
    kept_nodes: Tensor | None = None  # of a sampled view; the others have lost their edges
    hidden_nodes: Tensor | None = None  # those that have lost all their features
    # Of a `Window`, in place of its own edges and mask: those of both views, of which this is view `side`.
    edges: Edges | None = None
    side: int = 0

    def compact(self) -> "View":
        """Without the nodes that were sampled away. At node level they stay, so that rows still pair up."""
        if self.kept_nodes is None or self.graph.ptr is None:
            return self
        return self.graph.induced(self.kept_nodes).view()

    def with_shuffled_rows(self) -> "View":
        """Each node has the features of a random other."""
        keys, is_real = self.graph.x.new_empty(self.graph.num_nodes).uniform_(), self.graph.is_real
        order = (keys if is_real is None else keys.where(is_real, 1)).argsort(stable=True)
        if isinstance(self.x, Tensor):
            return self._replace(x=self.x[order])
        pattern = self.x.pattern
        return self._replace(
            x=SparseMatrix(Pattern(order[pattern.rows], pattern.columns, pattern.shape), self.x.values)
        )

    def dense_x(self) -> Tensor:
        return self.x if isinstance(self.x, Tensor) else self.x.to_dense()[0]

    def edge_values(self) -> Tensor:
        """1.0 for each edge that is kept, and 0.0 for the others."""
        if self.edge_mask is None:
            return self.graph.x.new_ones(self.graph.edge_index.size(1))
        return self.edge_mask.float()


def concatenate_ranges(ptr: Tensor, chosen: Tensor, total: int | None = None) -> tuple[Tensor, Tensor]:
    """`ptr[i]:ptr[i + 1]` for each chosen `i`, end to end, and where each begins in the result.

    Given the `total` length, it does not wait for the device.
    """
    starts = ptr.index_select(0, chosen)
    sizes = ptr[1:].index_select(0, chosen) - starts
    offsets = cumsum(sizes)
    shifts = (starts - offsets[:-1]).repeat_interleave(sizes, output_size=total)
    return shifts.add_(torch.arange(shifts.size(0), device=ptr.device)), offsets
