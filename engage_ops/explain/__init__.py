"""Explanations to see, to measure and to guide views with. Needs the ``train`` extra."""

from engage_ops.explain.activation import ClassActivation
from engage_ops.explain.guide import ClassGuide
from engage_ops.explain.metrics import at_sparsity, fidelity, log_sparsity, sparsity
from engage_ops.explain.probe import LinearProbe
from engage_ops.explain.sam import SAMExplainer, graph_embeddings
from engage_ops.explain.scores import node_scores
from engage_ops.explain.subgraphx import SubgraphX
from engage_ops.explain.xgnn import XGNN

__all__ = [
    "XGNN",
    "ClassActivation",
    "ClassGuide",
    "LinearProbe",
    "SAMExplainer",
    "SubgraphX",
    "at_sparsity",
    "fidelity",
    "graph_embeddings",
    "log_sparsity",
    "node_scores",
    "sparsity",
]
