"""The `engage` command."""

import json
import shutil
from dataclasses import fields

import numpy as np
import pytest
from helpers import run_python
from train_samples import communities

from engage_ops import __version__
from engage_ops.cli import main
from engage_ops.paper.sweep import sweep_cells
from engage_ops.paper.tables import table_cells
from engage_ops.train import Settings, load_dataset, load_run
from engage_ops.train.config import parts as choices
from engage_ops.train.config import tuned
from engage_ops.train.evaluation import protocols as evaluation
from engage_ops.train.runs.figures import clearly_above

pytestmark = pytest.mark.usefixtures("quick_evaluation")


def results(out):
    return json.loads((out / "results.json").read_text())


def test_a_run_leaves_results_embeddings_and_a_checkpoint(train, out, tiny_root, capsys):
    assert train("--seeds", "2", "--encoder", "GIN", "--lambda-e", "-inf", "--no-undirected") == 0
    assert {path.name for path in out.iterdir()} == {"results.json", "embeddings.npy", "checkpoint.pt"}
    stored = results(out)
    accuracies = [run["accuracy"] for run in stored["runs"]]
    assert stored["accuracy_mean"] == pytest.approx(np.mean(accuracies)) and stored["accuracy_mean"] > 60
    assert stored["accuracy_std"] == pytest.approx(np.std(accuracies))
    assert set(stored["settings"]) == {setting.name for setting in fields(Settings)}
    assert (stored["settings"]["lambda_e"], stored["settings"]["undirected"]) == ("-inf", False)
    assert np.array_equal(np.load(out / "embeddings.npy"), load_run(out, tiny_root, device="cpu").embed())
    assert f"{stored['accuracy_mean']:.2f}" in capsys.readouterr().out


def test_zero_epochs_evaluate_the_untrained_encoder(train, out):
    assert train("--epochs", "0") == 0
    assert results(out)["runs"][0]["final_loss"] is None and results(out)["accuracy_mean"] > 50


def test_without_labels_evaluation_is_skipped_with_a_note(train, out, tiny_root, capsys):
    (tiny_root / "Tiny/raw/Tiny_graph_labels.txt").unlink()
    assert train() == 0
    assert "Evaluation is skipped: the data has no labels" in capsys.readouterr().out
    assert results(out)["accuracy_mean"] is None and np.load(out / "embeddings.npy").shape == (24, 16)


def test_a_run_is_never_overwritten_silently(train, out, capsys):
    train()
    before = {path: path.read_bytes() for path in out.iterdir()}
    for flags, message in [
        ([], "add --resume or --overwrite"),
        (["--resume", "--epochs", "1"], "epochs was 2, now 1"),
        (["--resume", "--few", "3"], "few was None, now 3"),
        (["--overwrite", "--lr", "1e30"], "diverged"),
        (["--overwrite", "--guide", "smam"], "Did you mean 'sam'"),
        (["--overwrite", "--fanout", "3"], "one large graph"),
    ]:
        assert train(*flags) == 1
        assert message in capsys.readouterr().err
        assert {path: path.read_bytes() for path in out.iterdir()} == before
    (out / "notes.txt").write_text("mine")
    assert train("--overwrite", "--epochs", "3") == 0
    assert results(out)["settings"]["epochs"] == 3 and (out / "notes.txt").exists()


def test_resume_finishes_the_remaining_seeds(train, out, monkeypatch):
    def interrupt_seed_1(embeddings, labels, level, seed, **options):
        if seed == 1:
            raise KeyboardInterrupt
        return evaluate(embeddings, labels, level, seed, **options)

    evaluate = evaluation.evaluate

    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "evaluate", interrupt_seed_1)
        assert train("--seeds", "3") == 130
    (first,) = results(out)["runs"]
    assert train("--resume", dataset="TINY") == 0
    resumed = results(out)["runs"]
    assert resumed[0] == first and len(resumed) == 3 and len(list(out.iterdir())) == 3
    train("--seeds", "3", "--overwrite")
    assert [run["final_loss"] for run in results(out)["runs"]] == [run["final_loss"] for run in resumed]


@pytest.mark.parametrize("evaluated", [True, False])
def test_resume_keeps_the_settings_of_the_run(train, out, monkeypatch, evaluated):
    train("--method", "graphcl")
    before = results(out)["settings"]
    if not evaluated:
        (out / "results.json").unlink()
    monkeypatch.setitem(tuned.GRAPH_DEFAULTS, "readout", "asinh")  # as a later release might
    assert train("--method", "graphcl", "--resume", "--seeds", "2") == 0
    assert results(out)["settings"] == before and results(out)["seeds"] == 2


def test_help_names_every_part_without_importing_any():
    result = run_python(
        """
        import sys
        sys.modules.update(dict.fromkeys(["torch_geometric", "sklearn", "matplotlib"]))
        from engage_ops.cli import main
        assert main(["train", "--dataset", "Cora", "--root", "."]) == 1
        main(["train", "--help"])
        """
    )
    assert result.returncode == 0 and "pip install 'engage-ops[train]'" in result.stderr
    assert all("|".join(names) in result.stdout for names in choices.PARTS.values())


@pytest.mark.parametrize(
    ("dataset", "flags", "message"),
    [
        ("Corra", [], "Did you mean 'Cora'?"),
        ("citeseer", [], "CiteSeer/raw, and downloading it failed (URLError: <urlopen error no network>)"),
        ("rdt-m5k", [], "'REDDIT-MULTI-5K' is missing"),
        ("tiny", ["--lr", "1e30"], "training diverged"),
        ("tiny", ["--warmup", "30"], "warmup must be between 0 and 1"),
        ("tiny", ["--device", "gpu"], "Choices: cpu, cuda"),
    ],
)
def test_failures_are_one_line_with_the_cause(dataset, flags, message, train, tiny_root, capsys):
    assert train(*flags, dataset=dataset) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tiny_root.iterdir()] == ["Tiny"]


def test_wiki_cs_loads_from_its_raw_file(tmp_path):
    data, masks = communities(30), [[True] * 30] * 2
    links = [data.edge_index[1, data.edge_index[0] == node].tolist() for node in range(30)]
    content = {"features": data.x.tolist(), "labels": data.y.tolist(), "links": links, "test_mask": masks[0]}
    content |= {f"{part}_masks": masks for part in ("train", "val", "stopping")}
    (tmp_path / "WikiCS/raw").mkdir(parents=True)
    (tmp_path / "WikiCS/raw/data.json").write_text(json.dumps(content))
    assert load_dataset("Wiki-CS", tmp_path)[0].edge_index.equal(data.edge_index)


@pytest.fixture
def paper_command(tiny_root, out, monkeypatch):
    """Runs a command where the tiny data set stands in for PTC_MR, and no other is to be had."""
    (tiny_root / "PTC_MR/raw").mkdir(parents=True)
    for file in (tiny_root / "Tiny/raw").iterdir():
        shutil.copy(file, tiny_root / "PTC_MR/raw" / file.name.replace("Tiny", "PTC_MR"))
    monkeypatch.setitem(tuned.TUNED, "PTC_MR", {"epochs": 2, "widths": (4,), "warmup": 0})
    return lambda *words: main([*words, "--root", str(tiny_root), "--out", str(out), "--device", "cpu"])


def test_reproduce_continues_and_marks_what_did_not_run(paper_command, out, capsys):
    command = ("reproduce", "--datasets", "ptc-mr", "cora", "--objectives", "SimCLR", "--seeds")
    assert paper_command(*command, "1") == 0
    assert "Skipped: data set 'Cora' is missing" in capsys.readouterr().err
    file = out / "PTC_MR/gin-simclr-sam.json"
    (first,) = json.loads(file.read_text())["runs"]
    assert paper_command(*command, "2") == 0
    stored = json.loads(file.read_text())
    assert stored["runs"][0] == first and stored["seeds"] == 2
    tables = (out / "tables.md").read_text()
    assert (
        f"| PTC_MR | GIN SimCLR | 2 | {stored['accuracy_mean']:.1f} ± {stored['accuracy_std']:.1f} (61.5)"
        in tables
    )
    assert "Not run: Cora; CiteSeer;" in tables and "PTC_MR with GIN SimSiam;" in tables


def test_tables_say_which_release_computed_them(paper_command, out, tiny_root, capsys):
    command = ("reproduce", "--datasets", "PTC_MR", "--objectives", "simclr", "--guides", "random", "--seeds")
    assert paper_command(*command, "1") == 0
    assert f"| {__version__} |" in capsys.readouterr().out
    file = out / "PTC_MR/gin-simclr-random.json"
    stored = json.loads(file.read_text())
    del stored["runs"][0]["release"]
    file.write_text(json.dumps(stored))
    assert paper_command(*command, "2") == 0
    assert f"| ≤ 0.2.0, {__version__} |" in capsys.readouterr().out
    (tiny_root / "PTC_MR/raw/PTC_MR_graph_labels.txt").write_text("0\n1\n" * 12)
    assert paper_command(*command, "2") == 1
    assert "the labels or the split differ" in capsys.readouterr().err


def test_compare_without_data_tabulates_methods(paper_command, out):
    assert paper_command("compare", "--datasets", "PTC_MR", "--methods", "dgi", "bgrl", "--seeds", "1") == 0
    rows = [line.split(" | ") for line in (out / "methods.md").read_text().splitlines()[2:4]]
    assert [row[1] for row in rows] == ["InfoGraph", "BGRL"]
    assert ["±" in figure for row in rows for figure in row[2:5]] == [True, False, True, True, True, True]
    assert rows[0][4] == rows[1][4]


def test_sweep_runs_each_pair_and_draws_them(paper_command, out):
    assert paper_command("sweep", "--datasets", "PTC_MR", "--lambdas", "-1", "2", "--seeds", "1") == 0
    stored = [json.loads(file.read_text())["settings"] for file in out.glob("PTC_MR/*-sam-e*.json")]
    assert sorted((s["lambda_e"], s["lambda_f"]) for s in stored) == [(-1, -1), (-1, 2), (2, -1), (2, 2)]
    assert (out / "sweep-simclr.png").read_bytes().startswith(b"\x89PNG")


def test_every_cell_has_settings_and_a_file_of_its_own(out):
    cells = table_cells()
    assert len({cell.dataset for cell in cells}) == 13
    assert len({cell.file(out) for cell in cells}) == len(cells)
    for cell in [*cells, *sweep_cells(["Cora"], "simsiam", [0, 1])]:
        settings = cell.settings()
        assert (settings.encoder, settings.objective, settings.guide) == cell[1:4]
        assert (settings.epochs == 0) == cell.untrained


def test_only_a_consistent_gain_counts():
    assert clearly_above([81, 85.2, 78.9], [80, 84, 78])
    assert not clearly_above([83, 83.5, 78], [80, 84, 78])
    assert not clearly_above([90, 90, 90], [])
