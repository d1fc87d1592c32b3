"""The evaluation protocols."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from engage_ops.train import Trainer, evaluate, load_dataset, tuned_settings
from engage_ops.train.evaluation import protocols as evaluation
from engage_ops.train.evaluation.scoring import Scorer
from engage_ops.train.evaluation.splits import Split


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


def plain_search(classifier, grid, x, y, level, inner_folds):
    """The protocol in scikit-learn's own terms."""
    search = GridSearchCV(classifier, grid, cv=StratifiedKFold(inner_folds, shuffle=True, random_state=0))
    runs = cross_validate(search, x, y, cv=evaluation.splits(y, level, 0), return_estimator=True)
    validation = np.mean([fitted.best_score_ for fitted in runs["estimator"]])
    return pytest.approx((100 * runs["test_score"].mean(), 100 * validation), abs=1e-9)


def overlapping(count, classes):
    labels = torch.arange(count) % classes
    return torch.eye(4)[labels] + 0.5 * torch.randn(count, 4), labels


@pytest.mark.parametrize("classes", [2, 4])
def test_the_precomputed_kernel_equals_the_plain_svm(classes):
    z, labels = overlapping(80, classes)
    x, y = z.double().numpy(), labels.numpy()
    plain = plain_search(SVC(gamma=1 / (4 * x.var())), {"C": [0.1, 1, 10, 100, 1000]}, x, y, "graph", 3)
    assert tuple(evaluate(z, labels, "graph")) == plain


def test_nodes_equal_the_plain_logistic_regression():
    z, labels = overlapping(400, 3)
    x = normalize(z.double().numpy())
    grid = {"C": [1, 4, 16, 64, 256, 1024]}
    plain = plain_search(LogisticRegression(max_iter=300), grid, x - x.mean(0), labels.numpy(), "node", 5)
    assert tuple(evaluate(z, labels, "node")) == plain


def test_nodes_whose_signal_is_faint_beside_their_other_variation():
    """Training spreads embeddings out, and a penalty that is too strong would count that against it."""
    torch.manual_seed(0)
    labels = (torch.rand(2000) < 0.3).long()
    z = torch.cat([torch.randn(2000, 8), 0.05 * labels[:, None]], dim=1)
    assert evaluate(z, labels, "node").test > 90


@pytest.mark.parametrize(("rows", "folds"), [(4_000, 5), (10_000, 2), (20_000, 1)])
def test_a_large_training_part_chooses_c_on_fewer_folds(rows, folds):
    y, held = np.arange(rows) % 2.0, []

    class Knowing:
        def predict(self, train, known, asked, penalties):
            held.append(len(asked))
            return [y[asked]]

    _, validation = Scorer(Knowing(), [1], "classes", 5, 0)(y, Split(np.arange(rows), None, np.arange(0)))
    assert held == [rows // 5] * folds and validation == 1


def test_without_a_validation_figure_nodes_get_the_c_of_few_labels():
    y, penalties = np.arange(8) % 2.0, evaluation.PENALTIES["node"]

    class RightAt16:
        def predict(self, train, known, asked, penalties):
            return [y[asked] if c == 16 else 1 - y[asked] for c in penalties]

    split = Split(np.arange(4), np.arange(0), np.arange(4, 8))
    assert Scorer(RightAt16(), penalties, "classes", 5, 0)(y, split)[0] == 1


def test_many_graphs_equal_the_plain_least_squares_svm(monkeypatch):
    monkeypatch.setattr(evaluation, "LARGEST_KERNEL", 0)
    monkeypatch.setattr(evaluation, "LOW_RANK", 20)
    z, labels = overlapping(90, 3)
    x = z.double().numpy()
    x = Nystroem(gamma=1 / (4 * x.var()), n_components=20, random_state=0).fit_transform(x)
    plain = plain_search(
        RidgeClassifier(), {"alpha": [10, 1, 0.1, 0.01, 0.001]}, x, labels.numpy(), "graph", 3
    )
    assert tuple(evaluate(z, labels, "graph")) == plain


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


@pytest.mark.parametrize("gap", [None, float("nan"), ""])
@pytest.mark.parametrize("holder", [list, lambda cells: np.array(cells, dtype=object)])
def test_labels_may_be_text(gap, holder):
    z, labels = blobs(200, 0.5)
    names = [("NA", "none")[label] for label in labels] + [gap] * 200
    assert evaluate(torch.cat([z, z]), holder(names), "node") == evaluate(z, labels, "node")


def test_signs_may_have_gaps():
    z, labels = blobs(200, 0.5)
    result = evaluate(torch.cat([z, z]), torch.cat([2.0 * labels - 1, torch.full((200,), torch.nan)]), "node")
    assert result == evaluate(z, labels, "node") and (result.used, result.left_out) == (200, 200)


def test_the_result_is_a_pair_that_counts_its_rows():
    result = evaluate(torch.randn(300, 2), torch.arange(300) % 3 - 1, "node")
    test, validation = result
    assert (test, validation) == (result.test, result.validation) == result
    assert result.details() == {"metric": "accuracy", "split": "random", "used": 200, "left_out": 100}
    assert "200 rows used, 100 left out" in str(result)
    assert pickle.loads(pickle.dumps(result)).details() == result.details()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "no labels"),
        (torch.full((12,), torch.inf), "infinite"),
        (torch.full((12,), torch.nan), "fewer than two classes"),
        (torch.zeros(12), "fewer than two classes"),
        (torch.zeros(11, 3), "one label each"),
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
