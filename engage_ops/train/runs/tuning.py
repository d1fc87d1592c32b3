"""Searches settings by validation, through Optuna."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import optuna
from torch_geometric.data import Batch, Data

from ..config.parts import ENCODERS
from ..config.presets import Values
from ..config.settings import Settings
from ..data.preparation import fit_features
from ..embedder import Diverged
from ..evaluation.accuracy import Accuracy
from ..evaluation.targets import Targets
from ..trainer import Trainer


class Trial(NamedTuple):
    settings: Settings
    result: Accuracy  # without a test figure
    seconds: float

    @property
    def merit(self) -> float:
        return self.result.validation * (1 if self.result.higher_is_better else -1)


class _OutOfTime(Exception):
    pass


def search(
    data: Data,
    start: Settings,
    fixed: set[str],
    evaluation: Mapping[str, Any],
    seconds: float,
    trials: int | None = None,
    device: str | None = None,
) -> Iterator[Trial]:
    """The trials that end within `seconds`, the first of which is `start`. `fixed` settings never vary."""
    deadline = time.monotonic() + seconds
    space = {
        name: values
        for name, values in search_space(start, isinstance(data, Batch)).items()
        if name not in fixed
    }
    if not space:
        raise ValueError("every setting that could be tuned is fixed by a flag")
    targets, features = Targets.of(data), fit_features(data, start)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6)
    )
    study.enqueue_trial({name: values.index(getattr(start, name)) for name, values in space.items()})

    def check_time() -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    tried: dict[Settings, float | None] = {}
    while (
        len(tried) < min(trials or math.inf, math.prod(map(len, space.values())))
        and time.monotonic() < deadline
    ):
        asked, began = study.ask(), time.monotonic()
        settings = replace(start, **{name: _suggest(asked, name, values) for name, values in space.items()})
        if settings not in tried:
            tried[settings] = None
            try:
                trainer = Trainer(data, settings=settings, features=features, device=device)
                while len(trainer.history) < settings.epochs:
                    trainer.train_epoch(after_step=check_time)
                result = targets.evaluate(trainer.embed(), trainer.level, test=False, **evaluation)
            except _OutOfTime:
                return
            except Diverged:
                pass
            else:
                trial = Trial(settings, result, time.monotonic() - began)
                tried[settings] = trial.merit
                yield trial
        merit = tried[settings]
        study.tell(asked, merit, optuna.trial.TrialState.PRUNED if merit is None else None)


def search_space(start: Settings, graph_level: bool) -> Values:
    """The values to try for each setting that has an effect, in order. Those of `start` are among them."""
    depths, widths = ((2, 3, 5), (32, 64, 128, 256)) if graph_level else ((1, 2), (128, 256, 512))
    space: Values = {
        "lr": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2],
        "epochs": [max(1, start.epochs // 4), max(1, start.epochs // 2), 2 * start.epochs],
        "widths": [(width,) * depth for width in widths for depth in depths if width % start.heads == 0],
    }
    if graph_level:
        space["readout"] = ["sum", "mean", "mean-size", "asinh"]
    if "hops" in ENCODERS[start.encoder].own_settings:
        space["hops"] = [1, 2, 3, 4]
    if start.objective == "simclr":
        space["temperature"] = [0.1, 0.2, 0.4, 0.7, 1.0]
    views = {start.view1, start.view2}
    if views & {"mask", "adaptive"} and (start.guide == "random" or start.warmup or "adaptive" in views):
        space |= {name: [0.1, 0.2, 0.4, 0.6] for name in ("edge_drop", "feature_drop")}
    if "mask" in views and start.guide not in ("random", "even"):
        space |= {name: [-2.0, -1.0, 0.0, 1.0, 2.0] for name in ("lambda_e", "lambda_f")}
    if views & {"drop-nodes", "subgraph", "hide-nodes"}:
        space["node_drop"] = [0.1, 0.2, 0.4]
    return {name: sorted({*values, getattr(start, name)}) for name, values in space.items()}


def _suggest(trial: optuna.Trial, name: str, values: list[Any]) -> Any:
    """By its place in the list, so that the sampler knows which numbers are neighbours."""
    if isinstance(values[0], str):
        return values[trial.suggest_categorical(name, range(len(values)))]
    return values[trial.suggest_int(name, 0, len(values) - 1)]
