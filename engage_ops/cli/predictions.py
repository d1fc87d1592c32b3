"""`engage explain --explainer`: a probe on the run's encoder, and what decides its predictions."""

import argparse
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer

from engage_ops.explain import ClassActivation, LinearProbe, SubgraphX
from engage_ops.explain.pictures import draw_explanation
from engage_ops.explain.reach import reach
from engage_ops.model_arguments import EDGE_ARGUMENTS, NODE_ARGUMENTS, accepted
from engage_ops.train import Trainer, load_run
from engage_ops.train.evaluation.targets import Targets
from engage_ops.train.seeding import seeded

# The search's time grows as the square of the nodes, and a hub of a large graph would take hours.
SUBGRAPHX_NODES = 150


def draw_predictions(
    arguments: argparse.Namespace, trainer: Trainer, items: list[int], titles: list[str]
) -> Figure:
    labelled = trainer
    if trainer.labels is None:
        labelled = load_run(arguments.folder, arguments.root, device=arguments.device)
    probe, classes = _fit_probe(labelled)
    if labelled.level != trainer.level:
        raise ValueError(f"the run's labels are of {labelled.level}s, and this data is of {trainer.level}s")
    chosen = _class_number(arguments.chosen_class, classes)
    mode = "multiclass_classification" if classes else "regression"
    config = {"mode": mode, "task_level": trainer.level, "return_type": "raw"}
    algorithm = (SubgraphX if arguments.explainer == "subgraphx" else ClassActivation)(output=chosen)
    explainer = Explainer(probe, algorithm, "model", config, "object", "object")

    explanations, captions = [], []
    for item, title in zip(items, titles, strict=True):
        data, index = (_inputs(trainer, item), 0) if trainer.level == "graph" else (_inputs(trainer), item)
        extras = accepted(probe, data.to_dict())
        if isinstance(algorithm, SubgraphX):
            _check_size(probe, data, extras, index, title)
        with seeded(trainer.device, arguments.seed, "picture"):
            explanation = explainer(data.x, data.edge_index, index=index, **extras)
        explanations.append(explanation)
        captions.append(f"{title}\n{_prediction(explanation.prediction[index], classes, chosen)}")
    smiles = trainer.data.get("smiles")
    return draw_explanation(
        explanations,
        titles=captions,
        names=arguments.names,
        smiles=smiles and [smiles[item] for item in items],
    )


def _inputs(trainer: Trainer, item: int | None = None) -> Data:
    """All of the data, or one of its graphs, as the encoder takes it."""
    graph = trainer.graph
    if item is not None:
        graph = graph.select(graph.edge_index.new_tensor([item]))[0]
    tensors = {name: getattr(graph, name) for name in ("x", "edge_index", *EDGE_ARGUMENTS, *NODE_ARGUMENTS)}
    return (Data if graph.ptr is None else Batch)(**tensors).to(trainer.device)


def _fit_probe(trainer: Trainer) -> tuple[LinearProbe, list[str]]:
    """With the names of the classes; for regression there are none."""
    targets = Targets.of(trainer.data)
    if targets.labels is None:
        raise ValueError("--explainer needs labels: name the data again, with --label")
    y = targets.labels.reshape(targets.count, -1)
    if y.size(1) > 1:
        raise ValueError(f"the data has {y.size(1)} labels; name the data again, with one --label")
    rows, classes = y[:, 0].isfinite(), []
    if targets.task != "regression" and (targets.task or not y.is_floating_point()):
        y = y.nan_to_num(-1).long()
        rows, classes = y[:, 0] >= 0, (targets.classes or [list(map(str, range(int(y.max()) + 1)))])[0]
    if targets.check() == "given":
        rows &= targets.masks[0].reshape(targets.count, -1)[:, 0]
    trainer.embedder.calibrate(trainer.graph)
    probe = LinearProbe(trainer.encoder, _inputs(trainer).update({"y": y}), rows)
    print(f"Fitted a linear probe on {int(rows.sum()):,} labels")
    return probe, classes


def _class_number(name: str | None, classes: list[str]) -> int | None:
    if name is not None and name not in classes:
        known = f"the classes are {', '.join(classes[:20])}" if classes else "the label is a quantity"
        raise ValueError(f"there is no class '{name}': {known}")
    return None if name is None else classes.index(name)


def _check_size(probe: LinearProbe, data: Data, extras: dict[str, Any], index: int, title: str) -> None:
    nodes = data.num_nodes
    if not probe.graph_level:
        nodes = int(reach(probe, torch.tensor([index]), data.x, data.edge_index, extras).sum())
    if nodes > SUBGRAPHX_NODES:
        raise ValueError(
            f"{title} depends on {nodes:,} nodes, and SubgraphX searches at most {SUBGRAPHX_NODES}; "
            "use --explainer class-activation"
        )


def _prediction(output: Tensor, classes: list[str], chosen: int | None) -> str:
    if not classes:
        return f"predicted: {output.item():.3g}"
    number = int(output.argmax()) if chosen is None else chosen
    return f"class {classes[number]}: {output.softmax(dim=0)[number]:.0%}"
