"""The evaluation protocols."""

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.svm import SVC

from engage_ops.train import Trainer, evaluate, load_dataset, tuned_settings
from engage_ops.train.evaluation import protocols as evaluation


def blobs(count, spread):
    rng = torch.Generator().manual_seed(0)
    labels = torch.arange(count) % 2
    return torch.eye(2)[labels] + spread * torch.randn(count, 2, generator=rng), labels


@pytest.mark.parametrize(("level", "count", "train_size"), [("node", 3, 20), ("graph", 10, 180)])
def test_splits_are_disjoint_and_of_the_stated_sizes(level, count, train_size):
    pairs = evaluation.splits(np.arange(200) % 2, level, seed=0)
    assert len(pairs) == count
    for train, test in pairs:
        assert len(train) == train_size and sorted([*train, *test]) == list(range(200))
    if level == "graph":
        assert sorted(np.concatenate([test for _, test in pairs])) == list(range(200))


@pytest.mark.parametrize("level", ["node", "graph"])
def test_signal_is_found_and_noise_is_not(level):
    z, labels = blobs(200, 0.05)
    assert evaluate(z, labels, level).test == 100
    noise = torch.randn(200, 50, generator=torch.Generator().manual_seed(0))
    assert 35 < evaluate(noise, labels, level).test < 62


def test_test_labels_choose_nothing():
    z, labels = blobs(400, 0.5)
    trained_on = np.concatenate([train for train, _ in evaluation.splits(labels.numpy(), "node", 0)])
    flipped = 1 - labels
    flipped[trained_on] = labels[trained_on]
    before, after = evaluate(z, labels, "node"), evaluate(z, flipped, "node")
    assert after.validation == before.validation and after.test < 50 < before.test


def test_the_precomputed_kernel_equals_the_plain_svm():
    z, labels = blobs(60, 0.4)
    x, y = z.double().numpy(), labels.numpy()
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(SVC(gamma=1 / (2 * x.var())), {"C": [0.1, 1, 10, 100, 1000]}, cv=folds)
    plain = cross_val_score(search, x, y, cv=evaluation.splits(y, "graph", 0))
    assert evaluate(z, labels, "graph").test == pytest.approx(100 * plain.mean())


def test_the_low_rank_kernel_of_many_graphs_is_close_to_the_exact_one(monkeypatch):
    z = torch.randn(600, 2)
    labels = (z.norm(dim=1) > 1.2).long()  # no line separates these
    exact = evaluate(z, labels, "graph").test
    monkeypatch.setattr(evaluation, "LARGEST_KERNEL", 0)
    monkeypatch.setattr(evaluation, "LOW_RANK", 50)
    assert exact > 95 and evaluate(z, labels, "graph").test == pytest.approx(exact, abs=3)


def test_spellings_of_labels():
    z, labels = blobs(200, 0.5)
    expected = evaluate(z, labels, "node")
    assert evaluate(z, 2 * labels - 1, "node") == expected
    assert evaluate(z.numpy(), labels[:, None].float(), "node") == expected
    for missing in (-1, torch.nan):
        assert (
            evaluate(torch.cat([z, z]), torch.cat([labels, torch.full((200,), missing)]), "node") == expected
        )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "no labels"),
        (torch.linspace(0, 1, 12), "not classes"),
        (torch.zeros(12), "fewer than two classes"),
        (torch.zeros(12, 3), "one label each"),
        (torch.arange(12) % 2, "too few"),
    ],
)
@pytest.mark.parametrize("level", ["node", "graph"])
def test_unusable_labels_name_their_cause(labels, message, level):
    with pytest.raises(ValueError, match=message):
        evaluate(torch.ones(12, 2), labels, level)


def test_training_on_cora_beats_the_untrained_encoder(data_root):
    cora = load_dataset("cora", data_root)
    untrained, trained = (
        Trainer(cora, **tuned_settings("Cora") | {"widths": (128,), "lr": 3e-3, "epochs": epochs})
        .fit(progress=False)
        .evaluate()
        .test
        for epochs in (0, 30)
    )
    assert trained > max(80, untrained + 3)
