"""The result of an evaluation."""

from typing import Any, NamedTuple

METRICS = {"classes": "accuracy", "binary": "ROC-AUC", "regression": "RMSE"}  # by task


def is_error(metric: str) -> bool:
    """An error is in the labels' unit, and less is better. The other metrics are percentages."""
    return metric == METRICS["regression"]


def number_style(metric: str) -> str:
    return ".4g" if is_error(metric) else ".2f"


def unit(metric: str) -> str:
    return "" if is_error(metric) else " %"


class _Figures(NamedTuple):
    test: float
    validation: float


class Accuracy(_Figures):
    """The pair `(test, validation)`. Choose settings by `validation`, which reads no test label.

    Accuracy and ROC-AUC are in percent, and RMSE is in the labels' unit.
    """

    metric = "accuracy"
    split = "random"
    used = 0  # rows that were trained, validated or tested on
    left_out = 0  # rows without a label, or in no part of the split

    @property
    def higher_is_better(self) -> bool:
        return not is_error(self.metric)

    def details(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("metric", "split", "used", "left_out")}

    def __repr__(self) -> str:
        return f"Accuracy({', '.join(f'{k}={v!r}' for k, v in (self._asdict() | self.details()).items())})"

    def __str__(self) -> str:
        test, validation = (f"{value:{number_style(self.metric)}}{unit(self.metric)}" for value in self)
        return (
            f"{self.metric} {test} (validation {validation}); {self.split} split, "
            f"{self.used:,} rows used, {self.left_out:,} left out"
        )
