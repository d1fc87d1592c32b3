"""All that training changes: how it is built for some data, and how it goes into a checkpoint and back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from .config.parts import GUIDES, OBJECTIVES
from .config.settings import Settings
from .data.batches import make_batches
from .data.inputs import has_features, to_graph
from .data.preparation import Inputs
from .embedder import Embedder, finite
from .guides.scorer import Scorer
from .precision import float32_by_default
from .runs.checkpoint import Checkpoint, load_weights
from .seeding import seeded
from .step import Model, Step


class State:
    """`own` holds the user's parts by kind, `fitted` the features, and `weights` a pretrained encoder's."""

    def __init__(
        self,
        data: Data,
        settings: Settings,
        seed: int,
        device: torch.device,
        own: Mapping[str, Any],
        fitted: Inputs,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        self.settings, self.seed, self.device, data = settings, seed, device, fitted.transform(data)
        graph = to_graph(data, settings.max_degree)
        self.batches = make_batches(graph, settings, device, own.get("loader"), fitted.transform)
        inputs = replace(
            fitted,
            level="node" if graph.ptr is None else "graph",
            num_features=graph.x.size(1),
            has_features=has_features(data),
            attributes=tuple(graph.attributes()),
        )
        with seeded(device, seed, "weights"):
            self.embedder = Embedder(settings, inputs, device, own.get("encoder"))
            if weights is not None:
                load_weights(self.embedder.encoder, weights, "the pretrained model")
            trial = self.batches.first()
            network, width = self.embedder.network, self.embedder.try_out(data, graph, trial.graph)
            with float32_by_default():
                objective = (own.get("objective") or OBJECTIVES[settings.objective])(network, width, settings)
        self.model = Model(network, objective).to(device)
        guide = own["guide"] if "guide" in own else GUIDES[settings.guide]
        self.scorer = Scorer(guide, self.embedder, self.batches.graph)
        self.step = Step(self.model, self.batches, settings)
        # A loader that does not say which nodes a subgraph has leaves no way to look their scores up.
        self.scores_subgraphs = "loader" in own and trial.node_ids is None
        self.history: list[dict[str, float]] = []
        self.losses: list[Tensor] = []  # of the steps taken in the epoch under way
        self.stopped = False

    def checkpoint(self, data_digest: str, part_digests: dict[str, str]) -> Checkpoint:
        losses = torch.stack(self.losses) if self.losses else None
        if losses is None:
            self.embedder.calibrate(self.batches.graph)
        else:  # within an epoch, whose end may be far away; a diverged run is not worth keeping
            finite(losses, "the loss", self.settings)
        return Checkpoint(
            self.settings,
            self.seed,
            data_digest,
            part_digests,
            self.embedder.inputs,
            self.embedder.encoder.state_dict(),
            self.embedder.calibrated,
            self.model.objective.state_dict(),
            self.step.state(),
            self.scorer.scores,
            self.history,
            losses,
            self.stopped,
        )

    def restore(self, stored: Checkpoint) -> None:
        load_weights(self.embedder.encoder, stored.encoder, stored.path)
        load_weights(self.model.objective, stored.objective, stored.path)
        self.model.eval()
        self.step.load_state(stored.optimizer)
        self.history, self.embedder.calibrated = stored.history, False
        self.losses = [] if stored.losses is None else list(stored.losses.to(self.device))
        self.stopped = stored.stopped and stored.settings.epochs == self.settings.epochs
        self.scorer.scores = None if stored.scores is None else stored.scores.to(self.device)
