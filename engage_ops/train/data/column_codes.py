"""How the columns of `x` or `edge_attr` become an encoder's input: scaled, filled in, or one-hot.

A code is a plain dictionary, so that a checkpoint can hold it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..config.spelling import find_name

Code = dict[str, Any]

FEW_COLUMNS = 32  # up to this many are measurements of their own; more are words, pixels or embeddings
LARGE = 2.0  # root mean square of a column; standardised ones have 1
SMALL_CODES = 128  # integers below this, or of at most this many values, are categories
MOST_CATEGORIES = 256  # of a column; the rarer ones share one more
QUANTILES = 257
# Beside many other columns, the scaled ones together get this share of the length of a row.
SCALED_SHARE = 0.2


def fit_code(
    values: Tensor, names: Sequence[str] | None, categories: Sequence[list[str]] | None
) -> Code | None:
    """None if `values` can stay as they are. `names` and `categories` are those of a table's columns."""
    x = _matrix(values)
    sizes = torch.linalg.vector_norm(x if x.is_floating_point() else x.float(), dim=0).div(len(x) ** 0.5)
    if names is None and not sizes.isfinite().all() and not x.isfinite().all():
        return None  # only a table has gaps; elsewhere NaN is a fault, and is refused later
    if categories is None:
        categories = [[] for _ in range(x.size(1))]
        chosen = _integer_categories(x)
    else:
        chosen = [i for i, texts in enumerate(categories) if texts]
        sizes = x.double().square().nanmean(0).sqrt().nan_to_num()
    numbers = sorted(set(range(x.size(1))) - set(chosen))
    few = len(numbers) <= FEW_COLUMNS
    is_large = (sizes > LARGE).tolist()
    scaled = [i for i in numbers if is_large[i] or (few and names and not _is_binary(x[:, i]))]
    if names is None and not chosen and not scaled:
        return None
    others = float(sizes[sorted(set(numbers) - set(scaled))].norm())
    spread = (
        1.0
        if few or len(scaled) > FEW_COLUMNS or not others
        else SCALED_SHARE * others / (len(scaled) or 1) ** 0.5
    )
    code: Code = {
        "width": x.size(1),
        "names": names and list(names),
        "numbers": numbers,
        "scaled": {i: _fit_ranks(x[:, i], spread) for i in scaled},
        "categories": {i: _fit_categories(x[:, i], categories[i]) for i in chosen},
        "medians": None,
        "flagged": [],
    }
    if names is not None:
        code["medians"] = x.double().nanmedian(0).values.nan_to_num()
        code["flagged"] = [i for i in numbers if few and x[:, i].isnan().any()]
    return code


def apply_code(
    code: Code, values: Tensor, names: Sequence[str] | None, categories: Sequence[list[str]] | None
) -> Tensor:
    """Float32: the numbers, then a flag for each of them that may have gaps, then the one-hot categories."""
    x, categories = _in_fitted_order(code, _matrix(values), names, categories)
    numbers, flagged = code["numbers"], code["flagged"]
    start = len(numbers) + len(flagged)
    result = torch.zeros(
        len(x), start + sum(len(known) for known in code["categories"].values()), dtype=torch.float32
    )
    filled = x if code["medians"] is None else x.where(~x.isnan(), code["medians"].to(x.dtype))
    result[:, : len(numbers)] = filled[:, numbers] if code["categories"] else filled
    result[:, len(numbers) : start] = x[:, flagged].isnan()
    for place, i in enumerate(numbers):
        if categories[i]:
            name = code["names"][i] if code["names"] else i
            raise ValueError(f"the feature '{name}' was numbers in training, but holds {categories[i][-1]!r}")
        if i in code["scaled"]:
            column = filled[:, i].double()
            ranks = torch.from_numpy(np.interp(column.numpy(), *code["scaled"][i].numpy()))
            result[:, place] = ranks.where(column.isfinite(), column)
    for i, known in code["categories"].items():
        # A masked category is all zeros. So is an unseen one, unless the rare ones have a column.
        keys, found = _keys(x[:, i], categories[i])
        places = {key: place for place, key in enumerate(known)}
        columns = torch.tensor([places.get(key, places.get(None, -1)) for key in keys], dtype=torch.long)[
            found
        ]
        rows = (columns >= 0).nonzero().flatten()
        result[rows, start + columns[rows]] = 1
        start += len(places)
    return result.to(values.device)


def _matrix(values: Tensor) -> Tensor:
    dense = values.detach().to_dense().cpu()
    return dense.flatten(1) if dense.dim() > 1 else dense[:, None]


def _in_fitted_order(
    code: Code, x: Tensor, names: Sequence[str] | None, categories: Sequence[list[str]] | None
) -> tuple[Tensor, Sequence[list[str]]]:
    wanted = code["names"]
    if wanted and names and categories:
        found = [name if name in names else find_name(name, names) for name in wanted]
        if None in found:
            raise ValueError(
                f"the model takes the features {wanted}, but the data lacks '{wanted[found.index(None)]}'"
            )
        order = [names.index(name) for name in found]
        return x[:, order], [categories[i] for i in order]
    if wanted and code["categories"]:
        raise ValueError(
            f"the model knows the categories of {wanted} by name, so it needs data from read_tables"
        )
    if x.size(1) != code["width"]:
        raise ValueError(f"the encoder takes {code['width']} features, got {x.size(1)}")
    return x, categories or [[] for _ in range(x.size(1))]


def _is_binary(x: Tensor) -> bool:
    return bool(((x == 0) | (x == 1) | x.isnan()).all())


def _integer_categories(x: Tensor) -> list[int]:
    if x.is_floating_point() or x.size(1) > FEW_COLUMNS or _is_binary(x):
        return []
    most = min(SMALL_CODES, len(x) // 2)
    return [
        i
        for i, c in enumerate(x.long().T)
        if 0 <= c.min() <= c.max() < SMALL_CODES or len(c.unique()) <= most
    ]


def _fit_ranks(column: Tensor, spread: float) -> Tensor:
    """Knots [2, K] of the map from a value to the normal score of its rank, which no outlier can upset."""
    known = np.sort(column[~column.isnan()].double().numpy())
    knots = (
        np.unique(known[np.linspace(0, len(known) - 1, QUANTILES).astype(int)]) if len(known) else np.zeros(1)
    )
    if len(knots) == 1:  # zeros would leave a graph with one constant feature without any
        return torch.tensor([knots.tolist(), [spread]], dtype=torch.float64)
    ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / (2 * len(known))
    scores = torch.special.ndtri(torch.from_numpy(ranks).clamp(0.5 / QUANTILES, 1 - 0.5 / QUANTILES))
    return torch.stack([torch.from_numpy(knots), spread * scores])


def _fit_categories(column: Tensor, categories: list[str]) -> list[str | None]:
    keys, found = _keys(column, categories)
    commonest = found.bincount().argsort(descending=True, stable=True)[:MOST_CATEGORIES].sort().values
    return [keys[i] for i in commonest] + [None] * (len(keys) > MOST_CATEGORIES)


def _keys(column: Tensor, categories: list[str]) -> tuple[list[str], Tensor]:
    """The distinct values as text, where a gap is empty, and which of them each row has."""
    distinct, found = column.double().nan_to_num(-torch.inf).unique(return_inverse=True)
    keys = [
        "" if v == -torch.inf else categories[int(v)] if categories else str(int(v) if v % 1 == 0 else v)
        for v in distinct.tolist()
    ]
    return keys, found
