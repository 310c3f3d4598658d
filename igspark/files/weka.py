"""Weka's ARFF files, dense or sparse, which declare their columns."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import Any, TextIO

import arff
import numpy as np

from igspark.errors import IgsparkError
from igspark.files.grids import Grid, coded
from igspark.files.layouts import MAX_COLUMNS, too_many_columns

ATTRIBUTE = re.compile(r"""(\s*@attribute)\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)
GRID_CELLS = 1 << 21


class ArffFile:
    def __init__(self, name: str, text: TextIO) -> None:
        self._name, self._dates, self._line = name, set[int](), 0
        self.date_order: str | None = None
        with self._blamed():
            loaded = arff.load(self._lines(text), return_type=arff.DENSE_GEN)
        self._rows, self.names = loaded["data"], [name for name, _ in loaded["attributes"]]
        if len(self.names) > MAX_COLUMNS:
            raise too_many_columns(name)
        if len(set(map(str.lower, self.names))) < len(self.names):
            raise IgsparkError(f"{name} has attributes that differ only in case. Rename one.")
        self.numbers = [name for name, kind in loaded["attributes"] if kind in ("NUMERIC", "REAL")]
        others = {*self.numbers, *(self.names[place] for place in self._dates)}
        self.texts = [name for name in self.names if name not in others]

    def grids(self) -> Iterator[Grid]:
        numbered = ((self._line - 1, row) for row in self._rows)
        while True:
            with self._blamed():
                some = list(islice(numbered, 1 + GRID_CELLS // max(len(self.names), 1)))
            if not some:
                return
            lines, rows = zip(*some, strict=True)
            columns = (coded(list(map(_cell_text, own))) for own in zip(*rows, strict=True))
            yield Grid(dict(zip(self.names, columns, strict=True)), np.array(lines))

    def _lines(self, text: TextIO) -> Iterator[str]:
        """The library has no dates, and would cut the fractions off an `integer`; Weka does not."""
        places = count()
        for self._line, line in enumerate(text, 1):
            if found := ATTRIBUTE.match(line):
                kind, place = (
                    re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", found[3]),
                    next(places),
                )
                if kind.lower().startswith("date"):
                    self._dates.add(place)
                    if first := re.match(r"(?i:date)\s+\W?([dM])", kind):
                        self.date_order = "day" if first[1] == "d" else "month"
                    kind = "string"
                line = f"@attribute {found[2]} {kind}"
            # The library takes only comments that have a line of their own.
            yield line if "'" in line or '"' in line else line.partition(" %")[0]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise
        except (arff.ArffException, ValueError, IndexError, OverflowError) as error:
            # Its own message would quote the row.
            why = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
            raise IgsparkError(
                f"Line {self._line} of {self._name} is not valid ARFF ({why}). Check it against "
                "the attributes. Weights in braces and relational attributes are not read."
            ) from None


def _cell_text(value: Any) -> str | None:
    return None if value is None else str(value)
