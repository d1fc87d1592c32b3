"""From a user's files to embeddings, a comparison and tuned settings, through the command."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from train_samples import communities

from engage_ops.cli import main
from engage_ops.train import Trainer, load_model, load_run, read_settings, read_tables
from engage_ops.train.runs.comparison import verdict

pytestmark = pytest.mark.usefixtures("quick_evaluation")
SMALL = ["--epochs", "3", "--widths", "8", "--head-width", "8"]
TABLES = ["--edges", "edges.csv", "--nodes", "nodes.csv"]
COLUMNS = ["--id", "key", "--features", "a", "b", "colour", "--label", "kind"]


def engage(*words):
    return main([*map(str, words), "--device", "cpu"])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, ids = communities(), np.array([f"{node:03}" for node in range(120)])
    pd.DataFrame(ids[data.edge_index[:, ::2].T], columns=["from", "to"]).to_csv("edges.csv", index=False)
    nodes = {"row": range(120), "key": ids, "a": data.x[:, 0], "b": 1e4 * data.x[:, 1]}
    nodes |= {"colour": ["red", "", "blue", "red"] * 30, "kind": np.array(["x", "y", "z"])[data.y]}
    pd.DataFrame(nodes | {"part": ["train"] * 60 + ["val", "test"] * 30}).to_csv("nodes.csv", index=False)
    smiles = [f"{'C' * (1 + n % 6)}{'O' if n % 2 else 'N'}C1{'C' * (2 + n // 2)}1" for n in range(40)]
    table = {"name": [f"m{n}" for n in range(41)], "smiles": ["oops", *smiles], "size": np.arange(41) / 3}
    pd.DataFrame(table).to_csv("molecules.csv", index=False)


def results(run="run"):
    with open(f"{run}/results.json") as file:
        return json.load(file)


def test_embed_needs_only_the_run_and_gives_the_trainers_embeddings(tmp_path, capsys):
    assert engage("train", *TABLES, *COLUMNS, "--directed", "--split", "part", *SMALL, "--out", "run") == 0
    assert "given split, 120 rows used" in capsys.readouterr().out
    expected = np.load("run/embeddings.npy")
    assert np.array_equal(load_run("run", device="cpu").embed(), expected)
    shutil.move("run", "moved")
    shutil.move("edges.csv", "new-edges.csv")
    nodes = pd.read_csv("nodes.csv", dtype=str)[::-1].drop(columns=["kind", "part"])
    nodes[nodes.columns[::-1]].to_csv("new-nodes.csv", index=False)
    (tmp_path / "nodes.csv").unlink()
    for out in ("z.npy", "z.parquet"):
        assert (
            engage("embed", "moved", "--edges", "new-edges.csv", "--nodes", "new-nodes.csv", "--out", out)
            == 0
        )
    np.testing.assert_allclose(np.load("z.npy"), expected[::-1], atol=1e-5)
    assert pd.read_parquet("z.parquet")["key"].tolist() == nodes["key"].tolist()


def test_a_graph_without_features_or_a_node_table():
    assert engage("train", "--edges", "edges.csv", *SMALL, "--out", "run") == 0
    assert engage("embed", "run/checkpoint.pt", "--edges", "edges.csv", "--out", "z.npy") == 0
    assert np.array_equal(np.load("z.npy"), np.load("run/embeddings.npy"))
    assert engage("train", "--resume", "--seeds", "2", "--out", "run") == 0 and results()["seeds"] == 2


def test_molecules_keep_their_rows_and_the_models_batch_norm(capsys):
    pytest.importorskip("rdkit")
    assert engage("train", "--molecules", "molecules.csv", "--label", "size", *SMALL, "--out", "run") == 0
    assert "engage: note:" in capsys.readouterr().err
    assert (results()["metric"], results()["runs"][0]["split"]) == ("RMSE", "scaffold")
    pd.read_csv("molecules.csv").iloc[[5, 0]].to_csv("two.csv", index=False)
    assert engage("embed", "run", "--molecules", "two.csv", "--id", "name", "--out", "z.csv") == 0
    written = pd.read_csv("z.csv", index_col="name")
    assert written.index.tolist() == ["m5", "m0"]
    np.testing.assert_allclose(written, np.load("run/embeddings.npy")[[5, 0]], atol=1e-4, rtol=1e-4)


@pytest.mark.slow
def test_explain_takes_the_runs_own_files_or_others(tmp_path):
    pytest.importorskip("rdkit")
    engage("train", *TABLES, *COLUMNS, *SMALL, "--out", "run")
    assert engage("explain", "run", "--nodes", "3", "--out", "own.png") == 0
    assert engage("explain", "run", *TABLES, "--ids", "007", "--out", "named.png") == 0
    engage("train", "--molecules", "molecules.csv", *SMALL, "--out", "mols")
    assert engage("explain", "mols", "--molecules", "molecules.csv", "--graphs", "4", "--out", "mol.png") == 0
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train"], "name the data"),
        (["train", "--dataset", "Cora"], "give --root"),
        (["train", "--molecules", "molecules.csv", "--directed"], "--directed does not go with --molecules"),
        (["train", *TABLES, *COLUMNS, "--split", "given"], "needs train_mask"),
        (["train", *TABLES, "--settings", "edges.csv"], "edges.csv is damaged"),
        (["embed", "run", *TABLES, "--out", "z.txt"], "must end in"),
        (["embed", "run", *TABLES, "--out", "nodes.csv"], "add --overwrite"),
        (["embed", "nowhere", *TABLES, "--out", "z.csv"], "nowhere"),
        (["compare", *TABLES, "--id", "key"], "needs labels"),
        (["compare", "--root", "."], "name the data"),
        (["tune", *TABLES, "--id", "key", "--out", "best.json"], "needs labels"),
        (["tune", *TABLES, *COLUMNS, "--out", "best.json", "--minutes", "1e-9"], "no trial finished"),
    ],
)
def test_failures_name_their_cause(words, message, capsys):
    assert engage(*words) == 1 and message in capsys.readouterr().err


def test_compare_tabulates_the_controls_and_reuses_its_runs(capsys, monkeypatch):
    command = ["compare", *TABLES, *COLUMNS, "--split", "part", *SMALL, "--seeds", "3", "--out", "guides"]
    assert engage(*command) == 0
    table = capsys.readouterr().out
    rows = [line.split(" | ")[0] for line in table.splitlines()[2:7]]
    assert rows == ["| sam", "| even", "| shuffled", "| random", "| untrained"] and "Verdict: " in table
    with open("guides/even.json") as file:
        even = json.load(file)
    assert even["settings"]["guide"] == "even" and f"| even | {even['accuracy_mean']:.2f} ±" in table
    monkeypatch.setattr(Trainer, "fit", None)
    assert engage(*command) == 0 and capsys.readouterr().out == table


@pytest.mark.parametrize(
    ("means", "words"),
    [
        ((83, 81, 81, 80, 70), "guidance helps here"),
        (
            (83, 83, 83, 80, 70),
            "does not clearly beat even, so its scores are not shown to matter; use --guide even",
        ),
        ((80, 80, 80, 83, 70), "use --guide random"),
        ((80, 80, 80, 80, 80), "no training clearly beats the untrained"),
    ],
)
def test_the_verdict_follows_the_figures(means, words):
    names, noise = ["sam", "even", "shuffled", "random", "untrained"], [0.2, -0.1, 0.1, -0.2, 0]
    merits = {name: (means[i] + np.roll(noise, i)).tolist() for i, name in enumerate(names)}
    assert words in verdict(merits)
    assert "at least 3 seeds" in verdict({name: values[:2] for name, values in merits.items()})


def test_tuned_settings_train_to_their_validation_figure_and_read_no_test_label():
    data = [*TABLES, *COLUMNS, "--split", "part"]
    assert engage("tune", *data, *SMALL, "--trials", "4", "--out", "best.json") == 0
    with open("best.json") as file:
        tuned = json.load(file)
    assert len(tuned["trials"]) == 4 and tuned["trials"][0]["changes"] == {}
    assert tuned["validation"] == max(trial["validation"] for trial in tuned["trials"])
    assert not any({"epochs", "widths"} & trial["changes"].keys() for trial in tuned["trials"])
    assert engage("train", *data, "--settings", "best.json", "--out", "run") == 0
    assert results()["validation_accuracy_mean"] == tuned["validation"]
    assert read_settings("run/results.json") == read_settings("best.json")

    nodes = pd.read_csv("nodes.csv", dtype=str)
    nodes.assign(kind=nodes["kind"].where(nodes["part"] != "test", "x")).to_csv("nodes.csv", index=False)
    assert engage("tune", *data, *SMALL, "--trials", "4", "--out", "again.json") == 0
    assert read_settings("again.json") == read_settings("best.json")


def test_training_can_start_from_a_saved_model():
    engage("train", *TABLES, *COLUMNS, *SMALL, "--out", "run")
    model = load_model("run", device="cpu")
    data = read_tables("edges.csv", "nodes.csv", id="key", features=["colour", "b", "a"])
    trainer, before = Trainer(data, pretrained=model, lr=0.01, device="cpu"), model.embed(data)
    assert torch.equal(trainer.embed(), before)
    assert not torch.equal(trainer.fit("more.pt", progress=False).embed(), before)
    assert torch.equal(model.embed(data), before)
    assert torch.equal(Trainer.load("more.pt", data, device="cpu").embed(), trainer.embed())
    ready = model.transform(data)
    torch.testing.assert_close(model.encoder(ready.x, ready.edge_index), before)


@pytest.mark.slow
def test_the_fine_tuning_example_learns(data_root, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fine_tune", "--root", str(data_root)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fine_tune.py"), run_name="__main__")
    accuracies = re.findall(r"(?:pre-trained|from scratch): ([\d.]+)%", capsys.readouterr().out)
    assert len(accuracies) == 2 and min(map(float, accuracies)) > 68  # two thirds are of one class
