"""What the cells of a table mean: numbers or categories, labels, and the parts of a split."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from .table_files import Table

# Only among numbers and truth values. Among other text, "NA" may well be North America.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
NUMBER_LIKE = r"\W*(\d[\d\s.,']*(e[+-]?\d+)?|inf|infinity)\W*"  # with any currency, bracket or grouping
DATE_LIKE = r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d{4})($|[ T])"
PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
# Whole numbers are a quantity if they take more values than this, or than half the rows and a fifth of this.
MOST_CLASSES = 100


class Column(NamedTuple):
    values: np.ndarray  # float64 with NaN for gaps: numbers, or places in `categories`
    categories: list[str]  # empty for numbers


def read_column(table: Table, name: str, decimal: str | None, categorical: bool = False) -> Column:
    cells = table.frame[name]
    if cells.dtype.kind in "iuf" and not categorical:
        return Column(_finite(table, name, cells.to_numpy(np.float64, na_value=np.nan)), [])
    # Each distinct text is read once.
    codes, distinct = pd.factorize(table.text(name))
    texts = pd.Series(distinct).str.normalize("NFKC").str.replace("\u2212", "-")
    lower = texts.str.lower()
    gaps, numeric = (mask.to_numpy(bool) for mask in (lower.isin(GAPS), lower.str.fullmatch(NUMBER_LIKE)))
    if not categorical and not gaps.all() and texts[~gaps].str.match(DATE_LIKE).all():
        return Column(_days(table, name, texts.mask(gaps), codes), [])
    is_code = texts.str.fullmatch(r"0\d+").any()  # such as the postcode 01234
    if not (categorical or is_code) and numeric[codes].sum() >= (~gaps & ~numeric)[codes].sum():
        return Column(_numbers(table, name, lower.mask(gaps, ""), codes, decimal), [])
    if lower[~gaps].isin(("true", "false")).all():  # spreadsheets change their letter case
        texts = lower.mask(gaps, "")
    texts = texts.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    places, categories = pd.factorize(texts.mask(texts == ""), sort=True)
    return Column(np.where(places < 0, np.nan, places)[codes], categories.tolist())


def _numbers(table: Table, name: str, texts: pd.Series, codes: np.ndarray, decimal: str | None) -> np.ndarray:
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    # Semicolons are how spreadsheets save where the comma is the decimal mark.
    in_doubt = table.separator == ";" or texts.str.contains(",").any()
    readings = [_parse(texts, mark)[codes] for mark in decimal or (".," if in_doubt else ".")]
    values = min(readings, key=lambda reading: np.isnan(reading).sum())
    table.refuse(
        name,
        np.isnan(values) & (texts != "").to_numpy(bool)[codes],
        "is not a plain number, as the column's other cells are or seem to be. Correct or empty it; "
        "or, if the cells are names, list the column in --categorical.",
    )
    if all((np.isnan(reading) == np.isnan(values)).all() for reading in readings):
        table.refuse(
            name,
            (readings[0] != readings[-1]) & ~np.isnan(values),
            "may have a decimal mark or a thousands mark; say which with --decimal . or --decimal ,",
        )
    return _finite(table, name, values)


def _days(table: Table, name: str, texts: pd.Series, codes: np.ndarray) -> np.ndarray:
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    table.refuse(name, (dates.isna() & texts.notna()).to_numpy()[codes], "is not a date such as 2024-01-31")
    return ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(np.float64)[codes]


def _parse(texts: pd.Series, mark: str) -> np.ndarray:
    """NaN for what is not a number with this decimal mark."""
    group = "[, ']" if mark == "." else "[. ']"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    valid = texts.str.fullmatch(rf"[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)")
    plain = texts.where(valid).str.replace(group, "", regex=True).str.replace(",", ".")
    return plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def _finite(table: Table, name: str, values: np.ndarray) -> np.ndarray:
    table.refuse(name, np.abs(values) > np.finfo(np.float32).max, "is infinite, or too large for float32")
    return values


def find_columns(table: Table, names: str | Sequence[str]) -> list[str]:
    return list(dict.fromkeys(table.find(name) for name in ([names] if isinstance(names, str) else names)))


def read_targets(
    table: Table,
    label: str | Sequence[str],
    split: str | None,
    decimal: str | None,
    categorical: Sequence[str] = (),
) -> dict[str, Any]:
    """The attributes of a `Data` for these columns: `y`, `task` and `classes`, and the masks."""
    names = find_columns(table, label)
    attributes = _labels(table, names, decimal, categorical) if names else {}
    if split is not None:
        split = table.find(split)
        cells = table.text(split).str.lower()
        masks = {f"{part}_mask": cells.isin(words).to_numpy(bool) for part, words in PARTS.items()}
        unknown = ~cells.isin(GAPS).to_numpy(bool) & ~np.any(list(masks.values()), axis=0)
        table.refuse(split, unknown, "is not 'train', 'validation', 'test' or empty")
        attributes |= {name: torch.tensor(mask) for name, mask in masks.items()}
    return attributes


def _labels(
    table: Table, names: list[str], decimal: str | None, categorical: Sequence[str]
) -> dict[str, Any]:
    columns = [read_column(table, name, decimal, name in categorical) for name in names]
    quantities = [name for name, column in zip(names, columns, strict=True) if _is_quantity(column)]
    texts = [name for name, column in zip(names, columns, strict=True) if column.categories]
    if quantities and texts:
        raise ValueError(
            f"{table.path}: the label '{quantities[0]}' is a quantity and '{texts[0]}' has classes; "
            "evaluate them one at a time"
        )
    attributes: dict[str, Any] = {"task": "regression"}
    if not quantities:
        columns = [_as_classes(column) for column in columns]
        binary = len(columns) > 1 and all(len(column.categories) <= 2 for column in columns)
        attributes = {"task": "binary" if binary else "classes", "classes": [c.categories for c in columns]}
    y = torch.tensor(np.stack([column.values for column in columns], axis=1), dtype=torch.float32)
    return attributes | {"y": y.squeeze(1)}


def _is_quantity(column: Column) -> bool:
    known = column.values[~np.isnan(column.values)]
    most = np.clip(len(known) / 2, MOST_CLASSES / 5, MOST_CLASSES)
    return not column.categories and bool((known % 1 != 0).any() or len(np.unique(known)) > most)


def _as_classes(column: Column) -> Column:
    if column.categories:
        return column
    places, values = pd.factorize(column.values, sort=True)
    return Column(np.where(places < 0, np.nan, places), [str(int(value)) for value in values])
