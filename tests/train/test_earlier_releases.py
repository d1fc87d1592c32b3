"""Runs that earlier releases wrote open with the same embeddings. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GraphSAGE

from engage_ops.train import Trainer, load_model, load_run
from engage_ops.train.runs.storage import read_results

RELEASE_1, RELEASE_2 = Path(__file__).parent / "format_v1", Path(__file__).parent / "release_0_2_0"
COMMAND_RUNS = [RELEASE_1 / run for run in ("gin-simsiam", "gcn-simclr", "gat-simclr")] + [
    RELEASE_2 / run for run in ("listed-once", "gaps", "no-features", "unused-guide")
]
OWN_PARTS = {
    "integer-graphs": dict,
    "integer-nodes": dict,
    "large-column": dict,
    "ungrouped-edges": dict,
    "integer-own-encoder": lambda: {"encoder": GraphSAGE(3, 4, 2)},
    "own-guide": lambda: {"guide": lambda graph, *_: torch.linspace(0, 1, graph.num_nodes)},
}


def assert_stored(embeddings, run):
    np.testing.assert_allclose(embeddings, np.load(run / "embeddings.npy"), rtol=1e-3, atol=1e-3)


def stored_data(run):
    content = torch.load(run / "data.pt")
    if isinstance(content, list):
        return [Data(**graph) for graph in content]
    return Batch(**content) if "ptr" in content else Data(**content)


@pytest.mark.parametrize("run", COMMAND_RUNS, ids=lambda run: run.name)
def test_runs_of_the_command(run, tmp_path):
    trainer = load_run(run, shutil.copytree(run.parent / "root", tmp_path / "root"), device="cpu")
    assert_stored(trainer.embed(), run)
    assert_stored(load_model(run, device="cpu").embed(trainer.data), run)
    assert read_results(run / "results.json")["runs"][0]["final_loss"] == trainer.history[-1]["loss"]
    assert len(trainer._state.step.state()) == len(list(trainer._state.model.parameters()))


@pytest.mark.parametrize("name", OWN_PARTS)
def test_checkpoints_of_the_trainer(name, tmp_path):
    run, parts = RELEASE_2 / name, OWN_PARTS[name]
    data, path = stored_data(run), shutil.copy(run / "checkpoint.pt", tmp_path)
    assert_stored(load_model(path, encoder=parts().get("encoder"), device="cpu").embed(data), run)
    assert_stored(Trainer.load(path, data, device="cpu", **parts()).fit(path, progress=False).embed(), run)
    assert len(Trainer.load(path, data, device="cpu", epochs=5, **parts()).fit(progress=False).history) == 5


@pytest.mark.parametrize("name", ["integer-graphs", "integer-nodes", "large-column"])
def test_the_program_that_wrote_a_checkpoint_resumes_it_though_defaults_changed(name, tmp_path):
    run = RELEASE_2 / name
    trainer = Trainer(stored_data(run), widths=(4,), head_width=4, epochs=3, device="cpu")
    assert trainer.features.describe()
    assert_stored(trainer.fit(shutil.copy(run / "checkpoint.pt", tmp_path), progress=False).embed(), run)
