"""One update of the parameters."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from .config.parts import CUSTOM, VIEWS
from .config.settings import Settings
from .data.batches import Batches, Neighborhoods, StepBatch
from .data.graph import Graph, View
from .distributed import world_size
from .encoders.base import Encoder
from .objectives import Objective
from .precision import autocast
from .replay import RECORDERS, Replays
from .views.epoch import EpochViews

ScoreSubgraph = Callable[[Graph], Tensor | None]


class Model(nn.Module):
    """Everything that has parameters, as the one module that `DistributedDataParallel` wraps."""

    def __init__(self, encoder: Encoder, objective: Objective) -> None:
        super().__init__()
        self.encoder, self.objective = encoder, objective

    def forward(self, view1: View, view2: View, batch: StepBatch) -> Tensor:
        return self.objective(self.encoder, view1, view2, batch)


class Step:
    """Makes a batch and two views of it, and takes one step of Adam on their loss."""

    def __init__(self, model: Model, batches: Batches, settings: Settings) -> None:
        self.model, self.batches, self.settings = model, batches, settings
        device, kinds = batches.device, (VIEWS[settings.view1], VIEWS[settings.view2])
        parts = batches, model.encoder, model.objective, *kinds
        batches.windows = all(part.capturable for part in parts)
        # Eager steps are padded too, so that they give the same results.
        batches.padded = (
            batches.windows
            and device.type in RECORDERS
            and world_size() == 1
            and not (isinstance(batches, Neighborhoods) and not all(kind.takes_padding for kind in kinds))
        )
        self._replays = Replays(device) if batches.padded and settings.cuda_graph else None
        self.optimizer = torch.optim.Adam(
            [parameter for parameter in model.parameters() if parameter.requires_grad],
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=self._replays is not None and device.type == "cuda",
        )
        self.loss: nn.Module = model
        if world_size() > 1:
            # Looking for unused parameters takes an exchange of its own, and built-in parts have none.
            built_in = model.encoder.capturable and settings.objective != CUSTOM
            self.loss = DistributedDataParallel(
                model, broadcast_buffers=False, find_unused_parameters=not built_in
            )

    @property
    def replays(self) -> bool:
        return self._replays is not None

    def begin_epoch(self, scores: Tensor | None, score_subgraph: ScoreSubgraph | None = None) -> None:
        """`score_subgraph` stands in for `scores` where subgraphs do not say which nodes they have."""
        self._views = EpochViews.draw(self.batches, scores, self.model.encoder, self.settings)
        self._score_subgraph = score_subgraph
        if self._replays is not None:
            self._replays.share(self._views)

    def __call__(self, pick: Any) -> Tensor:
        return self._update(self._views, pick) if self._replays is None else self._replays(self._update, pick)

    def state(self) -> dict[int, Any]:
        """Adam's moments. Its options follow from the settings, so they are not stored."""
        return self.optimizer.state_dict()["state"]

    def load_state(self, state: dict[int, Any]) -> None:
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        if self._replays is not None:
            self._replays.forget()

    def _update(self, shared: EpochViews, pick: Any) -> Tensor:
        batch = self.batches.batch(pick)
        if self._score_subgraph is not None:
            shared, batch = EpochViews(self._score_subgraph(batch.graph)), batch._replace(node_ids=None)
        views = [view.compact() for view in shared.of(batch, self.settings)]
        self.optimizer.zero_grad()
        with autocast(self.settings, self.batches.device):
            loss = self.loss(*views, batch)
        del views  # the backward pass keeps only what it needs
        loss.backward()
        self.optimizer.step()
        self.model.objective.after_step(self.model.encoder)
        return loss.detach()
