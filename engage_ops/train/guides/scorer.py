"""Asks the guide for scores, and hands each step those of its own nodes."""

import torch
from torch import Tensor

from ..data.batches import StepBatch
from ..data.graph import Graph
from ..embedder import Embedder
from .built_in import Guide


class Scorer:
    def __init__(self, guide: Guide, embedder: Embedder, graph: Graph) -> None:
        self.guide, self.embedder, self.graph = guide, embedder, graph
        self.scores: Tensor | None = None  # of all nodes, from the last refresh

    def score(self) -> Tensor | None:
        """The scores of all nodes, under the encoder as it is now."""
        return self._ask(self.graph, self.graph.num_nodes)

    def kept_for(self, batch: StepBatch) -> Tensor | None:
        return self._rows(self.scores, batch)

    def fresh_for(self, batch: StepBatch) -> Tensor | None:
        """Scores found within a subgraph. A guide may answer with those of the whole graph instead."""
        size, whole = batch.graph.num_nodes, self.graph.num_nodes
        if batch.node_ids is None:
            return self._ask(batch.graph, size)
        if size == whole:  # the length of an answer would not tell in which order it is
            return self._rows(self.score(), batch)
        scores = self._ask(batch.graph, size, whole)
        return self._rows(scores, batch) if scores is not None and len(scores) == whole else scores

    def _ask(self, graph: Graph, *lengths: int) -> Tensor | None:
        scores = self.guide(graph, lambda: self.embedder.node_embeddings(graph), self.embedder.settings)
        if scores is None:
            return None
        scores = torch.as_tensor(scores).detach()
        if scores.dim() != 1 or len(scores) not in lengths:
            raise ValueError(f"the guide must return {lengths[0]} scores, got shape {list(scores.shape)}")
        return scores.to(graph.x.device, torch.float32)

    def _rows(self, scores: Tensor | None, batch: StepBatch) -> Tensor | None:
        if scores is None or batch.node_ids is None:
            return scores
        return scores[batch.node_ids.to(scores.device)].to(batch.graph.x.device)
