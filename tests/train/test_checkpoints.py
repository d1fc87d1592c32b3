"""Saving, resuming, and reading the files of earlier releases."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.nn import GraphSAGE
from train_samples import SMALL, communities, molecules, triangle

from engage_ops.train import Trainer, load_run
from engage_ops.train import trainer as trainer_module
from engage_ops.train.runs import storage

VERSION_1 = Path(__file__).parent / "format_v1"


def own_encoder():
    torch.manual_seed(0)
    return GraphSAGE(12, 8, 2, dropout=0.5, norm="batch_norm")


@pytest.mark.parametrize("stop", [2, 5])  # within the warm-up, and between two refreshes
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (communities(features=200, density=0.05), lambda: {"batch_size": 50, "guide": "shuffled"}),
        (communities(), lambda: {"fanout": (3, 2), "batch_size": 50}),
        (communities(), lambda: {"encoder": own_encoder()}),
        (molecules(), lambda: {"batch_size": 8, "objective": "simsiam"}),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_result(data, options, stop, tmp_path, monkeypatch):
    def start():
        return Trainer(data, **SMALL | {"epochs": 8, "refresh": 3} | options())

    def interrupt(trainer):
        if len(trainer.history) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer_module, "CHECKPOINT_SECONDS", 0)
    path, epochs_run = tmp_path / "run.pt", []
    with pytest.raises(KeyboardInterrupt):
        start().fit(path, progress=False, on_epoch=interrupt)
    resumed = start().fit(path, progress=False, on_epoch=epochs_run.append)
    whole = start().fit(progress=False)
    assert len(epochs_run) == 8 - (stop - 1)
    assert resumed.history == whole.history and torch.equal(resumed.embed(), whole.embed())


def test_load_needs_own_parts_again(tmp_path):
    path = tmp_path / "run.pt"
    trainer = Trainer(communities(), encoder=own_encoder(), seed=3, **SMALL).fit(path, progress=False)
    with pytest.raises(ValueError, match="custom encoder; pass it as encoder="):
        Trainer.load(path, communities())
    assert torch.equal(
        Trainer.load(path, communities(), encoder=own_encoder(), device="cpu").embed(), trainer.embed()
    )
    with pytest.raises(ValueError, match="do not fit"):
        Trainer.load(path, communities(), encoder=GraphSAGE(12, 5, 2))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (communities(), {"lr": 0.5}, "lr was 0.001, now 0.5"),
        (communities(), {"seed": 1}, "seed was 0, now 1"),
        (communities(seed=1), {}, "the data differs"),
    ],
)
def test_the_checkpoint_of_another_run_is_left_alone(data, options, message, tmp_path):
    path = tmp_path / "run.pt"
    Trainer(communities(), lr=0.001, **SMALL).save(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        Trainer(data, **SMALL | {"lr": 0.001} | options).fit(path)
    assert path.read_bytes() == before


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"), storage.atomic_file(path) as file:
        file.write(b"ne")
        raise OSError("disk full")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_unreadable_checkpoints_name_their_cause(tmp_path):
    path = tmp_path / "run.pt"
    Trainer(triangle(), **SMALL).save(path)
    whole, state = path.read_bytes(), torch.load(path, weights_only=True)
    weights = next(iter(state["objective"].values())).numpy().tobytes()
    for write, message in [
        (lambda: path.write_bytes(whole[: len(whole) // 2]), "damaged"),
        (lambda: path.write_bytes(b""), "damaged"),
        (lambda: path.write_text("some text"), "damaged"),
        (lambda: torch.save(state | {"extra": Path()}, path), "damaged"),  # needs more than weights_only
        (lambda: torch.save({"weight": torch.ones(1)}, path), "not an engage-checkpoint"),
        (lambda: torch.save(state | {"encoder": None}, path), "damaged: it has no dict 'encoder'"),
        (lambda: path.write_bytes(whole.replace(weights, weights[::-1])), "damaged"),
        (lambda: torch.save(state | {"format_version": 99}, path), "version 99.*upgrade"),
    ]:
        write()
        with pytest.raises(ValueError, match=message):
            Trainer.load(path, triangle())


def test_a_checkpoint_without_checksums_opens(tmp_path, request):
    torch.serialization.set_crc32_options(False)
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    trainer = Trainer(triangle(), **SMALL).fit(tmp_path / "run.pt", progress=False)
    assert torch.equal(Trainer.load(tmp_path / "run.pt", triangle()).embed(), trainer.embed())


def test_infinite_lambdas_are_valid_json(tmp_path):
    path, settings = tmp_path / "results.json", {"lambda_e": math.inf, "lambda_f": -math.inf}
    storage.write_results(path, {"dataset": "Cora", "settings": settings, "runs": []})
    assert json.loads(path.read_text())["settings"] == {"lambda_e": "inf", "lambda_f": "-inf"}
    assert storage.read_results(path)["settings"] == settings


@pytest.mark.parametrize("run", ["gin-simsiam", "gcn-simclr", "gat-simclr"])
def test_version_1_still_opens(run, tiny_root):
    """These files were written by `engage train` in format version 1. Never write them again."""
    trainer = load_run(VERSION_1 / run, tiny_root, device="cpu")
    np.testing.assert_allclose(
        trainer.embed(), np.load(VERSION_1 / run / "embeddings.npy"), rtol=1e-3, atol=1e-3
    )
    results = storage.read_results(VERSION_1 / run / "results.json")
    assert results["format_version"] == 1
    assert results["runs"][0]["final_loss"] == trainer.history[-1]["loss"]
    assert len(trainer._step.state()) == len(list(trainer._model.parameters()))
