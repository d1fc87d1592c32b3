"""The two ends of each row of an edge table. Any text is an id, so slips need checks of their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..config.spelling import find_name
from .table_files import Table

NUMBER = r"[+-]?\d+(\.\d*)?"
TOTAL = r"(?i)(grand )?(totals?|sum):?"
USUAL_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))


class Ends(NamedTuple):
    columns: list[str]
    codes: np.ndarray  # [2, E], places in `ids`
    ids: pd.Index  # in the order in which the rows first name them


def read_ends(table: Table, source: str | None, target: str | None) -> Ends:
    named = _usual_columns(table) if source is None and target is None else None
    columns = named or _end_columns(table, source, target)
    cells = [table.text(name) for name in columns]
    for name, ends in zip(columns, cells, strict=True):
        table.refuse(name, ends == "", "is not the id of a node")
    by_row = np.arange(2 * len(table)).reshape(2, -1).T.ravel()
    codes, ids = pd.factorize(pd.concat(cells).iloc[by_row])
    header = pd.Series(columns)
    in_doubt = table.separator and not (named or source or target)
    if in_doubt and (header.isin(ids).all() or header.str.fullmatch(NUMBER).all()):
        raise ValueError(
            f"{table.path} seems to have no header, since it begins with the ids '{columns[0]}' and "
            f"'{columns[1]}'. Add a first line such as source{table.separator}target; or, if those are the "
            "columns' names, give them as --source and --target."
        )
    return Ends(columns, codes.reshape(-1, 2).T, ids)


def check_without_nodes(table: Table, columns: list[str], codes: np.ndarray, ids: pd.Index) -> None:
    """Finds what a node table would have shown to be no id."""

    def matches(pattern: str) -> np.ndarray:
        return np.asarray(ids.str.fullmatch(pattern), dtype=bool)[codes]

    is_number = matches(NUMBER)
    stray = np.zeros(len(table), bool)
    stray[0] = len(table) > 2 and is_number[:, 1:-1].all() and not is_number[:, 0].any()
    stray[-1] |= matches(TOTAL)[0, -1] and (codes == codes[0, -1]).sum() == 1
    table.refuse(columns[0], stray, "looks like a second header or a total, not an id; remove that row")
    if is_number.all():
        with_point = matches(r".*\.0")
        for name, own, other in zip(columns, with_point, with_point[::-1], strict=True):
            if own.all() and not other.any():
                table.refuse(
                    name, own, "ends in .0 and no id of the other end does; ids are compared as text"
                )


def _usual_columns(table: Table) -> list[str] | None:
    """Names such as source and target tell the direction, in whichever order they stand."""
    for pair in USUAL_NAMES:
        found = [name for name in (find_name(usual, table.names) for usual in pair) if name]
        if len(found) == 2:
            if set(found) != set(table.names[:2]):
                raise ValueError(
                    f"the first two columns of {table.path} are '{table.names[0]}' and '{table.names[1]}', "
                    f"but it also has '{found[0]}' and '{found[1]}'; name the ends with --source and --target"
                )
            return [table.find(name) for name in found]
    return None


def _end_columns(table: Table, source: str | None, target: str | None) -> list[str]:
    chosen = [name and table.find(name) for name in (source, target)]
    others = [name for name in table.names if name not in chosen]
    if len(others) < chosen.count(None) or (source and chosen[0] == chosen[1]):
        raise ValueError(
            f"{table.path} needs two columns for the ends of the edges, separated by commas, semicolons or "
            f"tabs. {table.header()}"
        )
    return [name or table.find(others.pop(0)) for name in chosen]
