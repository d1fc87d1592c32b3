"""What is fitted to the training data's features, stored with the model, and applied to any later data."""

import copy
from typing import Any

from torch import Tensor
from torch_geometric.data import Batch, Data

from .column_codes import Code, apply_code, fit_code
from .inputs import to_graph
from .positions import apply_positions, fit_positions


class Features:
    """Turns a graph's features into a built-in encoder's input. Without a state it changes nothing.

    `Features.fit(data)(data)` is a shallow copy of `data` whose large columns are scaled, gaps filled and
    categories one-hot. A single graph without features gets positions. docs/own-data.md has the rules.
    """

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self._state = state or {}

    @classmethod
    def fit(cls, data: Data, edges: bool = True) -> "Features":
        """`edges=False` leaves `edge_attr` alone, for an encoder that does not read it."""
        state: dict[str, Any] = {}
        if _has(data.x):
            state["x"] = fit_code(data.x, *_table_columns(data))
        elif not isinstance(data, Batch):
            state["positions"] = fit_positions(to_graph(data), _ids(data))
        if edges and _has(data.edge_attr):
            state["edge_attr"] = fit_code(data.edge_attr, None, None)
        return cls({name: part for name, part in state.items() if part is not None})

    def state(self) -> dict[str, Any]:
        """Only what `torch.load(weights_only=True)` reads."""
        return self._state

    def __call__(self, data: Data) -> Data:
        if not self._state:
            return data
        result = copy.copy(data)
        if "positions" in self._state:
            if _has(data.x):
                raise ValueError("the model was trained on a graph without features, but this one has some")
            result.x = apply_positions(self._state["positions"], to_graph(data), _ids(data))
        if "x" in self._state:
            if not _has(data.x):
                code = self._state["x"]
                raise ValueError(f"the model takes {code['names'] or code['width']} as features, got none")
            result.x = apply_code(self._state["x"], data.x, *_table_columns(data))
            result.columns = result.categories = None  # they no longer describe x
        if "edge_attr" in self._state and data.edge_attr is not None:
            result.edge_attr = apply_code(self._state["edge_attr"], data.edge_attr, None, None)
        return result

    def table_options(self) -> dict[str, list[str]]:
        """The keywords with which `read_tables` reads another node table as it read the training data's."""
        code = self._state.get("x")
        if code is None or code["names"] is None:
            return {}
        return {"features": code["names"], "categorical": [code["names"][i] for i in code["categories"]]}

    def describe(self) -> str:
        """What became features, in one line."""
        parts = [
            _describe(self._state[key], of)
            for key, of in (("x", "nodes"), ("edge_attr", "edges"))
            if key in self._state
        ]
        if "positions" in self._state:
            parts.insert(
                0, f"nodes: {self._state['positions']['vectors'].size(1)} spectral positions and the degree"
            )
        return "; ".join(parts)


def _has(values: Any) -> bool:
    return isinstance(values, Tensor) and values.numel() > 0


def _table_columns(data: Data) -> tuple[list[str] | None, list[list[str]] | None]:
    """Names and categories, as `read_tables` leaves them."""
    if isinstance(data, Batch) or "id_name" not in data or "columns" not in data:
        return None, None
    if len(data.columns) != data.x.size(-1):
        raise ValueError(
            f"x has {data.x.size(-1)} columns, but data.columns names {len(data.columns)}; "
            "extend data.columns and data.categories too, or delete them"
        )
    return data.columns, data.categories


def _ids(data: Data) -> list[str] | None:
    ids = data.get("ids")
    if ids is None or len(ids) != data.num_nodes:
        return None
    return [str(id) for id in (ids.tolist() if isinstance(ids, Tensor) else ids)]


def _describe(code: Code, of: str) -> str:
    kept = [i for i in code["numbers"] if i not in code["scaled"]]
    groups = {"as categories": list(code["categories"]), "scaled": list(code["scaled"]), "as given": kept}
    phrases = [
        f"{', '.join(code['names'][i] for i in group)} {how}"
        if code["names"] and len(group) <= 8
        else f"{len(group):,} column(s) {how}"
        for how, group in groups.items()
        if group
    ]
    return f"{of}: {'; '.join(phrases)}"
