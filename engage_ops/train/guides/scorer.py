"""Asks the guide for scores."""

import torch
from torch import Tensor

from ..data.graph import Graph
from ..embedder import Embedder
from .built_in import Guide


class Scorer:
    def __init__(self, guide: Guide, embedder: Embedder, graph: Graph) -> None:
        self.guide, self.embedder, self.graph = guide, embedder, graph
        self.scores: Tensor | None = None  # of all nodes, from the last refresh
        self._overflow: Tensor | None = None
        self._asked = False

    @property
    def is_owed(self) -> bool:
        """Whether a run has resumed without scores, as sampled runs were stored in format version 1."""
        return self.scores is None and not self._asked

    def score(self, graph: Graph | None = None) -> Tensor | None:
        """The scores of all nodes, or of a subgraph's, under the encoder as it is now."""
        graph, self._asked = graph or self.graph, True
        scores = self.guide(graph, lambda: self._embed(graph), self.embedder.settings)
        if scores is None:
            return None
        scores = torch.as_tensor(scores).detach()
        if scores.shape != (graph.num_nodes,):
            raise ValueError(
                f"the guide must return {graph.num_nodes} scores, got shape {list(scores.shape)}"
            )
        return scores.to(self.embedder.device, torch.float32)

    def taint(self, value: Tensor) -> Tensor:
        """`value`, or NaN if an embedding since the last call was not finite. Whoever reads it finds out."""
        overflow, self._overflow = self._overflow, None
        return value if overflow is None else value + overflow.to(value.device)

    def _embed(self, graph: Graph) -> Tensor:
        z = self.embedder.node_embeddings(graph)
        self._overflow = self.taint((torch.stack(z.aminmax()) * 0).sum().float())
        return z.nan_to_num_(0, 0, 0)  # or the operators would stop the device with an assertion
