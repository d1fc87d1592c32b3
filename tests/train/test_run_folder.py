"""No run in an `--out` folder is lost, or mixed with another."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from engage_ops.cli import main
from engage_ops.train import Trainer, load_run
from engage_ops.train.runs import folder, storage

pytestmark = pytest.mark.usefixtures("quick_evaluation")
RELEASE_2 = Path(__file__).parent / "release_0_2_0"


def results(out):
    return json.loads((out / "results.json").read_text())


def content(out):
    return {file.name: file.read_bytes() for file in out.iterdir() if file.is_file()}


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def resume(out):
    return lambda *flags: main(["train", "--out", str(out), "--resume", "--device", "cpu", *flags])


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("A", lambda text: "\n".join(text.splitlines()[30:]), "the data differs"),
        ("graph_labels", lambda text: text[::-1], "the labels or the split differ"),
    ],
)
def test_seeds_of_other_data_are_not_averaged(train, out, tiny_root, capsys, part, change, message):
    train()
    before, file = content(out), tiny_root / f"Tiny/raw/Tiny_{part}.txt"
    file.write_text(change(file.read_text()))
    assert train("--resume", "--seeds", "2") == 1
    assert message in capsys.readouterr().err and content(out) == before


def test_a_run_stopped_before_its_first_checkpoint_resumes_as_it_was_asked(train, resume, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_run_epoch", failing(KeyboardInterrupt))
        assert train("--epochs", "3", "--widths", "5", "--seeds", "2", "--few", "4") == 130
    assert resume() == 0
    stored = results(out)
    assert (stored["settings"]["epochs"], stored["settings"]["widths"], stored["seeds"]) == (3, [5], 2)
    assert stored["evaluation"]["few"] == 4


def test_a_second_run_in_the_folder_is_refused(train, out, monkeypatch, capsys):
    fit, second = Trainer.fit, []

    def fit_beside_another(*arguments):
        second.append(train("--overwrite"))
        return fit(*arguments)

    monkeypatch.setattr(Trainer, "fit", fit_beside_another)
    assert train() == 0 and second == [1]
    assert "another run is writing" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [["--overwrite", "--lr", "0.1"], ["--resume", "--epochs", "3"]])
@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (np, "save", OSError(errno.ENOSPC, "No space left on device")),
        (Trainer, "_run_epoch", KeyboardInterrupt),
    ],
)
def test_the_old_run_stays_until_the_new_one_is_whole(
    train, resume, out, monkeypatch, flags, owner, name, error
):
    train("--seeds", "2")
    before = content(out)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, failing(error))
        assert train(*flags, "--seeds", "2") != 0
    assert content(out) == before
    assert resume() == 0
    assert {file.name for file in out.iterdir()} == before.keys() and results(out)["seeds"] == 2
    assert results(out)["settings"][flags[1][2:]] == float(flags[2])
    assert np.array_equal(load_run(out, device="cpu").embed(), np.load(out / "embeddings.npy"))


def test_a_swap_that_was_cut_short_is_finished_by_the_next_run(train, resume, out, monkeypatch):
    train()
    with monkeypatch.context() as patch:
        patch.setattr(folder, "_move_in", lambda _: None)
        train("--overwrite", "--widths", "3")
    (out / folder.WHOLE / "checkpoint.pt").replace(out / "checkpoint.pt")
    assert resume() == 0
    assert results(out)["settings"]["widths"] == [3] and np.load(out / "embeddings.npy").shape == (24, 3)


def test_more_epochs_continue_the_first_seed(train, resume, out, monkeypatch):
    train("--epochs", "4")
    epoch, trained = Trainer._run_epoch, []
    monkeypatch.setattr(Trainer, "_run_epoch", lambda *arguments: trained.append(epoch(*arguments)))
    assert resume("--epochs", "8") == 0
    assert len(trained) == 4 and len(load_run(out).history) == 8 == results(out)["settings"]["epochs"]


def test_a_read_only_folder_is_refused_before_training(train, out, monkeypatch, capsys):
    out.mkdir(mode=0o555)
    if os.access(out, os.W_OK):  # root may write anywhere
        monkeypatch.setattr(
            storage, "TemporaryFile", failing(PermissionError(errno.EACCES, "Permission denied"))
        )
    monkeypatch.setattr(Trainer, "_run_epoch", failing(AssertionError))
    assert train() == 1 and "Permission denied" in capsys.readouterr().err


def test_a_full_disk_is_named_when_a_checkpoint_is_written():
    with open("/dev/full", "wb", buffering=0) as full, pytest.raises(OSError, match="No space left"):
        storage.save_tensors({"weight": torch.ones(10_000)}, full)


def test_a_run_of_an_earlier_release_gains_seeds_on_the_data_as_it_read_it(resume, out, tmp_path, capsys):
    shutil.copytree(RELEASE_2 / "listed-once", out)
    root = shutil.copytree(RELEASE_2 / "root", tmp_path / "data")
    assert resume("--dataset", "Once", "--root", str(root), "--seeds", "2") == 0
    assert results(out)["releases"][0] == "≤ 0.2.0" and results(out)["settings"]["hops"] == 3
    np.testing.assert_allclose(load_run(out, root).embed(), np.load(out / "embeddings.npy"), atol=1e-3)
    shutil.copy(RELEASE_2 / "listed-once/results.json", out)
    (root / "Once/raw/Once_node_labels.txt").unlink()
    assert resume("--dataset", "Once", "--root", str(root), "--seeds", "2") == 1
    assert "the data differs" in capsys.readouterr().err
