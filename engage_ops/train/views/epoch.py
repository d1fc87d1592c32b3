"""What the steps of one epoch share, and each step's views made from it."""

from typing import NamedTuple

from torch import Tensor

from ..config.settings import Settings
from ..data.batches import Batches, GraphBatches, StepBatch
from ..data.graph import Edges, View
from ..data.windows import Window
from ..encoders.base import Encoder
from .draw import Outline, draw_outlines, draw_views, fill_outlines


class EpochViews(NamedTuple):
    """A graph comes once in an epoch of batches of graphs, so the edges of all are drawn at its start."""

    scores: Tensor | None  # of all nodes
    outlines: list[Outline] | None = None
    edges: list[Edges] | None = None  # for windows: one for both views, or one for each

    @classmethod
    def draw(
        cls, batches: Batches, scores: Tensor | None, encoder: Encoder, settings: Settings
    ) -> "EpochViews":
        if not isinstance(batches, GraphBatches):
            return cls(scores)
        graph = batches.graph
        outlines = draw_outlines(graph, None if scores is None else scores.to(graph.x.device), settings)
        if not batches.windows:
            return cls(scores, outlines)
        groups = [outlines] if outlines[0].diffused == outlines[1].diffused else [outlines[:1], outlines[1:]]
        edges = [
            encoder.edges(group[0].graph(graph), [outline.edge_mask for outline in group]) for group in groups
        ]
        # The kernels read only the sorted values, so a replay need not be given the rest.
        edges = [
            own._replace(matrix=own.matrix.presorted(transposed_too=True)._replace(values=None))
            for own in edges
        ]
        return cls(scores, [outline._replace(edge_mask=None) for outline in outlines], edges)

    def of(self, batch: StepBatch, settings: Settings) -> tuple[View, View]:
        graph, nodes, scores = batch.graph, batch.node_ids, self.scores
        if scores is not None and nodes is not None:
            scores = scores.index_select(0, nodes.to(scores.device))
        if self.outlines is None or nodes is None:
            return draw_views(graph, scores, settings)
        outlines = [outline.part(nodes, batch.edge_ids, graph.x.device) for outline in self.outlines]
        first, second = fill_outlines(graph, outlines, scores, settings)
        if self.edges is None:
            return first, second
        assert isinstance(graph, Window)
        edges = [own.window(graph.nodes) for own in self.edges]
        if first is second:
            return (first._replace(edges=edges[0]),) * 2
        return first._replace(edges=edges[0]), second._replace(edges=edges[-1], side=1)
