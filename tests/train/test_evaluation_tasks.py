"""Evaluation on the user's terms: given splits, few labels, regression and several labels."""

import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from torch_geometric.data import Batch, Data

from engage_ops.train import evaluate
from engage_ops.train.evaluation import probes
from engage_ops.train.evaluation.splits import scaffold_split
from engage_ops.train.evaluation.targets import Targets

ROWS = torch.arange(200)
TRAIN, VALIDATION, TEST = ROWS < 80, (ROWS >= 80) & (ROWS < 120), ROWS >= 130
LEVELS = pytest.mark.parametrize("level", ["node", "graph"])


def problem(task):
    z = torch.randn(200, 3)
    noisy = z + 0.3 * torch.randn(200, 3)
    return z, {"classes": noisy.argmax(1), "binary": noisy > 0, "regression": 10 * noisy[:, 0] - 50}[
        task
    ].float()


@LEVELS
@pytest.mark.parametrize("validation", [VALIDATION, None], ids=["held out", "cross-validated"])
@pytest.mark.parametrize("task", ["classes", "binary", "regression"])
def test_validation_never_reads_a_test_label(task, validation, level):
    z, y = problem(task)
    split = (TRAIN, validation, TEST)
    result = evaluate(z, y, level, split=split)
    assert result.metric == {"classes": "accuracy", "binary": "ROC-AUC", "regression": "RMSE"}[task]
    assert result.test < 5 if task == "regression" else result.test > 70
    assert (result.split, result.used) == ("given", 150 if validation is None else 190)
    y[TEST] = y[TEST].flip(0)
    y[-9:] = torch.nan
    spoilt = evaluate(z, y, level, split=split)
    assert spoilt.validation == result.validation
    assert spoilt.test > 10 if task == "regression" else spoilt.test < 62
    y[TEST] = torch.nan
    blind = evaluate(z, y, level, split=split, test=False)
    assert blind.validation == result.validation and math.isnan(blind.test)


def test_a_split_may_be_masks_row_numbers_or_several_masks():
    z, y = problem("classes")
    one, swapped = (
        evaluate(z, y, "node", split=(*parts, TEST)) for parts in ((TRAIN, VALIDATION), (VALIDATION, TRAIN))
    )
    assert evaluate(z, y, "node", split=(ROWS[TRAIN], ROWS[VALIDATION].tolist(), TEST.byte())) == one
    both = torch.stack([TRAIN, VALIDATION], 1)
    assert tuple(evaluate(z, y, "node", split=(both, both.flip(1), TEST))) == pytest.approx(
        np.mean([one, swapped], 0)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": (TRAIN, TEST, TEST)}, "row 130 is in both the validation part and the test part"),
        ({"split": (TRAIN[:50], None, TEST)}, "mask of 200 rows"),
        ({"split": (TRAIN, TEST)}, r"\(train, validation, test\)"),
        ({"split": (TRAIN, None, TEST & False)}, "too few"),
        ({"task": "binary"}, "two classes, got 3"),
        ({"task": "regresion"}, "Did you mean 'regression'"),
        ({"few": 0}, "from 1"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(*problem("classes"), "node", **options)


@LEVELS
@pytest.mark.parametrize("split", [None, (TRAIN, VALIDATION, TEST)], ids=["random", "given"])
@pytest.mark.parametrize("few", [1, 4])
def test_few_labels_are_all_that_the_classifier_sees(few, split, level, monkeypatch):
    kind = probes.Logistic if level == "node" else probes.KernelSVM
    seen, predict = [], kind.predict
    monkeypatch.setattr(kind, "predict", lambda self, *args: seen.append(args) or predict(self, *args))
    result = evaluate(*problem("classes"), level, split=split, few=few)
    assert result.test > 45 and result.validation > 45
    assert len({tuple(train) for train, *_ in seen}) == 10
    for train, y, asked, penalties in seen:
        assert np.bincount(y.astype(int)).tolist() == [few] * 3
        assert penalties == [16 if level == "node" else 10]
        assert not set(train) & set(asked) and (split is None or train.max() < 80)


@LEVELS
def test_several_labels_with_gaps_average_the_columns(level):
    z, y = problem("binary")
    y[torch.rand(200, 3) < 0.3] = torch.nan
    y[:, 2] = 0  # has no ROC-AUC
    split = (TRAIN, VALIDATION, TEST)
    columns = [evaluate(z, y[:, i], level, split=split, task="binary") for i in range(2)]
    assert tuple(evaluate(z, y, level, split=split)) == pytest.approx(np.mean(columns, 0))
    assert evaluate(z, y, level).test > 80


@LEVELS
def test_regression_keeps_negative_and_whole_values(level):
    z, y = problem("regression")
    result = evaluate(z, y.round(), level, task="regression")
    assert 2.3 < result.test < 4.5 and result.used == 200 and not result.higher_is_better


def test_ridge_equals_scikit_learn():
    x, y = (values.double().numpy() for values in problem("regression"))
    train, rows = np.arange(50), np.arange(50, 200)
    (ours,) = probes.Ridge(x, False).predict(train, y[train], rows, [0.1])
    assert ours == pytest.approx(Ridge(alpha=10).fit(x[train], y[train]).predict(x[rows]))


def test_no_scaffold_is_in_two_parts():
    names = [f"ring {int(i**0.7)}" for i in range(200)]
    split = scaffold_split(names)
    assert sorted(np.concatenate(split)) == list(range(200))
    assert [len(part) for part in split] == pytest.approx([160, 20, 20], abs=2)
    assert sum(len({names[row] for row in part}) for part in split) == len(set(names))


def test_the_masks_of_the_data_are_the_default():
    z, y = problem("classes")
    targets = Targets.of(Data(x=z, y=y, train_mask=TRAIN, val_mask=VALIDATION, test_mask=TEST))
    assert targets.evaluate(z, "node") == evaluate(z, y, "node", split=(TRAIN, VALIDATION, TEST))
    assert targets.evaluate(z, "node", split="random") == evaluate(z, y, "node")
    for split, message in (("given", "train_mask"), ("scaffold", "SMILES")):
        with pytest.raises(ValueError, match=message):
            Targets.of(Data(x=z, y=y)).check(split)


def test_masks_of_nodes_do_not_split_graphs():
    graph = Data(x=torch.ones(2, 1), train_mask=TRAIN[79:81], test_mask=~TRAIN[79:81], y=torch.tensor([0]))
    assert Targets.of(Batch.from_data_list([graph] * 3)).check() == "random"
