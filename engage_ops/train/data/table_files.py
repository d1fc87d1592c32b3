"""A CSV, TSV or Parquet file as named columns, with errors that say where."""

import csv
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ..config.spelling import find_name, suggestion

FilePath = str | os.PathLike[str]

TEXT = "string[pyarrow]"
SEPARATORS = ("\t", ";", ",", "|")  # a tie goes to the one that is rarer within a name
LINES_ABOVE_HEADER = 100  # at most, if they are empty


class Table:
    """Cells of a text file stay text here. The index of `frame` numbers its rows as a spreadsheet would."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).expanduser()
        self.separator: str | None = None
        suffix = self.path.suffix.lower()
        if suffix in (".xlsx", ".xls", ".ods"):
            raise ValueError(f"{self.path} is a workbook; save its sheet as CSV in UTF-8")
        self.frame = self._read_parquet() if suffix in (".parquet", ".pq") else self._read_text()
        # Without the nameless columns: pandas' index, and what trailing separators leave.
        self.names: list[str] = [n for n in self.frame.columns if not re.fullmatch(r"(Unnamed: \d+)?", n)]
        if not len(self.frame):
            raise ValueError(f"{self.path} has no rows below its header")

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, name: str) -> str:
        """The header's spelling of `name`."""
        found = name if name in self.names else find_name(name, self.names)
        if found is None:
            raise ValueError(
                f"{self.path} has no column '{name}'.{suggestion(name, self.names)} {self.header()}"
            )
        if self.names.count(found) > 1:
            raise ValueError(f"{self.path} has {self.names.count(found)} columns named '{found}'")
        return found

    def header(self) -> str:
        names = ", ".join(f"'{name[:40]}'" for name in self.names[:20]) + ", ..." * (len(self.names) > 20)
        return f"Its first line must be the header, and names {names or 'nothing'}."

    def text(self, name: str) -> pd.Series:
        """A column as text, where a gap is empty."""
        cells = self.frame[name]
        if self.separator:
            return cells
        if cells.dtype.kind == "f":  # pandas stores whole numbers with gaps as floats
            cells = pd.Series(cells.to_numpy(np.float64, na_value=np.nan), cells.index).convert_dtypes()
        return cells.astype(TEXT).fillna("").str.strip()

    def refuse(self, name: str, wrong: pd.Series | np.ndarray, problem: str) -> None:
        """Raises for the first row that `wrong` marks, if there is one."""
        rows = np.flatnonzero(np.asarray(wrong, dtype=bool))
        if len(rows):
            value = self.text(name).iloc[rows[0]][:60]
            more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            place = f"{self.path}, row {self.frame.index[rows[0]]}{more}, column '{name}'"
            raise ValueError(f"{place}: {repr(value) if value else 'an empty cell'} {problem}")

    def _read_parquet(self) -> pd.DataFrame:
        try:
            frame = pd.read_parquet(self.path, dtype_backend="pyarrow")
        except pa.ArrowException as error:
            raise ValueError(f"{self.path} is damaged, or is not a Parquet file: {error}") from error
        frame = frame.reset_index(drop=frame.index.name is None or frame.index.name in frame.columns)
        frame.columns = [str(name).strip() for name in frame.columns]
        frame.index += 1
        return frame.dropna(how="all")

    def _read_text(self) -> pd.DataFrame:
        options = {"header": None, "na_filter": False, "skip_blank_lines": False, "encoding": "utf-8-sig"}
        try:
            lines = pd.read_csv(
                self.path,
                sep="\x1f",
                names=[0],
                quoting=csv.QUOTE_NONE,
                dtype=str,
                nrows=LINES_ABOVE_HEADER,
                **options,
            )[0].tolist()
            above = self._find_header(lines)
            frame = pd.read_csv(
                self.path, sep=self.separator, skiprows=above, skipinitialspace=True, dtype=TEXT, **options
            )
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{self.path} is not UTF-8 text; save it as 'CSV UTF-8' ({error.reason})"
            ) from error
        except (pd.errors.ParserError, csv.Error) as error:
            raise ValueError(
                f"{self.path} is not a table: {str(error).split('C error: ')[-1].strip()}. "
                "Its first line must be the header, and a cell that holds the separator must be in quotes."
            ) from error
        frame = frame.apply(lambda cells: cells.str.strip())
        if self.separator == "\t":  # many programs write quotes into such files as they are
            merged = frame.apply(lambda cells: cells.str.contains(r"\t.*\n.*\t")).any(axis=1)
            if merged.any():
                raise ValueError(
                    f"{self.path}, row {merged.idxmax() + above + 1}: a cell begins with a quote that "
                    "takes in the next rows; remove the quote"
                )
        frame.index += above + 1
        frame.columns = frame.iloc[0].tolist()
        frame = frame.iloc[1:]
        return frame[(frame != "").any(axis=1)]

    def _find_header(self, lines: list[str]) -> int:
        """Sets the separator, and returns how many lines stand above the header."""
        for number, line in enumerate(lines):
            if line.strip("".join(SEPARATORS) + ' "') and not re.fullmatch(
                r'"?sep=."?', line
            ):  # Excel's hint
                self.separator = max(SEPARATORS, key=lambda s: len(next(csv.reader([line], delimiter=s))))
                if self.separator not in line:
                    self.separator = ","
                return number
        raise ValueError(f"{self.path} is empty")
